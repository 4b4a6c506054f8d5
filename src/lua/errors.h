/* The one error rule: failures are returned, and misuse is raised. */
#ifndef PGEV_LUA_ERRORS_H
#define PGEV_LUA_ERRORS_H

#include "lua/binding.h"

extern const pgev_error no_memory;

/* Finds the first frame outside pgev's own Lua files, with its source and line. */
bool find_caller(lua_State *L, const binding *b, lua_Debug *frame);
void push_error(lua_State *L, const binding *b, const pgev_error *error);
/* Pushes `false, err` and returns 2, or raises a misuse. */
int push_failure(lua_State *L, const binding *b, const pgev_error *error);
/* Raises at the first line outside pgev's own Lua files. The format is lua_pushfstring's. */
__attribute__((noreturn)) void raise_misuse(lua_State *L, const binding *b, const char *format,
                                            ...);
/* The argument, if it is a string; else raises. *size tells whether it holds a NUL. */
const char *check_string(lua_State *L, int index, const char *what, size_t *size);

#endif
