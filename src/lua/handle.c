#include "lua/handle.h"

#include <math.h>
#include <stdio.h>

#include "lua/caller.h"
#include "lua/errors.h"

handle *handle_check(lua_State *L) {
    const binding *b = binding_of(L);
    const void *type = lua_type(L, 1) == LUA_TUSERDATA ? metatable_of(L, 1) : NULL;
    if (type != b->addresses[KEPT_POOL] && type != b->addresses[KEPT_VIEW] &&
        type != b->addresses[KEPT_TRANSACTION] && type != b->addresses[KEPT_CONNECTION])
        raise_misuse(L, b, "call this method with a colon, as in db:query(sql)");
    return lua_touserdata(L, 1);
}

pgev_pool *handle_check_pool(lua_State *L) {
    const handle *h = handle_check(L);
    if (!h->db->pool)
        raise_misuse(L, h->b, "the pool has been collected");
    return h->db->pool;
}

void handle_push_pool(lua_State *L, int index) {
    if (handle_is_pool(lua_touserdata(L, index)))
        lua_pushvalue(L, index);
    else
        lua_getiuservalue(L, index, LEASE_POOL);
}

void handle_push_tag(lua_State *L, int index) {
    if (handle_is_pool(lua_touserdata(L, index)))
        lua_pushnil(L);
    else
        lua_getiuservalue(L, index, LEASE_TAG);
}

/* ---- Who may use it ---- */

static handle *deeper(handle *best, handle *h, const handle *db) {
    bool counts = h && h->lease && h->db->pool == db->pool;
    return counts && h->depth > (best ? best->depth : 0) ? h : best;
}

handle *handle_transaction(lua_State *L, const handle *db) {
    const binding *b = db->b;
    if (list_empty(&b->leases))
        return NULL;
    lua_State *caller = wait_identity(L, b);
    wait_push_entry(L, b, KEPT_DELEGATES, caller);
    handle *deepest = deeper(NULL, lua_touserdata(L, -1), db);
    lua_pop(L, 1);
    LIST_EACH (node, &b->leases)
        if (OWNER(node, handle, link)->owner == caller)
            deepest = deeper(deepest, OWNER(node, handle, link), db);
    return deepest;
}

bool handle_holds_suspended(lua_State *L, const binding *b) {
    const lua_State *caller = wait_identity(L, b);
    LIST_EACH (node, &b->leases)
        if (OWNER(node, handle, link)->owner == caller && !OWNER(node, handle, link)->blocking)
            return true;
    return false;
}

static bool encloses(const handle *outer, const handle *inner) {
    while (inner && inner != outer)
        inner = inner->parent;
    return inner;
}

/* A future of a transaction uses the level that it was made in. */
static handle *delegated(lua_State *L, handle *h, lua_State *caller) {
    wait_push_entry(L, h->b, KEPT_DELEGATES, caller);
    handle *level = lua_touserdata(L, -1);
    bool inside = encloses(h, level);
    if (inside)
        lua_copy(L, -1, 1);
    lua_pop(L, 1);
    if (!inside && h->owner && !(level && encloses(level, h) && level->owner == h->owner))
        raise_misuse(L, h->b,
                     "a transaction belongs to the coroutine that began it: from another "
                     "coroutine it is forbidden, so use tx:query_async or tx:async");
    return inside ? level : h;
}

handle *handle_route(lua_State *L, handle *h) {
    if (!handle_is_lease(h)) {
        const handle *open = handle_transaction(L, h->db);
        if (open)
            raise_misuse(L, h->b, "calls on the pool are forbidden inside a transaction: %s",
                         pgev_lease_error(open->lease)
                             ? "this one has failed, so end it first (return, or tx:rollback())"
                             : "use tx, and tx:transaction for a savepoint");
        return h;
    }
    if (!h->lease)
        return h;
    lua_State *caller = wait_identity(L, h->b);
    if (h->owner != caller)
        h = delegated(L, h, caller);
    while (h->child && h->child->owner == caller) {
        lua_getiuservalue(L, 1, LEASE_CHILD);
        lua_replace(L, 1);
        h = h->child;
    }
    return h;
}

static const pgev_error *why_ended(const handle *h) {

    static const pgev_error closed = {.code = PGEV_E_CLOSED, .message = "the pool is closed"};
    static const pgev_error ended = {.code = PGEV_E_TRANSACTION_CLOSED,
                                     .message = "the transaction or connection has ended"};
    static const pgev_error abandoned = {
        .code = PGEV_E_TIMEOUT,
        .message = "the transaction was rolled back, because its coroutine went away"};
    if (!h->db->pool)
        return &closed;
    return !handle_is_lease(h) || h->lease ? NULL : h->abandoned ? &abandoned : &ended;
}

