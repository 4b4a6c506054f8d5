/* Making, closing and inspecting a `db`. */
#include <stdio.h>

#include "lua/errors.h"
#include "lua/hooks.h"

static pgev_error *read_config(lua_State *L, pgev_config *config) {
    pgev_error *error = NULL;
    for (lua_pushnil(L); config && !error && lua_next(L, 1); lua_pop(L, 1))
        error = pgev_config_set(config, lua_tostring(L, -2), lua_tostring(L, -1));
    return error;
}

static void open_pool(lua_State *L, handle *db) {
    pgev_hooks hooks = hooks_for(L, 3);
    wait *owner = wait_push(L, db->b);
    pgev_config *config = pgev_config_new();
    owner->error = read_config(L, config);
    if (owner->error)
        pgev_config_free(config);
    else
        owner->error = pgev_pool_new(db->b->loop, config, &hooks, &db->pool);
    if (owner->error)
        raise_misuse(L, db->b, "pg.pool: %s", owner->error->message);
}

/* pool(config, hooks): config maps strings to strings, or is the address of a pool to borrow. */
static int new_pool(lua_State *L) {
    binding *b = binding_of(L);
    if (!b->loop)
        raise_misuse(L, b, "pg.pool: the Lua state is closing");
    lua_settop(L, 2);
    handle *db = lua_newuserdatauv(L, sizeof *db, POOL_HOOKS);
    *db = (handle){.b = b, .db = db, .lent = lua_islightuserdata(L, 1)};
    push_kept(L, b, KEPT_POOL);
    lua_setmetatable(L, 3);
    lua_pushvalue(L, 2);
    lua_setiuservalue(L, 3, POOL_HOOKS);
    if (!db->lent)
        open_pool(L, db);
    else if (lua_touserdata(L, 1))
        db->pool = pgev_pool_retain(lua_touserdata(L, 1));
    else
        raise_misuse(L, b, "pg.pool needs a table, a URL or nothing");
    db->blocking = pgev_pool_mode(db->pool) != PGEV_MODE_ASYNC;
    db->labels = pgev_pool_logs_slow_calls(db->pool);
    lua_pushvalue(L, 3);
    return 1;
}

/* ---- Closing ---- */

/* close(db, timeout_ms) */
static int close_pool(lua_State *L) {
    handle *db = handle_route(L, handle_check(L));
    lua_settop(L, 2);
    int timeout_ms = handle_read_timeout(L, "the timeout of close");
    if (timeout_ms == PGEV_NO_LIMIT && lua_tonumber(L, 2) == 0)
        timeout_ms = 1;
    if (db->is_view)
        raise_misuse(L, db->b,
                     "closing a view is forbidden: it needs none, and others share its pool");
    if (db->lent)
        raise_misuse(L, db->b, "closing this pool is forbidden: it belongs to the host");
    wait *w = handle_wait(L, db);
    if (!w)
        return 2;
    if (w->manner == BLOCK && !db->b->hosted && !db->blocking) { /* suspended calls must finish */
        w->manner = RUN_LOOP;
        w->options.flags = 0;
    }
    w->options.timeout_ms = timeout_ms;
    return wait_for(L, w, pgev_pool_close(db->pool, &w->options), wait_finish_plainly);
}

static const char *advice_for_exit(const handle *db) {
    if (!db->b->hosted && !db->b->scheduled)
        return "a script must call pg.run";
    return db->lent ? "let a service's calls end before it is stopped"
                    : "a service must call db:close() before it exits or is killed";
}

static void abort_and_log(handle *db) {
    size_t dropped = db->dropped + (db->lent ? 0 : pgev_pool_abort(db->pool));
    char message[200];
    if (db->dropped)
        (void)snprintf(message, sizeof message,
                       "the Lua state closed before its calls ended (%s); calls dropped: %zu",
                       advice_for_exit(db), dropped);
    else
        (void)snprintf(message, sizeof message,
                       "the pool was closed without waiting, as db:close() would have; calls and "
                       "transactions dropped: %zu",
                       dropped);
    db->dropped = 0;
    if (dropped)
        pgev_pool_log(db->pool, PGEV_WARN, message);
}

