/* Who made a call, for on_query and the slow log. */
#ifndef PGEV_LUA_CALLER_H
#define PGEV_LUA_CALLER_H

#include "lua/wait.h"

/* Notes the caller's file and line in w. */
void caller_note(lua_State *L, wait *w);
/* Labels w's call with those, and with the tag on top if that is a string. */
void caller_label(lua_State *L, wait *w);

#endif
