/* Joins a fragment and all that is inside it into one statement. */
#ifndef PGEV_LUA_SPLICE_H
#define PGEV_LUA_SPLICE_H

#include "lua/binding.h"

/* Gives the fragment on top as one statement, with $n placeholders if anything is spliced in. It
 * pushes the text, then a value, and the statement lasts as long as all three. With sent_at_once it
 * may also use the binding's values, which spares the collector. */
pgev_statement splice(lua_State *L, bool sent_at_once);
/* Pushes only the text. Gives what kept the pieces from being joined, or NULL. */
const char *splice_text(lua_State *L);
/* Replaces the fragment at index by its text, for a call that binds nothing. Raises if it has
 * parameters. */
void splice_verbatim(lua_State *L, int index);
/* Lets tostring show a fragment. */
void splice_open(lua_State *L);

#endif
