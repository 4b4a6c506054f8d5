/* pgev.host.core: what the host's Lua files can ask of C. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "host.h"
#include "settings.h"

/* Requests to one service that have not been handled to their end. */
#define MAX_UNFINISHED 1000000

static service *self_of(lua_State *L) {
    return lua_touserdata(L, lua_upvalueindex(1));
}

static int push_text(lua_State *L, const char *text) {
    lua_pushstring(L, text);
    return 1;
}

/* ---- For every service ---- */

/* log(level, text) */
static int log_text(lua_State *L) {
    static const char *const levels[] = {"debug", "info", "warn", "error", NULL};
    pgev_level level = (pgev_level)luaL_checkoption(L, 1, NULL, levels);
    host_log(level, self_of(L)->name, luaL_checkstring(L, 2));
    return 0;
}

static int epoch_ms(lua_State *L) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    lua_pushinteger(L, now.tv_sec * 1000 + now.tv_nsec / 1000000);
    return 1;
}

/* pool(id) lends this state an instance's pool. */
static int lend_pool(lua_State *L) {
    const char *id = luaL_checkstring(L, 1);
    database *db = NULL;
    SLIST_FOREACH(db, &self_of(L)->host->databases, link) {
        if (strcmp(db->id, id) == 0) {
            pgev_lua_push_pool(L, db->pool);
            return 1;
        }
    }
    return 0;
}

/* post(to, kind, ...) gives nothing, or why it was refused. It raises if a value cannot be sent. */
static int post(lua_State *L) {
    enum {
        SEND,
        CALL
    };
    static const char *const kinds[] = {"send", "call", "control", "reply", NULL};
    int kind = luaL_checkoption(L, 2, NULL, kinds);
    bool is_request = kind == SEND || kind == CALL;
    service *to = service_find(self_of(L)->host, luaL_checkstring(L, 1));
    if (!to || (is_request && to->refusing))
        return push_text(L, "service_not_found");
    if (is_request && to->unfinished >= MAX_UNFINISHED)
        return push_text(L, "mailbox_full");

    lua_pushstring(L, self_of(L)->name);
    lua_replace(L, 1);
    size_t size = 0;
    const char *values = values_pack(L, 1, &size);
    if (!service_post(to, values, size))
        return push_text(L, "mailbox_full");
    to->requests += is_request;
    to->unfinished += is_request;
    to->pending_calls += kind == CALL;
    return 0;
}

/* handled(was_call) ends a request. */
static int handled(lua_State *L) {
    self_of(L)->unfinished--;
    self_of(L)->pending_calls -= lua_toboolean(L, 1);
    return 0;
}

static int count_error(lua_State *L) {
    self_of(L)->errors++;
    return 0;
}

static int refuse_requests(lua_State *L) {
    self_of(L)->refusing = true;
    return 0;
}

/* ---- For the supervisor ---- */

static void log_for_pool(void *id, pgev_level level, const char *text) {
    host_log(level, id, text);
}

/* open_pool(id, config_json) gives nothing, or what is wrong with the config. */
static int open_pool(lua_State *L) {
    host *h = self_of(L)->host;
    size_t size = 0;
    const char *id = luaL_checklstring(L, 1, &size), *json = luaL_checkstring(L, 2);
    database *db = malloc(sizeof *db + size + 1);
    if (!db)
        return push_text(L, "out of memory");
    memcpy(db->id, id, size + 1);

    settings s;
    settings_for_instance(&s, id, json);
    db->pool = settings_open(&s, h->loop, &(pgev_hooks){.log = log_for_pool, .data = db->id});
    if (!db->pool) {
        free(db);
        return push_text(L, s.problem);
    }
    SLIST_INSERT_HEAD(&h->databases, db, link);
    if (!s.has_query_timeout)
        host_log(PGEV_WARN, id, SHIELD_NO_TIMEOUT_WARNING);
    return 0;
}

/* spawn(name) is true if the service now exists. */
static int spawn(lua_State *L) {
    const char *name = luaL_checkstring(L, 1);
    lua_pushboolean(L, service_new(self_of(L)->host, name, "pgev.host.service") != NULL);
    return 1;
}

static service *check_other(lua_State *L) {
    service *s = service_find(self_of(L)->host, luaL_checkstring(L, 1));
    luaL_argcheck(L, s && s != self_of(L), 1, "no such service");
    return s;
}

/* close(name) */
static int close_service(lua_State *L) {
    service_free(check_other(L));
    return 0;
}

static void set_integer(lua_State *L, const char *key, lua_Integer value) {
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

/* counters(name) */
static int counters(lua_State *L) {
    const service *s = check_other(L);
    lua_createtable(L, 0, 4);
    set_integer(L, "requests", s->requests);
    set_integer(L, "unfinished", s->unfinished);
    set_integer(L, "pending_calls", s->pending_calls);
    set_integer(L, "errors", s->errors);
    return 1;
}

/* listen(address, port) gives the port in use, or nil and why not. */
static int listen_for_ops(lua_State *L) {
    const char *address = luaL_checkstring(L, 1), *wanted = luaL_checkstring(L, 2);
    int port = 0;
    const char *problem = ops_start(self_of(L)->host, address, wanted, &port);
    if (problem)
        lua_pushnil(L);
    else
        lua_pushinteger(L, port);
    return 1 + push_text(L, problem);
}

/* finish(status) ends the host. */
static int finish(lua_State *L) {
    host *h = self_of(L)->host;
    h->status = (int)luaL_checkinteger(L, 1);
    ev_break(h->ev, EVBREAK_ALL);
    return 0;
}

int api_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"log", log_text},
        {"epoch_ms", epoch_ms},
        {"pool", lend_pool},
        {"post", post},
        {"handled", handled},
        {"count_error", count_error},
        {"refuse_requests", refuse_requests},
        {"open_pool", open_pool},
        {"spawn", spawn},
        {"close", close_service},
        {"counters", counters},
        {"listen", listen_for_ops},
        {"finish", finish},
        {NULL, NULL},
    };
    luaL_newlibtable(L, functions);
    lua_pushlightuserdata(L, self_of(L));
    luaL_setfuncs(L, functions, 1);
    lua_pushstring(L, self_of(L)->name);
    lua_setfield(L, -2, "name");
    lua_pushstring(L, SUPERVISOR);
    lua_setfield(L, -2, "supervisor");
    return 1;
}
