/* What pgev keeps for one Lua state. It is the first upvalue of every function in the module. */
#ifndef PGEV_LUA_BINDING_H
#define PGEV_LUA_BINDING_H

#include "base/list.h"
#include "pgev_lua.h"

/* Its key in the registry. */
#define BINDING_KEY "pgev.binding"

/* Lua values that C needs, kept in the registry. */
typedef enum kept {
    KEPT_NULL,
    KEPT_PENDING,
    /* Metatables. */
    KEPT_ARRAY,
    KEPT_OBJECT,
    KEPT_NUMBER,
    KEPT_JSON,
    KEPT_COMPOSED,
    KEPT_ERROR,
    KEPT_POOL,
    KEPT_VIEW,
    KEPT_TRANSACTION,
    KEPT_CONNECTION,
    KEPT_WAIT,
    KEPT_FUTURE,
    /* Weak tables. */
    KEPT_POOLS,     /* by address */
    KEPT_PARENTS,   /* who resumed a pg.wrap generator */
    KEPT_DELEGATES, /* the transaction that a future's coroutine may use */
    KEPT_TASKS,     /* the driver's coroutines: each one's future, or true */
    KEPT_DOOMED,    /* coroutines of futures that were cancelled while running */
    /* Functions. */
    KEPT_SUSPEND,
    KEPT_WAKE,
    KEPT_CARRY,
    KEPT_REUSED,
    KEPT_DIED,
    KEPT_CONTINUE,
    KEPT_RESOLVE,
    KEPT_STARVE,
    /* Strings. Pushing them afresh could run a finalizer at a bad time. */
    KEPT_VALUE_KEY,
    KEPT_PAIRS_KEY,
    KEPT_LEN_KEY,
    KEPT_INDEX_KEY,
    KEPT_OWN_SOURCE,
    KEPT_LAST_MISUSE,
    KEPT_COUNT
} kept;

enum {
    WHERE_SIZE = LUA_IDSIZE + sizeof ":2147483647",
    LONGEST_LOGGED_TAG = 128
};

/* A run of values that point into Lua's strings. */
typedef struct values {
    pgev_value *items;
    size_t count, capacity;
    bool no_memory;
} values;

typedef struct binding {
    pgev_loop *loop;   /* NULL once the state is closing */
    lua_State *runner; /* for what the loop calls */
    lua_State *main;
    lua_Hook usual_hook; /* the main thread's, when there has been no Ctrl-C */
    int refs[KEPT_COUNT];
    const void *addresses[KEPT_COUNT];
    bool hosted, scheduled;
    bool carries;      /* the driver's coroutines are resumed through KEPT_CARRY */
    bool wraps, dooms; /* whether those tables have ever been used */

    list spare_waits;
    size_t spare_wait_count;
    list fired;        /* waits whose signal has fired */
    pgev_call *waking; /* it will wake those */
    struct wait *relayed;
    void (*detaching)(struct wait *w); /* for the next wait; see wait.h */
    struct wait *leaving;              /* the one that last gave WAIT_DETACHES */
    lua_Integer last_token;
    bool abandoned_at_risk;

    list leases;      /* handles that have one */
    pgev_call *sweep; /* the wait until their owners are next looked at */
    values params;
    pgev_scratch *spare_scratch;
    char label[WHERE_SIZE + sizeof "at , tag " + LONGEST_LOGGED_TAG]; /* of the call being made */
} binding;

static inline binding *binding_of(lua_State *L) {
    return lua_touserdata(L, lua_upvalueindex(1));
}

static inline int push_kept(lua_State *L, const binding *b, kept which) {
    return lua_rawgeti(L, LUA_REGISTRYINDEX, b->refs[which]);
}

/* Pops the value. Never allocates. */
static inline void set_kept(lua_State *L, binding *b, kept which) {
    b->addresses[which] = lua_topointer(L, -1);
    lua_rawseti(L, LUA_REGISTRYINDEX, b->refs[which]);
}

/* The address of the value's metatable, or NULL. */
static inline const void *metatable_of(lua_State *L, int index) {
    if (!lua_getmetatable(L, index))
        return NULL;
    const void *address = lua_topointer(L, -1);
    lua_pop(L, 1);
    return address;
}

/* Sets functions, with the binding as their upvalue, in the table on top. For use while the module
 * opens, when the binding is at index 1. */
static inline void binding_add(lua_State *L, const luaL_Reg *functions) {
    lua_pushvalue(L, 1);
    luaL_setfuncs(L, functions, 1);
}

/* Each adds its part to the module's table, which is on top. */
void wait_open(lua_State *L, binding *b);
void tasks_open(lua_State *L, binding *b);
void futures_open(lua_State *L);
void jobs_open(lua_State *L);
void values_open(lua_State *L, binding *b);
void pools_open(lua_State *L, binding *b);
void views_open(lua_State *L, binding *b);
void leases_open(lua_State *L, binding *b);
void statements_open(lua_State *L, binding *b);
void inspection_open(lua_State *L);
void chunks_open(lua_State *L);
void copy_open(lua_State *L);
void listen_open(lua_State *L);
void changes_open(lua_State *L);
void errors_open(lua_State *L, binding *b);

#endif
