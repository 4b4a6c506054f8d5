/* The `settings` option, as the MAP that the engine takes. */
#ifndef PGEV_LUA_SETTINGS_H
#define PGEV_LUA_SETTINGS_H

#include "lua/binding.h"

/* Pushes a userdata that holds the table at index, laid over outer, which may be NULL. Gives its
 * MAP, or NULL if that would be empty. The engine judges the names and the values. */
const pgev_value *settings_push(lua_State *L, int index, const pgev_value *outer);
void settings_push_table(lua_State *L, const pgev_value *map);
/* Replaces the table on top by a copy. */
void settings_copy(lua_State *L);

#endif
