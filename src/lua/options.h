/* The one list of options, for calls, views, transactions, cursors, COPY and result sets. */
#ifndef PGEV_LUA_OPTIONS_H
#define PGEV_LUA_OPTIONS_H

#include "lua/handle.h"

/* Checks a statement's options, which are at index, and applies them to w, which is on top. */
void options_read(lua_State *L, wait *w, int index);
/* Applies a transaction's options, which the Lua half has checked, to the wait for its lease. */
void options_read_transaction(lua_State *L, wait *w, int index);
/* Checks the options of db:with, and lays them over the defaults of the view, which is on top. */
void options_read_view(lua_State *L, handle *view, int index);
/* Whether key is an option of a call that also takes parameters. */
bool options_include(const char *key);
/* Adds check_options and option_names to the module's table. */
void options_open(lua_State *L);

#endif
