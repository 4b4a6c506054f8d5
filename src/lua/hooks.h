/* Calls the functions of a pool's config. They are in its table of hooks, and never raise. */
#ifndef PGEV_LUA_HOOKS_H
#define PGEV_LUA_HOOKS_H

#include "lua/handle.h"

/* For the pool at index, whose hooks are set. */
pgev_hooks hooks_for(lua_State *L, int index);
/* Lets the hooks find the pool at index, which they must not keep alive. */
void hooks_register(lua_State *L, int index);
/* Pushes one of the hooks of the first argument's pool, or nil. */
int hooks_push(lua_State *L, const char *name);

extern const char *const level_names[];

#endif
