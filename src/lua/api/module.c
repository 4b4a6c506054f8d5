/* pgev.core: the C half of the Lua module. */
#include <stdlib.h>

#include "lua/interrupt.h"

#define MODULE_KEY "pgev.core"
#define SENDABLE_NULL 0x70676576u /* "pgev" */

/* It was made first, so all else of the module has been finalized by now. */
static int close_binding(lua_State *L) {
    binding *b = lua_touserdata(L, 1);
    pgev_call_free(b->sweep);
    pgev_call_free(b->waking);
    if (b->loop) /* a host's pool may keep it */
        pgev_loop_set_interrupt(b->loop, NULL, NULL);
    pgev_loop_free(b->loop);
    pgev_scratch_free(b->spare_scratch);
    free(b->params.items);
    b->sweep = b->waking = NULL;
    b->loop = NULL;
    b->spare_scratch = NULL;
    b->params = (values){0};
    return 0;
}

static binding *push_binding(lua_State *L) {
    binding *b = lua_newuserdatauv(L, sizeof *b, 1);
    *b = (binding){0};
    list_init(&b->spare_waits);
    list_init(&b->fired);
    list_init(&b->leases);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, close_binding);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    b->runner = lua_newthread(L);
    lua_setiuservalue(L, -2, 1);
    for (int i = 0; i < KEPT_COUNT; i++) {
        lua_pushboolean(L, false);
        b->refs[i] = luaL_ref(L, LUA_REGISTRYINDEX);
    }

    lua_getfield(L, LUA_REGISTRYINDEX, PGEV_LUA_LOOP_KEY);
    struct ev_loop *host = lua_touserdata(L, -1);
    lua_pop(L, 1);
    b->hosted = host;
    if (!(b->loop = pgev_loop_new(host)))
        luaL_error(L, "pgev could not make an event loop");
    return b;
}

static void keep_weak_table(lua_State *L, binding *b, kept which, const char *mode) {
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushstring(L, mode);
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    set_kept(L, b, which);
}

/* skynet cannot send a full userdata to another service. A light one with a fixed address is the
 * same in every service and on every node. */
static void make_null_sendable(lua_State *L, binding *b) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    bool in_skynet = lua_getfield(L, -1, "skynet.codecache") != LUA_TNIL;
    lua_pop(L, 2);
    if (in_skynet) {
        lua_pushlightuserdata(L, (void *)SENDABLE_NULL); /* NOLINT(performance-no-int-to-ptr) */
        lua_pushvalue(L, -1);
        set_kept(L, b, KEPT_NULL);
        lua_setfield(L, -2, "null");
    }
}

PGEV_API int luaopen_pgev_core(lua_State *L) {
    luaL_checkversion(L);
    if (lua_getfield(L, LUA_REGISTRYINDEX, MODULE_KEY) == LUA_TTABLE)
        return 1;
    lua_settop(L, 0);
    binding *b = push_binding(L);
    keep_weak_table(L, b, KEPT_POOLS, "v");
    keep_weak_table(L, b, KEPT_PARENTS, "k");
    keep_weak_table(L, b, KEPT_DELEGATES, "k");
    keep_weak_table(L, b, KEPT_TASKS, "k");
    keep_weak_table(L, b, KEPT_DOOMED, "k");

    lua_newtable(L);
    lua_pushnumber(L, PGEV_SLICE_MS);
    lua_setfield(L, -2, "slice_ms");
    errors_open(L, b);
    values_open(L, b);
    make_null_sendable(L, b);
    interrupt_open(L, b);
    wait_open(L, b);
    tasks_open(L, b);
    futures_open(L);
    jobs_open(L);
    pools_open(L, b);
    views_open(L, b);
    leases_open(L, b);
    statements_open(L, b);
    inspection_open(L);
    chunks_open(L);
    copy_open(L);
    listen_open(L);
    changes_open(L);
    lua_pushstring(L, pgev_version());
    lua_setfield(L, -2, "version");
    lua_newtable(L);
    lua_setfield(L, -2, "modules");
    lua_pushlightuserdata(L, b->loop);
    lua_setfield(L, -2, "loop");
    lua_pushvalue(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, BINDING_KEY);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, MODULE_KEY);
    return 1;
}
