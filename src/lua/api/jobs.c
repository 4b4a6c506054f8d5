/* A runtime that reuses a coroutine calls one job after another from that coroutine's first
 * function. The coroutine never ends, so only a hook can see a job end with its transaction still
 * open. */
#include "lua/handle.h"

static void on_return(lua_State *L, lua_Debug *event) {
    (void)event;
    lua_Debug callers_caller;
    if (lua_getstack(L, 2, &callers_caller))
        return;
    lua_sethook(L, NULL, 0, 0);
    lua_getfield(L, LUA_REGISTRYINDEX, BINDING_KEY);
    binding *b = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (handle_ends_with_job(b, L)) /* else it inherited this hook from its maker */
        handle_release_owned(b, L);
}

/* end_with_job(tx): for a transaction that no body encloses. */
static int end_with_job(lua_State *L) {
    handle *tx = handle_check(L);
    if (push_kept(L, tx->b, KEPT_REUSED) != LUA_TFUNCTION || !tx->lease)
        return 0;
    lua_getiuservalue(L, 1, LEASE_OWNER);
    lua_call(L, 1, 1);
    lua_Hook hook = lua_gethook(tx->owner);
    if (lua_toboolean(L, -1) && (!hook || hook == on_return)) {
        tx->ends_with_job = true;
        lua_sethook(tx->owner, on_return, LUA_MASKRET, 0);
    }
    return 0;
}

/* set_reused(reused?) */
static int set_reused(lua_State *L) {
    if (!lua_isfunction(L, 1))
        lua_pushboolean(L, false);
    set_kept(L, binding_of(L), KEPT_REUSED);
    return 0;
}

void jobs_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"end_with_job", end_with_job}, {"set_reused", set_reused}, {0}};
    binding_add(L, functions);
}