static manner manner_for(lua_State *L, const handle *h) {
    if (h->blocking)
        return BLOCK;
    if (wait_can_suspend(L, h->b))
        return SUSPEND;
    if (h->lease)
        raise_misuse(L, h->b,
                     "this transaction, connection or cursor was begun by suspending, and cannot "
                     "yield here: use it from a coroutine, and not in a callback such as sort's");
    return BLOCK;
}

wait *handle_wait(lua_State *L, handle *h) {
    wait_check_doom(L, h->b);
    manner how = manner_for(L, h);
    wait *w = wait_push(L, h->b);
    const pgev_error *why = why_ended(h);
    if (why) {
        push_failure(L, h->b, why);
        return NULL;
    }
    w->handle = h;
    w->manner = how;
    w->options.lease = h->lease;
    w->options.flags = how == BLOCK ? PGEV_BLOCKING : 0;
    w->options.settings = h->defaults.settings;
    if (h->db->reports || h->db->labels)
        caller_note(L, w);
    if (h->db->labels) {
        handle_push_tag(L, 1);
        caller_label(L, w);
        lua_pop(L, 1);
    }
    return w;
}

int handle_read_timeout(lua_State *L, const char *what) {
    if (lua_isnil(L, -1))
        return 0;
    double ms = lua_tonumber(L, -1);
    if (lua_type(L, -1) != LUA_TNUMBER || !(ms >= 0))
        raise_misuse(L, binding_of(L), "%s must be a number of milliseconds, or 0 for none", what);
    return ms == 0 || ms > INT32_MAX ? PGEV_NO_LIMIT : (int)ceil(ms);
}

/* ---- Ending ---- */

void handle_fail(const handle *h, const pgev_error *error) {
    if (h->lease)
        pgev_lease_fail(h->lease, error);
}

void handle_abort_copy(const handle *h, const char *why) {
    if (h->lease && h->db->pool)
        pgev_call_free(pgev_copy_end(h->db->pool, why, &(pgev_options){.lease = h->lease}));
}

void handle_touch(const handle *h) {
    if (h->lease)
        pgev_lease_touch(h->lease);
}

bool handle_ends_with_job(const binding *b, const lua_State *owner) {
    LIST_EACH (node, &b->leases)
        if (OWNER(node, handle, link)->ends_with_job && OWNER(node, handle, link)->owner == owner)
            return true;
    return false;
}

void handle_release(handle *outer) {
    if (outer->parent)
        outer->parent->child = NULL;
    for (handle *h = outer, *inner; h; h = inner) {
        inner = h->child;
        pgev_lease_free(h->lease);
        list_remove(&h->link);
        h->lease = NULL;
        h->parent = h->child = NULL;
        h->abandoned = outer->abandoned;
        if (h->ends_with_job && !handle_ends_with_job(h->b, h->owner))
            lua_sethook(h->owner, NULL, 0, 0);
        h->ends_with_job = false;
    }
}

void handle_abandon(handle *h, const char *how) {
    if (!h->lease)
        return;
    char message[160];
    (void)snprintf(message, sizeof message, "%s, because %s",
                   h->depth ? "a transaction was rolled back" : "a connection was taken back", how);
    bool quiet = h->parent && h->parent->owner == h->owner; /* the outer level will say it */
    h->abandoned = true;
    handle_release(h);
    if (h->db->pool && !quiet)
        pgev_pool_log(h->db->pool, PGEV_WARN, message);
}

static handle *first_owned(const binding *b, const lua_State *owner) {
    LIST_EACH (node, &b->leases)
        if (OWNER(node, handle, link)->owner == owner)
            return OWNER(node, handle, link);
    return NULL;
}

void handle_release_owned(binding *b, const lua_State *owner) {
    for (handle *h; owner && (h = first_owned(b, owner));)
        handle_abandon(h, "its coroutine ended or was closed");
}

static bool has_ended(lua_State *thread) {
    lua_Debug frame;
    if (lua_status(thread) != LUA_OK)
        return lua_status(thread) != LUA_YIELD;
    if (lua_getstack(thread, 0, &frame) || !lua_checkstack(thread, 1))
        return false;
    bool is_main = lua_pushthread(thread);
    lua_pop(thread, 1);
    return !is_main;
}

static lua_State *ended_owner(const binding *b) {
    LIST_EACH (node, &b->leases) {
        lua_State *owner = OWNER(node, handle, link)->owner;
        if (owner && has_ended(owner))
            return owner;
    }
    return NULL;
}

static void sweep(pgev_call *call, void *data) {
    binding *b = data;
    pgev_call_free(call);
    b->sweep = NULL;
    for (lua_State *owner; (owner = ended_owner(b));)
        handle_release_owned(b, owner);
    handle_watch_owners(b);
}

void handle_watch_owners(binding *b) {
    const double period_ms = 100;
    if (b->loop && !b->sweep && !list_empty(&b->leases))
        b->sweep = pgev_sleep(b->loop, period_ms,
                              &(pgev_options){.done = sweep, .data = b, .flags = PGEV_BACKGROUND});
}
