#include "client.h"

#include <math.h>
#include <stdlib.h>

#include "rows.h"

static const pgev_error NO_MEMORY = {.code = PGEV_E_QUERY_FAILED, .message = "out of memory"};
static const pgev_error CANNOT_YIELD = {.code = PGEV_E_MISUSE,
                                        .message = "API disabled where nginx cannot yield"};
static const pgev_error EXPIRED = {
    .code = PGEV_E_TIMEOUT,
    .message = "an object with session state was idle for idle_ms, and was reset: connect again"};

/* luaL_checkudata would look the name up, several times for each query. */
client *check_client(lua_State *L) {
    bool fits = lua_getmetatable(L, 1) && lua_rawequal(L, -1, CLIENT_METATABLE);
    luaL_argcheck(L, fits, 1, "not a client");
    lua_pop(L, 1);
    return lua_touserdata(L, 1);
}

/* ---- Leases, and the cap on idle sessions. The engine has its own for transactions. ---- */

static pgev_lease *innermost(const client *c) {
    return c->depth ? c->leases[c->depth - 1] : NULL;
}

static void stop_idling(client *c) {
    pgev_call_free(c->idle_timer);
    c->idle_timer = NULL;
}

static void free_leases(client *c) {
    stop_idling(c);
    for (size_t i = 0; i < c->depth; i++)
        pgev_lease_free(c->leases[i]);
    c->depth = 0;
    c->has_session = false;
}

static void on_idle(pgev_call *timer, void *data) {
    (void)timer;
    client *c = data;
    pgev_pool_log(c->home.pool, PGEV_WARN, EXPIRED.message);
    free_leases(c);
    c->expired = true;
}

static void start_idling(client *c) {
    if (!c->has_session || c->idle_ms == PGEV_NO_LIMIT)
        return;
    stop_idling(c);
    c->idle_timer =
        pgev_sleep(c->home.loop, c->idle_ms,
                   &(pgev_options){.done = on_idle, .data = c, .flags = PGEV_BACKGROUND});
}

/* ---- Calls ---- */

static void end_call(client *c) {
    pgev_call_free(c->call);
    c->call = NULL;
    c->failure = NULL;
    c->waiting = false;
}

static void on_done(pgev_call *call, void *data) {
    client *c = data;
    pgev_lease *lease = pgev_call_take_lease(call);
    if (lease) {
        c->has_session |= c->wants_session;
        c->leases[c->depth++] = lease;
    }
    c->waiting = false;
    start_idling(c);
    if (!c->home.blocks)
        tenant_wake(&c->tenant);
}

client *client_for_call(lua_State *L, pgev_options *options) {
    client *c = check_client(L);
    if (!c->home.pool || c->waiting)
        luaL_error(L, "pgmoon: connection is %s", c->waiting ? "busy" : "closed");
    end_call(c);
    stop_idling(c);
    *options = (pgev_options){.done = on_done,
                              .data = c,
                              .lease = innermost(c),
                              .timeout_ms = c->timeout_ms,
                              .flags = c->home.blocks ? PGEV_BLOCKING : 0};
    return c;
}

static int fail(client *c, const pgev_error *why) {
    end_call(c);
    start_idling(c);
    c->failure = why;
    return 0;
}

int client_await(lua_State *L, client *c, pgev_call *call) {
    c->call = call;
    if (!call)
        return fail(c, &NO_MEMORY);
    c->waiting = true;
    if (c->home.blocks) {
        (void)!pgev_call_wait(call);
        return 0;
    }
    return lua_isyieldable(L) && tenant_suspend(&c->tenant) ? lua_yield(L, 0)
                                                            : fail(c, &CANNOT_YIELD);
}

/* Gives the call's error, or nothing. */
static int client_outcome(lua_State *L) {
    client *c = check_client(L);
    if (c->waiting)
        pgev_call_cancel(c->call);
    const pgev_error *error = c->call ? pgev_call_error(c->call) : c->failure;
    if (error)
        rows_push_error(L, error);
    end_call(c);
    return error != NULL;
}

/* ---- Statements ---- */

static pgev_value to_value(lua_State *L, int index) {
    size_t size;
    switch (lua_type(L, index)) {
    case LUA_TBOOLEAN:
        return pgev_bool(lua_toboolean(L, index));
    case LUA_TNUMBER: {
        double number = lua_tonumber(L, index);
        bool is_integer = number == trunc(number) && fabs(number) < 0x1p63;
        return is_integer ? pgev_int((int64_t)number) : pgev_float(number);
    }
    case LUA_TSTRING: {
        const char *bytes = lua_tolstring(L, index, &size);
        return pgev_bytes(bytes, size);
    }
    default:
        return pgev_null();
    }
}

/* client:query(sql, params?, count?), where each is nil, a boolean, a number or a string. */
static int client_query(lua_State *L) {
    const char *sql = luaL_checkstring(L, 2);
    size_t count = (size_t)lua_tointeger(L, 4);
    pgev_value few[32];
    pgev_value *params =
        count < sizeof few / sizeof *few ? few : lua_newuserdata(L, (count + 1) * sizeof *params);
    params[0] = pgev_list((uint32_t)count);
    for (size_t i = 1; i <= count; i++) {
        lua_rawgeti(L, 3, (int)i);
        params[i] = to_value(L, -1);
        lua_pop(L, 1);
    }
    pgev_options options;
    client *c = client_for_call(L, &options);
    if (c->expired)
        return fail(c, &EXPIRED);
    return client_await(L, c, pgev_query(c->home.pool, sql, count ? params : NULL, &options));
}

