/* pg.null, the marks on tables, and JSON. */
#include "lua/errors.h"
#include "lua/params.h"
#include "lua/rows.h"

static int json_encode(lua_State *L) {
    binding *b = binding_of(L);
    lua_settop(L, 1);
    wait *owner = wait_push(L, b);
    pgev_scratch *scratch = wait_scratch(L, owner);
    values *all = params_begin(b);
    params_add_value(L, b, 1, all);
    if (all->no_memory)
        return push_failure(L, b, &no_memory);
    const char *text;
    size_t size;
    owner->error = pgev_json_encode(all->items, scratch, &text, &size);
    params_end(b);
    if (owner->error)
        return push_failure(L, b, owner->error);
    lua_pushlstring(L, text, size);
    return 1;
}

static int json_decode(lua_State *L) {
    binding *b = binding_of(L);
    size_t size;
    const char *text = check_string(L, 1, "JSON text", &size);
    wait *owner = wait_push(L, b);
    const pgev_value *value;
    if ((owner->error = pgev_json_decode(text, size, wait_scratch(L, owner), &value)))
        return push_failure(L, b, owner->error);
    push_value(L, b, value);
    return 1;
}

static int constant_name(lua_State *L) {
    lua_getiuservalue(L, 1, 1);
    return 1;
}

static void add_constant(lua_State *L, binding *b, kept which, const char *name) {
    lua_newuserdatauv(L, 0, 1);
    lua_pushfstring(L, "pg.%s", name);
    lua_setiuservalue(L, -2, 1);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, constant_name);
    lua_setfield(L, -2, "__tostring");
    lua_setmetatable(L, -2);
    lua_pushvalue(L, -1);
    set_kept(L, b, which);
    lua_setfield(L, -2, name);
}

static void add_mark(lua_State *L, binding *b, kept which, const char *name) {
    lua_newtable(L);
    lua_pushvalue(L, -1);
    set_kept(L, b, which);
    lua_setfield(L, -2, name);
}

static void keep_string(lua_State *L, binding *b, kept which, const char *text) {
    lua_pushstring(L, text);
    set_kept(L, b, which);
}

void values_open(lua_State *L, binding *b) {
    static const luaL_Reg functions[] = {
        {"json_encode", json_encode}, {"json_decode", json_decode}, {0}};
    binding_add(L, functions);
    rows_open(L);
    add_constant(L, b, KEPT_NULL, "null");
    add_constant(L, b, KEPT_PENDING, "PENDING");
    add_mark(L, b, KEPT_ARRAY, "Array");
    add_mark(L, b, KEPT_OBJECT, "Object");
    add_mark(L, b, KEPT_NUMBER, "Number");
    add_mark(L, b, KEPT_JSON, "Json");
    keep_string(L, b, KEPT_VALUE_KEY, "value");
    keep_string(L, b, KEPT_PAIRS_KEY, "__pairs");
    keep_string(L, b, KEPT_LEN_KEY, "__len");
    keep_string(L, b, KEPT_INDEX_KEY, "__index");
}
