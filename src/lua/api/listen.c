/* A subscription's messages, for the Lua half to hand out. */
#include "lua/errors.h"
#include "lua/hooks.h"
#include "lua/statements.h"

#define SOURCE_TYPE "pgev.message_source"

/* Stack slots of listen. */
enum {
    CHANNEL = 2,
    CHANGED,
    MAX_BACKLOG,
    TIMEOUT,
    SOURCE
};

typedef struct source {
    binding *b;
    pgev_subscription *subscription; /* NULL once closed */
    int changed;                     /* a reference, which keeps all of it alive while open */
    pgev_change change;
    const char *reason;
} source;

static int call_changed(lua_State *L) {
    const source *from = lua_touserdata(L, 1);
    lua_rawgeti(L, LUA_REGISTRYINDEX, from->changed);
    lua_pushboolean(L, from->change == PGEV_RESUMED);
    lua_pushstring(L, from->reason);
    lua_call(L, 2, 0);
    return 0;
}

static void on_changed(void *data, pgev_change change, const char *reason) {
    source *from = data;
    from->change = change;
    from->reason = reason;
    if (from->subscription)
        wait_protected(from->b, call_changed, from);
}

static int take_subscription(lua_State *L, wait *w) {
    source *from = lua_touserdata(L, SOURCE);
    if (pgev_call_error(w->call))
        return push_failure(L, w->b, pgev_call_error(w->call));
    lua_pushvalue(L, CHANGED);
    from->changed = luaL_ref(L, LUA_REGISTRYINDEX);
    from->subscription = pgev_call_take_subscription(w->call);
    lua_pushboolean(L, true);
    lua_pushvalue(L, SOURCE);
    return 2;
}

static int finish_listen(lua_State *L, wait *w) {
    return hooks_report_command(L, w, "LISTEN", 1, take_subscription(L, w));
}

/* listen(db, channel, changed, max_backlog?, timeout_ms?): changed(resumed, reason) must refer to
 * the source that this gives. */
static int listen_to(lua_State *L) {
    handle *db = handle_route(L, handle_check(L));
    lua_settop(L, TIMEOUT);
    int timeout_ms = handle_read_timeout(L, "option 'timeout_ms'");
    manner how = wait_manner_for_loop(L, db->b, "db:listen");
    source *from = lua_newuserdatauv(L, sizeof *from, 0);
    *from = (source){.b = db->b, .changed = LUA_NOREF};
    luaL_setmetatable(L, SOURCE_TYPE);
    wait *w = handle_wait(L, db);
    const char *channel = w ? statement_text(L, w, CHANNEL, "the channel") : NULL;
    if (!channel)
        return 2;
    w->manner = db->blocking && !db->b->hosted ? RUN_LOOP : how;
    w->options.timeout_ms = timeout_ms ? timeout_ms : db->defaults.timeout_ms;
    pgev_listener listener = {
        .max_backlog = (size_t)lua_tointeger(L, MAX_BACKLOG), .changed = on_changed, .data = from};
    return wait_for(L, w, pgev_listen(db->db->pool, channel, &listener, &w->options),
                    finish_listen);
}

static int unlisten(lua_State *L) {
    source *from = luaL_checkudata(L, 1, SOURCE_TYPE);
    pgev_subscription_free(from->subscription);
    luaL_unref(L, LUA_REGISTRYINDEX, from->changed);
    from->subscription = NULL;
    from->changed = LUA_NOREF;
    return 0;
}

/* take(source): `payload, pid`; or a gap's reason alone; or nothing. */
static int take(lua_State *L) {
    const source *from = luaL_checkudata(L, 1, SOURCE_TYPE);
    const pgev_message *message =
        from->subscription ? pgev_subscription_take(from->subscription) : NULL;
    if (!message)
        return 0;
    lua_pushinteger(L, message->pid);
    bool gap = message->gap;
    lua_pushstring(L, message->payload);
    if (gap)
        return 1;
    lua_insert(L, -2);
    return 2;
}

/* await_message(source, ms): ms of 0 is no limit. */
static int await_message(lua_State *L) {
    const source *from = luaL_checkudata(L, 1, SOURCE_TYPE);
    lua_settop(L, 2);
    int timeout_ms = handle_read_timeout(L, "the timeout of wait");
    manner how = wait_manner_for_loop(L, from->b, "sub:wait");
    wait *w = wait_push(L, from->b);
    if (!from->subscription)
        return push_failure(
            L, from->b,
            &(pgev_error){.code = PGEV_E_CLOSED, .message = "the subscription is closed"});
    w->manner = how;
    w->options.timeout_ms = timeout_ms;
    return wait_for(L, w, pgev_subscription_wait(from->subscription, &w->options),
                    wait_finish_plainly);
}

void listen_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"listen", listen_to},
                                         {"unlisten", unlisten},
                                         {"take", take},
                                         {"await_message", await_message},
                                         {0}};
    binding_add(L, functions);
    luaL_newmetatable(L, SOURCE_TYPE);
    lua_pushcfunction(L, unlisten);
    lua_setfield(L, -2, "__gc");
    lua_pop(L, 1);
}
