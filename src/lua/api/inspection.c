/* Looking at statements without running them. */
#include <stdlib.h>

#include "lua/errors.h"
#include "lua/statements.h"

#define BLOCK_TYPE "pgev.block"

/* Stack slots. */
enum {
    SQL = 2,
    OPTIONS
};

static void set_text(lua_State *L, const char *key, const char *text) {
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

static void set_integer(lua_State *L, const char *key, int64_t value) {
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

static void push_list(lua_State *L, const binding *b, size_t count) {
    lua_createtable(L, (int)count, 0);
    push_kept(L, b, KEPT_ARRAY);
    lua_setmetatable(L, -2);
}

/* ---- One statement ---- */

static int inquire(lua_State *L, pgev_call *(*how)(pgev_pool *, const char *, const pgev_options *),
                   wait_finish *finish) {
    wait *w = statement_begin(L, OPTIONS);
    const char *sql = w ? statement_without_values(L, w, SQL) : NULL;
    return sql ? wait_for(L, w, how(w->handle->db->pool, sql, &w->options), finish) : 2;
}

static int finish_classify(lua_State *L, wait *w) {
    const char *reason, *class = pgev_call_class(w->call, &reason);
    if (!class)
        return push_failure(L, w->b, pgev_call_error(w->call));
    lua_pushboolean(L, true);
    lua_pushstring(L, class);
    lua_pushstring(L, reason);
    return 3;
}

static int classify(lua_State *L) {
    return inquire(L, pgev_classify, finish_classify);
}

static int finish_describe(lua_State *L, wait *w) {
    const pgev_description *shape = pgev_call_description(w->call);
    if (!shape)
        return push_failure(L, w->b, pgev_call_error(w->call));
    lua_pushboolean(L, true);
    lua_createtable(L, 0, 2);
    push_list(L, w->b, shape->parameters);
    for (size_t i = 0; i < shape->parameters; i++) {
        lua_pushstring(L, shape->parameter_types[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "params");
    push_list(L, w->b, shape->columns);
    for (size_t i = 0; i < shape->columns; i++) {
        lua_createtable(L, 0, 2);
        set_text(L, "name", shape->column_names[i]);
        set_text(L, "type", shape->column_types[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "columns");
    return 2;
}

static int describe(lua_State *L) {
    return inquire(L, pgev_describe, finish_describe);
}

/* ---- The cache ---- */

/* Not Lua's memory: a finalizer could make a call, and change the cache while it is being read. */
static void *allocate(void *owner, size_t size) {
    return *(void **)owner = malloc(size);
}

static int free_block(lua_State *L) {
    void **owner = lua_touserdata(L, 1);
    free(*owner);
    *owner = NULL;
    return 0;
}

static void push_report(lua_State *L, const pgev_statement_report *report) {
    lua_newtable(L);
    set_text(L, "sql", report->sql);
    set_text(L, "class", report->class_name);
    set_text(L, "reason", report->reason);
    set_text(L, "why_not_merged", report->why_not_merged);
    set_integer(L, "calls", report->calls);
    set_integer(L, "merged", report->merged);
    set_integer(L, "reruns", report->reruns);
    set_integer(L, "errors", report->errors);
    lua_pushnumber(L, report->total_ms);
    lua_setfield(L, -2, "total_ms");
}

static int statements(lua_State *L) {
    void **owner = lua_newuserdatauv(L, sizeof *owner, 0);
    *owner = NULL;
    luaL_setmetatable(L, BLOCK_TYPE);
    lua_toclose(L, -1);
    size_t count;
    const pgev_statement_report *reports =
        pgev_pool_statements(handle_check_pool(L), &count, allocate, (void *)owner);
    if (!reports)
        return luaL_error(L, "not enough memory");
    push_list(L, binding_of(L), count);
    for (size_t i = 0; i < count; i++) {
        push_report(L, &reports[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

void inspection_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"classify", classify}, {"describe", describe}, {"statements", statements}, {0}};
    static const luaL_Reg methods[] = {{"__gc", free_block}, {"__close", free_block}, {0}};
    binding_add(L, functions);
    luaL_newmetatable(L, BLOCK_TYPE);
    luaL_setfuncs(L, methods, 0);
    lua_pop(L, 1);
}
