#ifndef PGEV_SHIELD_PATHS_H
#define PGEV_SHIELD_PATHS_H

#include <lua.h>

/* Makes `require` look first for the Lua files that were installed with the libpgev in use,
 * wherever that prefix now is. May raise. */
void add_installed_paths(lua_State *L);

#endif
