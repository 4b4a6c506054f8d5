#include "lua/errors.h"

#include <string.h>

const pgev_error no_memory = {.code = PGEV_E_QUERY_FAILED, .message = "out of memory"};

static void set_text(lua_State *L, const char *key, const char *text) {
    if (text) {
        lua_pushstring(L, text);
        lua_setfield(L, -2, key);
    }
}

static void set_number(lua_State *L, const char *key, lua_Integer number) {
    if (number) {
        lua_pushinteger(L, number);
        lua_setfield(L, -2, key);
    }
}

/* The module's own source ends in "pgev", without the ".lua". */
static bool is_own(const char *source, const char *own) {
    size_t size = own ? strlen(own) : 0;
    return size && strncmp(source, own, size) == 0 &&
           (source[size] == '/' || strcmp(source + size, ".lua") == 0);
}

bool find_caller(lua_State *L, const binding *b, lua_Debug *frame) {
    push_kept(L, b, KEPT_OWN_SOURCE);
    const char *own = lua_tostring(L, -1);
    lua_pop(L, 1);
    for (int level = 1; lua_getstack(L, level, frame) && lua_getinfo(L, "Sl", frame); level++)
        if (frame->currentline > 0 && !is_own(frame->source, own))
            return true;
    return false;
}

static void push_callers_line(lua_State *L, const binding *b) {
    lua_Debug frame;
    if (find_caller(L, b, &frame))
        lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
    else
        lua_pushliteral(L, "");
}

/* A message that passed through the engine may end with the traceback of a function that raised. */
static void set_message(lua_State *L, const char *message) {
    const char *traceback = strstr(message, "\nstack traceback:");
    lua_pushlstring(L, message, traceback ? (size_t)(traceback - message) : strlen(message));
    lua_setfield(L, -2, "message");
    set_text(L, "traceback", traceback ? traceback + 1 : NULL);
}

void push_error(lua_State *L, const binding *b, const pgev_error *error) {
    luaL_checkstack(L, 4, NULL);
    lua_createtable(L, 0, 8);
    set_text(L, "code", pgev_code_name(error->code));
    set_message(L, error->message);
    lua_pushboolean(L, pgev_code_retryable(error->code));
    lua_setfield(L, -2, "retryable");
    lua_pushboolean(L, error->maybe_applied);
    lua_setfield(L, -2, "maybe_applied");
    set_number(L, "index", (lua_Integer)error->index);
    set_number(L, "position", error->position);
    set_text(L, "sqlstate", error->sqlstate);
    set_text(L, "detail", error->detail);
    set_text(L, "hint", error->hint);
    set_text(L, "context", error->context);
    set_text(L, "schema", error->schema);
    set_text(L, "table", error->table);
    set_text(L, "column", error->column);
    set_text(L, "constraint", error->constraint);
    set_text(L, "sql", error->sql);
    if (error->cause) {
        push_error(L, b, error->cause);
        lua_setfield(L, -2, "cause");
    }
    push_kept(L, b, KEPT_ERROR);
    lua_setmetatable(L, -2);
}

int push_failure(lua_State *L, const binding *b, const pgev_error *error) {
    if (error->code == PGEV_E_MISUSE)
        raise_misuse(L, b, "%s", error->message);
    lua_pushboolean(L, false);
    push_error(L, b, error);
    /* Lua adds no place to what assert raises, unless that is a string. */
    push_callers_line(L, b);
    size_t size;
    const char *place = lua_tolstring(L, -1, &size);
    if (size > strlen(": ")) {
        lua_pushlstring(L, place, size - strlen(": "));
        lua_setfield(L, -3, "where");
    }
    lua_pop(L, 1);
    return 2;
}

void raise_misuse(lua_State *L, const binding *b, const char *format, ...) {
    luaL_checkstack(L, 4, NULL);
    push_callers_line(L, b);
    va_list args;
    va_start(args, format);
    lua_pushvfstring(L, format, args);
    va_end(args);
    lua_concat(L, 2);
    lua_pushvalue(L, -1);
    lua_rawseti(L, LUA_REGISTRYINDEX, b->refs[KEPT_LAST_MISUSE]);
    lua_error(L);
    __builtin_unreachable();
}

const char *check_string(lua_State *L, int index, const char *what, size_t *size) {
    if (lua_type(L, index) != LUA_TSTRING)
        raise_misuse(L, binding_of(L), "%s must be a string, not %s", what,
                     luaL_typename(L, index));
    return lua_tolstring(L, index, size);
}

static int misuse(lua_State *L) {
    raise_misuse(L, binding_of(L), "%s", luaL_checkstring(L, 1));
}

static int is_misuse(lua_State *L) {
    push_kept(L, binding_of(L), KEPT_LAST_MISUSE);
    lua_pushboolean(L, lua_isstring(L, 1) && lua_rawequal(L, 1, -1));
    return 1;
}

/* traceback(thread?, level?): for states that have no debug library. Level 1 is the caller. */
static int traceback(lua_State *L) {
    lua_State *thread = lua_isthread(L, 1) ? lua_tothread(L, 1) : L;
    luaL_traceback(L, thread, NULL, (int)luaL_optinteger(L, 2, thread == L));
    return 1;
}

/* The log of last resort, for states that have no io library. */
static int write_stderr(lua_State *L) {
    (void)fputs(luaL_checkstring(L, 1), stderr);
    return 0;
}

static int return_all(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    return lua_gettop(L);
}

static int call_through(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return return_all(L, LUA_OK, 0);
}

/* entry(fn): fn as a C function. A tail call to one keeps the caller's frame, and so its line. */
static int entry(lua_State *L) {
    lua_settop(L, 1);
    if (lua_isfunction(L, 1) && !lua_iscfunction(L, 1))
        lua_pushcclosure(L, call_through, 1);
    return 1;
}

static int set_own_source(lua_State *L) {
    lua_settop(L, 1);
    set_kept(L, binding_of(L), KEPT_OWN_SOURCE);
    return 0;
}

void errors_open(lua_State *L, binding *b) {
    static const luaL_Reg functions[] = {{"misuse", misuse},
                                         {"is_misuse", is_misuse},
                                         {"traceback", traceback},
                                         {"write_stderr", write_stderr},
                                         {"entry", entry},
                                         {"set_own_source", set_own_source},
                                         {0}};
    binding_add(L, functions);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    set_kept(L, b, KEPT_ERROR);
    lua_setfield(L, -2, "Error");
    lua_newtable(L);
    for (pgev_code code = 0; code < PGEV_E_MISUSE; code++) {
        lua_pushboolean(L, pgev_code_retryable(code));
        lua_setfield(L, -2, pgev_code_name(code));
    }
    lua_setfield(L, -2, "retryable");
}