/* Whether the engine keeps this SQL off shared connections. With such parameters it cannot run. */
static int client_needs_session(lua_State *L) {
    const client *c = check_client(L);
    const pgev_value unfit = {.kind = PGEV_UNFIT, .as.bytes = ""};
    pgev_call *call = pgev_query(c->home.pool, luaL_checkstring(L, 2), &unfit, NULL);
    const pgev_error *error = call ? pgev_call_error(call) : NULL;
    lua_pushboolean(L, error && error->code == PGEV_E_MISUSE);
    pgev_call_free(call);
    return 1;
}

/* In place of client:outcome after a query; rows.h has its arguments. It gives nil and an error; or
 * false, to be called again; or the counts of affected rows and of columns, and perhaps their
 * types.
 */
static int client_read(lua_State *L) {
    client *c = check_client(L);
    const pgev_result *result = c->call && !c->waiting ? pgev_call_result(c->call, 0) : NULL;
    if (!result) {
        lua_pushnil(L);
        return 1 + client_outcome(L);
    }
    reader r = rows_reader(L);
    r.to_convert = c->home.to_convert;
    if (!rows_read(&r, result)) {
        if (c->depth)
            pgev_lease_touch(innermost(c));
        start_idling(c);
        lua_pushboolean(L, false);
        return 1;
    }
    lua_settop(L, ARG_RAW_TYPES);
    if (r.error) {
        pgev_error error = *r.error;
        error.maybe_applied = true;
        lua_pushnil(L);
        rows_push_error(L, &error);
        pgev_error_free(r.error);
    } else {
        lua_pushnumber(L, (lua_Number)pgev_result_affected(result));
        lua_pushnumber(L, (lua_Number)pgev_result_columns(result));
        if (!lua_isnil(L, ARG_RAW_TYPES))
            rows_push_types(L, result);
    }
    end_call(c);
    return lua_gettop(L) - ARG_RAW_TYPES;
}

/* ---- Sessions, transactions and savepoints ---- */

static int request_lease(lua_State *L, bool is_session) {
    pgev_options options;
    client *c = client_for_call(L, &options);
    if (c->expired)
        return fail(c, &EXPIRED);
    pgev_lease **leases = realloc(c->leases, (c->depth + 1) * sizeof(pgev_lease *));
    if (!leases)
        return fail(c, &NO_MEMORY);
    c->leases = leases;
    c->wants_session = is_session;
    const pgev_transaction transaction = {.timeout_ms = c->timeout_ms, .idle_ms = c->idle_ms};
    return client_await(L, c,
                        is_session ? pgev_acquire(c->home.pool, &options)
                                   : pgev_begin(c->home.pool, &transaction, &options));
}

static int client_acquire(lua_State *L) {
    return request_lease(L, true);
}

static int client_begin(lua_State *L) {
    return request_lease(L, false);
}

/* client:finish(commits) ends the innermost lease, which client:drop must then free. */
static int client_finish(lua_State *L) {
    pgev_options options;
    client *c = client_for_call(L, &options);
    if (c->expired)
        return fail(c, &EXPIRED);
    return client_await(
        L, c, (lua_toboolean(L, 2) ? pgev_commit : pgev_rollback)(c->home.pool, &options));
}

static int client_drop(lua_State *L) {
    client *c = check_client(L);
    if (c->depth > 1)
        pgev_lease_free(c->leases[--c->depth]);
    else
        free_leases(c);
    return 0;
}

/* ---- Lifetime ---- */

static void release(tenant *t) {
    client *c = (client *)t;
    end_call(c);
    free_leases(c);
    free(c->leases);
    c->leases = NULL;
    if (c->channels)
        c->release_channels(c);
    tenant_leave(t);
    pgev_pool_free(c->home.pool);
    c->home.pool = NULL;
}

static int to_limit(lua_State *L, int index) {
    lua_Number ms = luaL_checknumber(L, index);
    return ms >= 0 && ms < INT32_MAX ? (int)ceil(ms) : PGEV_NO_LIMIT;
}

int client_new(lua_State *L) {
    const lua_pool *home = luaL_checkudata(L, 1, POOL_TYPE);
    int idle_ms = to_limit(L, 2);
    client *c = lua_newuserdata(L, sizeof *c);
    *c = (client){.tenant.evict = release, .idle_ms = idle_ms};
    lua_pushvalue(L, CLIENT_METATABLE);
    lua_setmetatable(L, -2);
    if (!home->blocks && !tenant_join(&c->tenant, L))
        return luaL_error(L, "out of memory");
    c->home = *home;
    pgev_pool_retain(home->pool);
    return 1;
}

/* Whether it is connected, and by the calling request. */
static int client_is_usable(lua_State *L) {
    const client *c = check_client(L);
    lua_pushboolean(L, c->home.pool && (c->home.blocks || tenant_is_current(&c->tenant, L)));
    return 1;
}

/* 0 is the pool's budget, and math.huge no limit. */
static int client_set_timeout(lua_State *L) {
    check_client(L)->timeout_ms = to_limit(L, 2);
    return 0;
}

static int client_release(lua_State *L) {
    release(&check_client(L)->tenant);
    return 0;
}

const luaL_Reg CLIENT_METHODS[] = {{"outcome", client_outcome},
                                   {"query", client_query},
                                   {"needs_session", client_needs_session},
                                   {"read", client_read},
                                   {"acquire", client_acquire},
                                   {"begin", client_begin},
                                   {"finish", client_finish},
                                   {"drop", client_drop},
                                   {"is_usable", client_is_usable},
                                   {"set_timeout", client_set_timeout},
                                   {"release", client_release},
                                   {"__gc", client_release},
                                   {NULL, NULL}};
