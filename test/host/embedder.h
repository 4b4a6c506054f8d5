/* What the C hosts in this folder share. */
#ifndef TEST_HOST_EMBEDDER_H
#define TEST_HOST_EMBEDDER_H

#include <ev.h>
#include <lualib.h>
#include <pgev_lua.h>
#include <unistd.h>

#include "support.h"

/* Runs the loop until the condition holds. */
#define RUN_UNTIL(loop, condition)                                          \
    for (double deadline = pgev_now() + 60000; !(condition); usleep(200)) { \
        assert_true(pgev_now() < deadline);                                 \
        ev_run(loop, EVRUN_NOWAIT);                                         \
    }

static inline void run_lua(lua_State *L, const char *code) {
    if (luaL_dostring(L, code))
        fail_msg("%s", lua_tostring(L, -1));
    lua_settop(L, 0);
}

/* A state with the assertions as `t`. loop may be NULL. */
static inline lua_State *new_state(struct ev_loop *loop) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    if (loop)
        pgev_lua_attach(L, loop);
    run_lua(L, "t = require 'support.check'");
    return L;
}

static inline bool is_set(lua_State *L, const char *global) {
    lua_getglobal(L, global);
    bool set = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return set;
}

/* Starts code in a coroutine; finish_task waits for it, and fails if it raised. */
static inline void start_task(lua_State *L, const char *code) {
    if (luaL_loadstring(L, code))
        fail_msg("%s", lua_tostring(L, -1));
    lua_setglobal(L, "task");
    run_lua(L, "pg, outcome = require 'pgev', nil "
               "pg.spawn(function() outcome = { xpcall(task, debug.traceback) } end)");
}

static inline void finish_task(struct ev_loop *loop, lua_State *L) {
    RUN_UNTIL(loop, is_set(L, "outcome"))
    run_lua(L, "assert(outcome[1], tostring(outcome[2]))");
}

static inline void run_task(struct ev_loop *loop, lua_State *L, const char *code) {
    start_task(L, code);
    finish_task(loop, L);
}

#endif
