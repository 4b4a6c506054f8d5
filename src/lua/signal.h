/* A signal is a list of waits that something inside the Lua state will end. */
#ifndef PGEV_LUA_SIGNAL_H
#define PGEV_LUA_SIGNAL_H

#include "lua/wait.h"

/* Use as `return signal_wait(...)`. The caller's stack must keep the signal alive. */
int signal_wait(lua_State *L, binding *b, list *signal, wait_finish *finish);
/* Has the loop end those waits, in order. It needs no memory. */
void signal_fire(binding *b, list *signal);
/* The same, but it may resume the first of them before it returns. */
void signal_fire_from_loop(binding *b, list *signal);

#endif
