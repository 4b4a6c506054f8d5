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

/* Pushes the tag in the options at index or, if they have none, that of the first argument. */
void hooks_push_tag(lua_State *L, int options);
/* Pops the SQL and then the tag of w's call, and tells on_query of it. The call's results are the
 * `count` values under those two, and start with their `ok`. Returns count. */
int hooks_report(lua_State *L, const wait *w, int count);
/* The same for one of the driver's own commands, which has the tag of the handle at index. */
int hooks_report_command(lua_State *L, const wait *w, const char *sql, int index, int count);
/* Adds report and give_password to the module's table. */
void hooks_open(lua_State *L);

extern const char *const level_names[];

#endif
