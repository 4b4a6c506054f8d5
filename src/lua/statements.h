/* What the calls that send SQL have in common. */
#ifndef PGEV_LUA_STATEMENTS_H
#define PGEV_LUA_STATEMENTS_H

#include "lua/handle.h"

/* Routes the first argument, and pushes a wait with the options at that index, which becomes the
 * last argument. NULL as for handle_wait. */
wait *statement_begin(lua_State *L, int options);
/* The string at index, or NULL if it holds a NUL. Then it has pushed `false, err`. */
const char *statement_text(lua_State *L, wait *w, int index, const char *what);
/* The same for SQL that is sent as it is, which may be a fragment that binds nothing. */
const char *statement_verbatim(lua_State *L, wait *w, int index);
/* The same for SQL that is not run, which may be any fragment. */
const char *statement_without_values(lua_State *L, wait *w, int index);
/* A finish: `true, { affected = n }`, or the failure. */
int statement_finish_affected(lua_State *L, wait *w);

#endif
