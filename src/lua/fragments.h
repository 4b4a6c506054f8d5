/* Fragments: pieces of SQL that hold a copy of their parameters, and may hold other fragments. */
#ifndef PGEV_LUA_FRAGMENTS_H
#define PGEV_LUA_FRAGMENTS_H

#include "lua/binding.h"

bool is_fragment(lua_State *L, int index);
/* Pushes the fragment of a call's SQL (a string or a fragment) and its parameters (a table or nil).
 * What is wrong with either stays in it, for the call to refuse. */
void fragment_push(lua_State *L, int sql, int params);
/* The same for a string, and a LIST that must outlast the fragment's use. */
void fragment_push_borrowing(lua_State *L, int sql, const pgev_value *params);
/* Gives the fragment on top as one statement, with $n placeholders if anything is spliced in. It
 * pushes the text, then a value, and the statement lasts as long as all three. With sent_at_once it
 * may also use the binding's values, which spares the collector. */
pgev_statement fragment_render(lua_State *L, bool sent_at_once);
/* Replaces the fragment at index by its text, for a call that binds nothing. Raises if it has
 * parameters. */
void fragment_to_text(lua_State *L, int index);
/* Adds sql and is_fragment to the module's table. */
void fragments_open(lua_State *L);

#endif
