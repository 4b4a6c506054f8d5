#include "lua/interrupt.h"

static bool interrupted(void *data) {
    const binding *b = data;
    return lua_gethook(b->main) != b->usual_hook && lua_gethookcount(b->main) == 1 &&
           lua_gethookmask(b->main) & LUA_MASKCOUNT;
}

void interrupt_open(lua_State *L, binding *b) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    b->main = lua_tothread(L, -1);
    b->usual_hook = lua_gethook(b->main);
    lua_pop(L, 1);
    pgev_loop_set_interrupt(b->loop, interrupted, b);
}

static int do_nothing(lua_State *L) {
    (void)L;
    return 0;
}

static void let_hook_run(lua_State *L) {
    lua_pushcfunction(L, do_nothing);
    lua_call(L, 0, 0);
}

void interrupt_prepare(lua_State *L, binding *b) {
    if (L != b->main || lua_gethook(L) == b->usual_hook)
        return;
    let_hook_run(L); /* one that does not raise is a debugger's */
    b->usual_hook = lua_gethook(L);
}

void interrupt_check(lua_State *L, binding *b, pgev_call *call) {
    if (!interrupted(b))
        return;
    /* At the prompt nothing runs the loop for a while, so the cancel is sent now. */
    pgev_loop_set_interrupt(b->loop, NULL, NULL);
    pgev_call_cancel(call);
    bool ended = pgev_call_wait(call);
    (void)ended;
    pgev_loop_set_interrupt(b->loop, interrupted, b);
    let_hook_run(L);
    luaL_error(L, "interrupted!");
}
