/* What pgev/shield.lua needs from the plugin: an instance's pool for one Lua state. */
#include <pgev_lua.h>
#include <string.h>

#include "instance.h"
#include "paths.h"
#include "settings.h"

#define MEMBER_TYPE "pgev.shield.member"

static member *check_member(lua_State *L) {
    member *m = luaL_checkudata(L, 1, MEMBER_TYPE);
    luaL_argcheck(L, m->instance, 1, "its state is closing");
    return m;
}

/* member:serves(binding) */
static int serves(lua_State *L) {
    const instance *self = check_member(L)->instance;
    const char *id = luaL_checkstring(L, 2);
    if (!self->stopped && self->host && self->host->binding_instance_id)
        id = self->host->binding_instance_id(self->context, id);
    lua_pushboolean(L, !self->stopped && id && strcmp(id, self->id) == 0);
    return 1;
}

static void open_pool(lua_State *L, member *m, bool suspends) {
    instance *self = m->instance;
    pgev_loop *loop = pgev_lua_to_loop(L);
    settings s;
    settings_for_instance(&s, self->id, self->config_json);
    /* Nothing would ever resume a suspended call. */
    if (!suspends && !s.never_async)
        settings_set(&s, "async", "immediate");
    m->pool = settings_open(&s, loop, &(pgev_hooks){.log = instance_log, .data = self});
    if (!m->pool)
        luaL_error(L, "%s: %s", self->id, s.problem);
    stats_join(m);
    if (!suspends && !atomic_exchange(&self->warned_of_blocking, true))
        instance_log(
            self, PGEV_WARN,
            "the host has no event loop and no timers, so database calls block their service");
}

/* member:open(attached, suspends) gives the db. */
static int open_db(lua_State *L) {
    member *m = check_member(L);
    m->attached = lua_toboolean(L, 2);
    if (!m->pool)
        open_pool(L, m, lua_toboolean(L, 3));
    pgev_lua_push_pool(L, m->pool);
    return 1;
}

/* member:publish(in_use, holding) gives whether the pool has a call or a lease in hand. */
static int publish(lua_State *L) {
    member *m = luaL_checkudata(L, 1, MEMBER_TYPE);
    lua_pushboolean(L, m->pool && stats_publish(m, lua_toboolean(L, 2), lua_toboolean(L, 3)));
    return 1;
}

static int release(lua_State *L) {
    member *m = luaL_checkudata(L, 1, MEMBER_TYPE);
    if (m->pool) {
        stats_leave(m);
        pgev_pool_abort(m->pool);
        pgev_pool_set_hooks(m->pool, &(pgev_hooks){0}); /* it may outlast the instance */
        pgev_pool_free(m->pool);
    }
    if (m->instance)
        instance_release(m->instance);
    *m = (member){0};
    return 0;
}

static void push_member(lua_State *L, instance *self) {
    static const luaL_Reg methods[] = {
        {"serves", serves}, {"open", open_db}, {"publish", publish}, {NULL, NULL}};
    member *m = lua_newuserdatauv(L, sizeof *m, 0);
    *m = (member){0};
    luaL_newmetatable(L, MEMBER_TYPE); /* filled each time, in case memory ran out the last */
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pushcfunction(L, release);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    m->instance = self;
    self->references++;
}

int namespace_register(lua_State *L) {
    instance *self = lua_touserdata(L, 1);
    add_installed_paths(L);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "pgev.shield");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, "register");
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, self) == LUA_TNIL) {
        lua_pop(L, 1);
        push_member(L, self);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, self);
    }
    lua_call(L, 1, 0);
    return 0;
}
