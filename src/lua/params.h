/* Lua values to neutral ones. Access is raw and Lua allocates nothing, so no Lua code runs and the
 * strings stay put. Hand the values on before calling into Lua again. What cannot be carried
 * becomes PGEV_UNFIT, for the engine to refuse with its path. */
#ifndef PGEV_LUA_PARAMS_H
#define PGEV_LUA_PARAMS_H

#include "lua/binding.h"

/* Empties the binding's values, and gives them. */
values *params_begin(binding *b);
/* Gives back their memory if it is large. */
void params_end(binding *b);
void values_add(values *out, pgev_value value);
pgev_value params_unfit(const char *what);

void params_add_value(lua_State *L, binding *b, int index, values *out);
/* The table at index, as a LIST in which a nil is NULL. */
void params_add_row(lua_State *L, binding *b, int index, values *out);
/* The table at index, as that or, if sql has names, as a MAP. */
void params_add(lua_State *L, binding *b, int index, pgev_pool *pool, const char *sql, values *out);
/* The length of the table at index if its keys are 1 to that, else -1. */
lua_Integer params_list_length(lua_State *L, int index);

#endif
