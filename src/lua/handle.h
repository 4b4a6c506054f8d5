/* The userdata behind `db`, a view of it, `tx` and `conn`, and the rules for which coroutine may
 * use which. */
#ifndef PGEV_LUA_HANDLE_H
#define PGEV_LUA_HANDLE_H

#include "lua/wait.h"

/* User values. */
enum {
    POOL_HOOKS = 1,
    LEASE_POOL = 1, /* a view has these two as well */
    LEASE_TAG,
    LEASE_OWNER,
    LEASE_CHILD,
    LEASE_VALUES = LEASE_CHILD,
    VIEW_SETTINGS = LEASE_TAG + 1,
    VIEW_ORDER_KEY,
    VIEW_VALUES = VIEW_ORDER_KEY
};

/* What a view's calls have unless they say otherwise. A connection may have the timeout. */
typedef struct defaults {
    const pgev_value *settings;
    const char *order_key;
    size_t order_key_size;
    int timeout_ms;
    unsigned flags;
} defaults;

typedef struct handle {
    pgev_pool *pool; /* first, for pgev_lua_to_pool; NULL unless it is a pool, and once collected */
    binding *b;
    struct handle *db; /* a pool's is itself */
    bool lent, decodes, reports, labels, is_view;
    defaults defaults;
    size_t dropped; /* calls that were waiting when the state closed */

    pgev_lease *lease; /* NULL once it has ended */
    list link;
    struct handle *parent, *child;
    lua_State *owner; /* NULL if any coroutine may use it */
    int depth;        /* of transactions; 0 for a connection */
    bool blocking, ending, abandoned;
    bool ends_with_job; /* its owner has a hook for that */
} handle;

static inline bool handle_is_pool(const handle *h) {
    return h->db == h;
}

static inline bool handle_is_lease(const handle *h) {
    return h->db != h && !h->is_view;
}

/* The first argument. */
handle *handle_check(lua_State *L);
/* Its pool. Raises if that has been collected. */
pgev_pool *handle_check_pool(lua_State *L);
/* These two push what belongs to the handle at index. */
void handle_push_pool(lua_State *L, int index);
void handle_push_tag(lua_State *L, int index);
/* Replaces the first argument by the level that the caller's calls run in. Raises if the caller may
 * not use it. */
handle *handle_route(lua_State *L, handle *h);
/* Pushes a wait for a call on h, with a view's settings. If h has ended it gives NULL, and pushes
 * `false, err` instead. */
wait *handle_wait(lua_State *L, handle *h);
/* The calling coroutine's innermost transaction on that pool, or NULL. */
handle *handle_transaction(lua_State *L, const handle *db);
/* Whether the calling coroutine is in any transaction that was begun by suspending. */
bool handle_holds_suspended(lua_State *L, const binding *b);
/* Reads timeout_ms and its kin, which are on top. what names the key. */
int handle_read_timeout(lua_State *L, const char *what);

/* Makes a failure that the binding found count against h's transaction, if it is one. */
void handle_fail(const handle *h, const pgev_error *error);
/* Aborts the COPY that is open on h, without waiting. */
void handle_abort_copy(const handle *h, const char *why);
/* Its holder is at work, though it makes no call. */
void handle_touch(const handle *h);
/* Gives up the lease and those inside it, rolling back what has not ended. */
void handle_release(handle *h);
/* The same with a warning, for a holder that went away. */
void handle_abandon(handle *h, const char *how);
void handle_release_owned(binding *b, const lua_State *owner);
/* Whether the coroutine owns a transaction with that flag. */
bool handle_ends_with_job(const binding *b, const lua_State *owner);
/* Lua tells no one when a coroutine ends, so while leases are open this looks now and then. */
void handle_watch_owners(binding *b);

#endif