/* abort(db): false if the pool is only borrowed, and so stays open. */
static int abort_pool(lua_State *L) {
    handle *db = handle_check(L);
    if (db->pool)
        abort_and_log(db);
    lua_pushboolean(L, !db->lent);
    return 1;
}

static int collect_pool(lua_State *L) {
    handle *db = lua_touserdata(L, 1);
    if (!db->pool)
        return 0;
    abort_and_log(db);
    if (!db->lent)
        pgev_pool_set_hooks(db->pool, NULL); /* a host may have retained it */
    pgev_pool_free(db->pool);
    db->pool = NULL;
    return 0;
}

/* ---- Inspecting ---- */

static void set_integer(lua_State *L, const char *key, int64_t value) {
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

/* stats(db): the counters, the calls in each latency bucket, and their milliseconds in all. */
static int stats(lua_State *L) {
    pgev_stats all;
    pgev_pool_stats(handle_check_pool(L), &all);
    lua_newtable(L);
#define AS_FIELD(name, type, meaning) set_integer(L, #name, all.name);
    PGEV_STATS(AS_FIELD)
    lua_createtable(L, PGEV_LATENCY_BUCKETS, 0);
    for (int i = 0; i < PGEV_LATENCY_BUCKETS; i++) {
        lua_pushinteger(L, all.latency[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_pushnumber(L, all.latency_sum_ms);
    return 3;
}

static int name(lua_State *L) {
    lua_pushstring(L, pgev_pool_name(handle_check_pool(L)));
    return 1;
}

static int mode(lua_State *L) {
    static const char *const names[] = {"blocking", "async", "immediate"};
    lua_pushstring(L, names[pgev_pool_mode(handle_check_pool(L))]);
    return 1;
}

static int flush_statements(lua_State *L) {
    pgev_pool_flush_statements(handle_check_pool(L));
    lua_pushboolean(L, true);
    return 1;
}

/* log(handle, level, message): false if the pool is gone. */
static int write_log(lua_State *L) {
    const handle *h = handle_check(L);
    int level = luaL_checkoption(L, 2, NULL, level_names);
    const char *message = luaL_checkstring(L, 3);
    if (handle_is_pool(h))
        hooks_register(L, 1);
    if (h->db->pool)
        pgev_pool_log(h->db->pool, (pgev_level)level, message);
    lua_pushboolean(L, h->db->pool != NULL);
    return 1;
}

static void add_metric_tables(lua_State *L) {
#define AS_ROW(name, type, meaning) {#name, type, meaning},
    static const char *const rows[][3] = {PGEV_STATS(AS_ROW)};
    static const double bounds[] = PGEV_LATENCY_BOUNDS_MS;
    lua_newtable(L);
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        lua_createtable(L, 3, 0);
        for (int field = 0; field < 3; field++) {
            lua_pushstring(L, rows[i][field]);
            lua_rawseti(L, -2, field + 1);
        }
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "stat_descriptions");
    lua_newtable(L);
    for (size_t i = 0; i < sizeof bounds / sizeof *bounds; i++) {
        lua_pushnumber(L, bounds[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "latency_bounds_ms");
}

void pools_open(lua_State *L, binding *b) {
    static const luaL_Reg functions[] = {{"pool", new_pool},
                                         {"close", close_pool},
                                         {"abort", abort_pool},
                                         {"stats", stats},
                                         {"name", name},
                                         {"mode", mode},
                                         {"flush_statements", flush_statements},
                                         {"log", write_log},
                                         {0}};
    static const luaL_Reg methods[] = {{"__gc", collect_pool}, {0}};
    binding_add(L, functions);
    add_metric_tables(L);
    luaL_newmetatable(L, PGEV_LUA_POOL_TYPE);
    binding_add(L, methods);
    lua_pushvalue(L, -1);
    set_kept(L, b, KEPT_POOL);
    lua_setfield(L, -2, "Pool");
}
