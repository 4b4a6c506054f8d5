#include "lua/hooks.h"

#include <string.h>

#include "lua/caller.h"
#include "lua/errors.h"
#include "lua/rows.h"

const char *const level_names[] = {"debug", "info", "warn", "error", NULL};

typedef struct request {
    const handle *db;
    const char *hook, *first, *second;
    const pgev_error *notice;
    uint64_t number; /* of a request for a password */
    bool blocking;
} request;

int hooks_push(lua_State *L, const char *name) {
    luaL_checkstack(L, 12, NULL);
    lua_getiuservalue(L, 1, LEASE_POOL);
    if (!handle_is_pool(lua_touserdata(L, 1))) {
        lua_getiuservalue(L, -1, POOL_HOOKS);
        lua_remove(L, -2);
    }
    int type = lua_getfield(L, -1, name);
    lua_remove(L, -2);
    return type;
}

/* Puts the pool in the place of the first argument, and pushes its hook. False if it is gone. */
static bool find_hook(lua_State *L, const handle *db, const char *name) {
    push_kept(L, db->b, KEPT_POOLS);
    if (lua_rawgetp(L, -1, db) == LUA_TNIL)
        return false;
    lua_replace(L, 1);
    hooks_push(L, name);
    return true;
}

static int call_hook(lua_State *L) {
    request *r = lua_touserdata(L, 1);
    if (!find_hook(L, r->db, r->hook))
        return 0;
    if (r->number) {
        lua_pushinteger(L, (lua_Integer)r->number);
        lua_pushboolean(L, r->blocking);
    } else {
        lua_pushstring(L, r->first);
        if (r->notice)
            push_error(L, r->db->b, r->notice);
        else
            lua_pushstring(L, r->second);
    }
    lua_call(L, 2, 0);
    return 0;
}

static void tell(request r) {
    wait_protected(r.db->b, call_hook, &r);
}

static void on_log(void *db, pgev_level level, const char *message) {
    tell((request){.db = db, .hook = "log", .first = level_names[level], .second = message});
}

static void on_notice(void *db, const char *severity, const pgev_error *notice) {
    tell((request){.db = db, .hook = "on_notice", .first = severity, .notice = notice});
}

static void on_password(void *db, uint64_t number, bool blocking) {
    tell((request){.db = db, .hook = "password", .number = number, .blocking = blocking});
}

typedef struct encoding {
    const handle *db;
    const char *key;
    const pgev_value *value;
    char *text;
    bool failed;
} encoding;

/* The Lua half's wrapper gives `true, text` or `false, why`. */
static int call_encoder(lua_State *L) {
    encoding *e = lua_touserdata(L, 1);
    if (!find_hook(L, e->db, "encode") || lua_getfield(L, -1, e->key) == LUA_TNIL)
        return 0;
    push_value(L, e->db->b, e->value);
    lua_call(L, 1, 2);
    e->failed = !lua_toboolean(L, -2);
    e->text = strdup(lua_tostring(L, -1));
    return 0;
}

static char *on_encode(void *db, const char *key, const pgev_value *value, bool *failed) {
    encoding e = {.db = db, .key = key, .value = value};
    wait_protected(e.db->b, call_encoder, &e);
    *failed = e.failed;
    return e.text;
}

/* give_password(db, request, password?) */
static int give_password(lua_State *L) {
    const handle *db = handle_check(L);
    if (db->pool)
        pgev_pool_give_password(db->pool, (uint64_t)lua_tointeger(L, 2), lua_tostring(L, 3));
    return 0;
}

void hooks_register(lua_State *L, int index) {
    const handle *db = lua_touserdata(L, index);
    index = lua_absindex(L, index);
    push_kept(L, db->b, KEPT_POOLS);
    lua_pushvalue(L, index);
    lua_rawsetp(L, -2, db);
    lua_pop(L, 1);
}

static bool has(lua_State *L, const char *name) {
    bool found = lua_getfield(L, -1, name) != LUA_TNIL;
    lua_pop(L, 1);
    return found;
}

pgev_hooks hooks_for(lua_State *L, int index) {
    handle *db = lua_touserdata(L, index);
    hooks_register(L, index);
    lua_getiuservalue(L, index, POOL_HOOKS);
    db->decodes = has(L, "decode");
    db->reports = has(L, "on_query");
    pgev_hooks hooks = {.log = has(L, "log") ? on_log : NULL,
                        .notice = has(L, "on_notice") ? on_notice : NULL,
                        .request_password = has(L, "password") ? on_password : NULL,
                        .encode = has(L, "encode") ? on_encode : NULL,
                        .data = db};
    lua_pop(L, 1);
    return hooks;
}

/* ---- on_query ---- */

void hooks_push_tag(lua_State *L, int options) {
    if (lua_istable(L, options)) {
        lua_pushliteral(L, "tag");
        if (lua_rawget(L, options) != LUA_TNIL)
            return;
        lua_pop(L, 1);
    }
    handle_push_tag(L, 1);
}

int hooks_report(lua_State *L, const wait *w, int count) {
    int ok = lua_gettop(L) - 2 - count + 1;
    hooks_push(L, "on_query");
    lua_insert(L, -3);
    lua_pushnumber(L, pgev_call_ms(w->call));
    lua_pushnumber(L, pgev_call_wait_ms(w->call));
    lua_pushinteger(L, pgev_call_affected(w->call));
    if (lua_toboolean(L, ok))
        lua_pushnil(L);
    else
        lua_pushvalue(L, ok + 1);
    lua_pushstring(L, *w->where ? w->where : NULL);
    lua_call(L, 7, 0);
    return count;
}

int hooks_report_command(lua_State *L, const wait *w, const char *sql, int index, int count) {
    if (!w->handle->db->reports)
        return count;
    handle_push_tag(L, index);
    lua_pushstring(L, sql);
    return hooks_report(L, w, count);
}

/* report(handle, options?, sql, ms, rows, err?): for a call that the Lua half makes of several. */
static int report(lua_State *L) {
    if (!handle_check(L)->db->reports)
        return 0;
    wait caller = {.b = binding_of(L)};
    caller_note(L, &caller);
    lua_settop(L, 6);
    hooks_push(L, "on_query");
    hooks_push_tag(L, 2);
    lua_pushvalue(L, 3);
    lua_pushvalue(L, 4);
    lua_pushnumber(L, 0);
    lua_pushvalue(L, 5);
    lua_pushvalue(L, 6);
    lua_pushstring(L, *caller.where ? caller.where : NULL);
    lua_call(L, 7, 0);
    return 0;
}

void hooks_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"report", report}, {"give_password", give_password}, {0}};
    binding_add(L, functions);
}
