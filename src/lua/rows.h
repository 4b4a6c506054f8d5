/* Neutral values and results to Lua tables. */
#ifndef PGEV_LUA_ROWS_H
#define PGEV_LUA_ROWS_H

#include "lua/wait.h"

void rows_open(lua_State *L);
/* For the as.integer of the table on top, which has a metatable: push_value will then give it that
 * too. It runs no Lua code and no collection, and needs five slots of stack. */
lua_Integer class_number(lua_State *L);
/* Pushes the value, and gives the one after it. */
const pgev_value *push_value(lua_State *L, const binding *b, const pgev_value *value);

typedef enum rows_status {
    ROWS_DONE,
    ROWS_PAUSED, /* call again after wait_pause */
    ROWS_FAILED  /* the error is on top */
} rows_status;

/* These need the handle as the first argument. */

/* Fills the table on top, from w->row on. */
rows_status rows_fill(lua_State *L, wait *w, const pgev_result *result);
/* Pushes the first row, or nil. */
rows_status rows_push_first(lua_State *L, wait *w, const pgev_result *result);
void rows_push_names(lua_State *L, const pgev_result *result);

#endif
