/* Lua values to neutral ones. Access is raw and Lua allocates nothing, so no Lua code runs and the
 * strings stay put. Hand the values on before calling into Lua again. What cannot be carried
 * becomes PGEV_UNFIT, for the engine to refuse with its path. */
#ifndef PGEV_LUA_PARAMS_H
#define PGEV_LUA_PARAMS_H

#include "lua/binding.h"

#define FRAGMENT_TYPE "pgev.sql"

/* The bytes of the PGEV_UNFIT that stands for a fragment. */
extern const char UNFIT_FRAGMENT[];

/* Empties the binding's values, and gives them. */
values *params_begin(binding *b);
/* Gives back their memory if it is large. */
void params_end(binding *b);
bool values_reserve(values *out, size_t capacity);
void values_add(values *out, pgev_value value);

static inline bool value_has_bytes(const pgev_value *value) {
    return value->kind == PGEV_STRING || value->kind == PGEV_NUMBER;
}

/* The bytes that values_copy needs. */
size_t values_size(const values *all);
/* Copies them, and their strings to bytes, so that they no longer point into Lua. Gives the end of
 * the strings. */
char *values_copy(const values *all, pgev_value *copies, char *bytes);
pgev_value params_unfit(const char *what);

/* Raises unless the value at index is a table or nil. */
void params_check(lua_State *L, int index);
/* Whether the table at index keeps its contents behind its metatable, where raw access misses them.
 */
bool params_is_proxy(lua_State *L, const binding *b, int index);
void params_add_value(lua_State *L, binding *b, int index, values *out);
/* The same for the value on top. Tells whether it is or holds a fragment. */
bool params_add_top(lua_State *L, binding *b, values *out);
/* The table at index, as a LIST in which a nil is NULL. */
void params_add_row(lua_State *L, binding *b, int index, values *out);
/* The table at index, as that or, if sql has names, as a MAP. Tells whether it holds a fragment,
 * which is UNFIT until it is spliced in. */
bool params_add(lua_State *L, binding *b, int index, pgev_pool *pool, const char *sql, values *out);
/* The same, for SQL whose names are known. */
void params_add_named(lua_State *L, binding *b, int index, const char *const *names, size_t count,
                      values *out);
/* The length of the table at index if its keys are 1 to that, else -1. */
lua_Integer params_list_length(lua_State *L, int index);

#endif
