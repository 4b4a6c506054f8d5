/* The only code that yields, resumes or blocks. A wait is a to-be-closed value on the caller's
 * stack. It owns the call and whatever else a raise or a coroutine.close could leak. */
#ifndef PGEV_LUA_WAIT_H
#define PGEV_LUA_WAIT_H

#include "lua/binding.h"

typedef enum manner {
    SUSPEND,
    BLOCK,   /* on the connections kept for that */
    RUN_LOOP /* pgev's own */
} manner;

typedef struct wait wait;
/* Pushes the results once the call has ended, and returns their number. */
typedef int wait_finish(lua_State *L, wait *w);

/* A wait's user values. */
enum {
    WAIT_STACK = 1,
    WAIT_FUTURE,
    WAIT_SETTINGS
};

struct wait {
    list awaiters; /* of its future; first, so that a wait is that future's signal too */
    binding *b;
    list link; /* among the spares, or on a signal */
    int ref;   /* holds the wait while it is spare, and the coroutine while that is suspended */
    lua_State *thread;
    lua_Integer token; /* 0 unless a scheduler suspended it */
    manner manner;
    bool done, starts_copy, carried, detached;
    void (*when_detached)(wait *w);
    int top;

    pgev_options options;
    char order_digits[24];  /* an order_key that is an integer */
    char where[WHERE_SIZE]; /* the caller's file and line, if the pool has a use for them */
    pgev_call *call, *pause;
    pgev_call *reserve; /* for a signal; it outlasts each use of the wait */
    wait_finish *finish;
    pgev_scratch *scratch;
    pgev_error *error;

    /* For finish. */
    struct handle *handle;
    bool positional, names, building;
    size_t part, row, work;
    double until;
};

/* Pushes a wait whose options deliver to it. */
wait *wait_push(lua_State *L, binding *b);
/* Use as `return wait_for(...)`. A NULL call means that memory ran out. */
int wait_for(lua_State *L, wait *w, pgev_call *call, wait_finish *finish);
/* Suspends, with no call, until the loop calls wait_wake. */
int wait_for_wake(lua_State *L, wait *w, wait_finish *finish);
void wait_wake(wait *w);

/* A wait that is pushed while the binding's `detaching` is set never suspends: its function returns
 * WAIT_DETACHES instead. Once detached it outlives that function. When its call ends, the loop
 * calls `detaching` with it on top of the runner. index is its place on the stack. */
enum {
    WAIT_DETACHES = -1
};
void wait_detach(lua_State *L, wait *w, int index);
void wait_attach(lua_State *L, wait *w, int index);
/* Abandons the call of a detached wait, which is not used again. */
void wait_drop(lua_State *L, wait *w);

/* Lets the loop have a turn, then calls finish again with the same stack. */
int wait_pause(lua_State *L, wait *w);
/* Whether that is due, after this much more work. A unit is about one value. */
bool wait_pause_is_due(wait *w, size_t work);
/* Raises if memory ran out. */
pgev_scratch *wait_scratch(lua_State *L, wait *w);
/* A finish: `true`, or the failure. */
int wait_finish_plainly(lua_State *L, wait *w);

/* The coroutine that L counts as: itself, or the caller of its pg.wrap. */
lua_State *wait_identity(lua_State *L, const binding *b);
bool wait_can_suspend(lua_State *L, const binding *b);
/* Pushes the coroutine's entry in one of the weak tables. */
int wait_push_entry(lua_State *L, const binding *b, kept table, lua_State *thread);
/* Raises if the caller is a future that was cancelled while it ran. */
void wait_check_doom(lua_State *L, const binding *b);
/* How `what` waits for the loop. Raises if it cannot. */
manner wait_manner_for_loop(lua_State *L, const binding *b, const char *what);
/* Whether the running __close was called by coroutine.close. */
bool wait_coroutine_is_closing(lua_State *L);
/* Calls f(data) on the runner, protected. A raise is reported as a coroutine's is. */
void wait_protected(binding *b, lua_CFunction f, void *data);

#endif
