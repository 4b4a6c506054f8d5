/* For a C program that hosts Lua states which use pgev.
 *
 * These are inline so that libpgev needs no Lua, and so that they use the host's own build of it.
 * Like other Lua API calls they may raise. */
#ifndef PGEV_LUA_H
#define PGEV_LUA_H

#include "pgev.h"

#ifdef __cplusplus
extern "C" {
#endif

#include <lauxlib.h>
#include <lua.h>

#define PGEV_LUA_LOOP_KEY "pgev.host_loop"
#define PGEV_LUA_POOL_TYPE "pgev.pool"

static inline void pgev_lua_require_(lua_State *L, const char *module, const char *field) {
    lua_getglobal(L, "require");
    lua_pushstring(L, module);
    lua_call(L, 1, 1);
    lua_getfield(L, -1, field);
    lua_remove(L, -2);
}

/* Makes this state's calls wait on loop. Call it before `require "pgev"`, and close the state
 * before destroying the loop. */
static inline void pgev_lua_attach(lua_State *L, struct ev_loop *loop) {
    lua_pushlightuserdata(L, loop);
    lua_setfield(L, LUA_REGISTRYINDEX, PGEV_LUA_LOOP_KEY);
}

/* Lends the state a pool that runs on the loop attached to it, and pushes its `db`. The state
 * keeps the pool alive but cannot close it. */
static inline void pgev_lua_push_pool(lua_State *L, pgev_pool *pool) {
    pgev_lua_require_(L, "pgev", "pool");
    lua_pushlightuserdata(L, pool);
    lua_call(L, 1, 1);
}

/* The pool behind the `db` at index, or NULL, also for a view. It lasts as long as that `db`,
 * unless retained. */
static inline pgev_pool *pgev_lua_to_pool(lua_State *L, int index) {
    pgev_pool **db = (pgev_pool **)luaL_testudata(L, index, PGEV_LUA_POOL_TYPE);
    return db ? *db : NULL;
}

/* The loop that this state's calls run on. It lasts as long as the state. */
static inline pgev_loop *pgev_lua_to_loop(lua_State *L) {
    pgev_lua_require_(L, "pgev.core", "loop");
    pgev_loop *loop = (pgev_loop *)lua_touserdata(L, -1);
    lua_pop(L, 1);
    return loop;
}

/* pg.scheduler, from C. Both get the token as their argument; suspend may lua_yieldk. */
static inline void pgev_lua_scheduler(lua_State *L, lua_CFunction suspend, lua_CFunction wake) {
    pgev_lua_require_(L, "pgev", "scheduler");
    lua_createtable(L, 0, 2);
    lua_pushcfunction(L, suspend);
    lua_setfield(L, -2, "suspend");
    lua_pushcfunction(L, wake);
    lua_setfield(L, -2, "wake");
    lua_call(L, 1, 0);
}

#ifdef __cplusplus
}
#endif

#endif
