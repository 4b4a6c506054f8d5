/* Ctrl-C under the `lua` program. Its signal handler only sets a hook on the main thread, which
 * raises when that thread next runs, and so never while pgev is waiting. */
#ifndef PGEV_LUA_INTERRUPT_H
#define PGEV_LUA_INTERRUPT_H

#include "lua/binding.h"

void interrupt_open(lua_State *L, binding *b);
/* Call it before running the loop. */
void interrupt_prepare(lua_State *L, binding *b);
/* For when pgev_call_wait has failed. If Ctrl-C is why, stops the call and raises. */
void interrupt_check(lua_State *L, binding *b, pgev_call *call);

#endif
