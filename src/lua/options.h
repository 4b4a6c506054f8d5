/* The one list of options, for calls, transactions, cursors, COPY and result sets. */
#ifndef PGEV_LUA_OPTIONS_H
#define PGEV_LUA_OPTIONS_H

#include "lua/wait.h"

/* Checks a statement's options, which are at index, and applies them to w. */
void options_read(lua_State *L, wait *w, int index);
/* Applies a transaction's options, which the Lua half has checked, to the wait for its lease. */
void options_read_transaction(lua_State *L, wait *w, int index);
/* Whether key is an option of a call that also takes parameters. */
bool options_include(const char *key);
/* Adds check_options and option_names to the module's table. */
void options_open(lua_State *L);

#endif
