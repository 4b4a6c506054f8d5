/* Copies the rows of db:insert, a chunk at a time, and binds runs of them to statements. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lua/fragments.h"
#include "lua/params.h"

#define CHUNK_TYPE "pgev.chunk"

/* A chunk ends at any of these, so that copying and encoding it does not hold the loop. */
enum {
    FULL_VALUES = 40 << 10,
    FULL_BYTES = 2 << 20,
    FULL_WITH_FRAGMENTS = 4 << 10 /* each may bind many values */
};

/* Stack slots of take_rows. */
enum {
    ROWS = 1,
    FIRST,
    NAMES,
    EXACT,
    CHUNK,
    FRAGMENTS,
    FIRST_NAME
};

/* Its user value is a table of the fragments among its cells, by the cell's number. */
typedef struct chunk {
    size_t rows, width, bytes;
    bool has_fragments;
    values cells; /* row after row */
    char *strings;
    size_t starts[]; /* in cells: of each row, and then of the end */
} chunk;

static int free_chunk(lua_State *L) {
    chunk *c = lua_touserdata(L, 1);
    free(c->cells.items);
    free(c->strings);
    *c = (chunk){0};
    return 0;
}

/* Pops the value. */
static void add_cell(lua_State *L, binding *b, chunk *c, size_t column) {
    size_t start = c->cells.count;
    if (params_add_top(L, b, &c->cells)) {
        c->has_fragments = true;
        lua_rawseti(L, FRAGMENTS, (lua_Integer)(c->rows * c->width + column) + 1);
    } else {
        lua_pop(L, 1);
    }
    for (const pgev_value *items = c->cells.items; start < c->cells.count; start++)
        c->bytes += value_has_bytes(&items[start]) ? items[start].size : 0;
}

static size_t count_keys(lua_State *L) {
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        count++;
    return count;
}

/* Adds the row on top. Gives what is wrong with it, or NULL. */
static const char *add_row(lua_State *L, binding *b, chunk *c) {
    if (!lua_istable(L, -1) || lua_rawlen(L, -1))
        return "must be a table keyed by column";
    if (params_is_proxy(L, b, -1))
        return "keeps its values behind a metatable (copy it into a plain table)";
    size_t present = 0;
    for (size_t i = 0; i < c->width; i++) {
        lua_pushvalue(L, FIRST_NAME + (int)i);
        present += lua_rawget(L, -2) != LUA_TNIL;
        add_cell(L, b, c, i);
    }
    if (lua_toboolean(L, EXACT) && (present != c->width || count_keys(L) != c->width))
        return "has other keys than row 1: give each key a value (pg.null is NULL), or list the "
               "columns in the option `columns`";
    return NULL;
}

static bool is_full(const chunk *c) {
    return c->cells.count >= (c->has_fragments ? FULL_WITH_FRAGMENTS : FULL_VALUES) ||
           c->bytes >= FULL_BYTES || c->cells.no_memory;
}

/* Also pushes the table of its fragments, and the columns' names. */
static chunk *push_chunk(lua_State *L, size_t width, size_t most_rows) {
    chunk *c = lua_newuserdatauv(L, sizeof *c + (most_rows + 1) * sizeof(size_t), 1);
    *c = (chunk){.width = width};
    c->starts[0] = 0;
    luaL_setmetatable(L, CHUNK_TYPE);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, CHUNK, 1);
    luaL_checkstack(L, (int)width + LUA_MINSTACK, NULL);
    for (size_t i = 1; i <= width; i++)
        lua_rawgeti(L, NAMES, (lua_Integer)i);
    values_reserve(&c->cells, most_rows * width + 1);
    return c;
}

/* take_rows(rows, first, names, exact): copies as many rows as make a chunk. Gives that, their
 * count and whether they hold a fragment; or nil, the number of a row and what is wrong with it.
 * With exact, a row must have those keys and no others. */
static int take_rows(lua_State *L) {
    binding *b = binding_of(L);
    lua_settop(L, EXACT);
    lua_Integer first = lua_tointeger(L, FIRST);
    size_t width = lua_rawlen(L, NAMES), left = lua_rawlen(L, ROWS) + 1 - (size_t)first;
    size_t most_rows = FULL_VALUES / (width ? width : 1);
    most_rows = left < most_rows ? left : most_rows;
    chunk *c = push_chunk(L, width, most_rows);
    while (c->rows < most_rows && !is_full(c)) {
        lua_rawgeti(L, ROWS, first + (lua_Integer)c->rows);
        const char *fault = add_row(L, b, c);
        lua_pop(L, 1);
        if (fault) {
            lua_pushnil(L);
            lua_pushinteger(L, first + (lua_Integer)c->rows);
            lua_pushstring(L, fault);
            return 3;
        }
        c->starts[++c->rows] = c->cells.count;
    }
    if (c->cells.no_memory || !(c->strings = malloc(c->bytes + 1)))
        return luaL_error(L, "not enough memory");
    values_copy(&c->cells, c->cells.items, c->strings); /* they no longer point into Lua */
    lua_pushvalue(L, CHUNK);
    lua_pushinteger(L, (lua_Integer)c->rows);
    lua_pushboolean(L, c->has_fragments);
    return 3;
}

/* Pushes a table of the fragments among count cells after those skipped, or nil for none. */
static void push_fragments(lua_State *L, const chunk *c, size_t skipped, size_t count) {
    lua_pushnil(L);
    int found = lua_gettop(L);
    lua_getiuservalue(L, 1, 1);
    for (size_t i = 1; c->has_fragments && i <= count; i++, lua_settop(L, found + 1)) {
        if (lua_rawgeti(L, -1, (lua_Integer)skipped + (lua_Integer)i) == LUA_TNIL)
            continue;
        if (lua_isnil(L, found)) {
            lua_newtable(L);
            lua_replace(L, found);
        }
        lua_rawseti(L, found, (lua_Integer)i);
    }
    lua_settop(L, found);
}

/* chunk:bind(sql, skipped, count): a fragment whose parameters are the cells of count rows, and
 * whether any of those is a fragment. It lasts until the chunk is closed. */
static int bind(lua_State *L) {
    const chunk *c = luaL_checkudata(L, 1, CHUNK_TYPE);
    size_t skipped = (size_t)luaL_checkinteger(L, 3), count = (size_t)luaL_checkinteger(L, 4);
    luaL_argcheck(L, skipped < c->rows && count <= c->rows - skipped, 3, "no such rows");
    lua_settop(L, 2);
    push_fragments(L, c, skipped * c->width, count * c->width);
    size_t start = c->starts[skipped], size = c->starts[skipped + count] - start;
    pgev_value *run = lua_newuserdatauv(L, (size + 1) * sizeof *run, 0);
    run[0] = pgev_list((uint32_t)(count * c->width));
    memcpy(run + 1, c->cells.items + start, size * sizeof *run);
    fragment_push_borrowing(L, 2, 3, 4);
    lua_pushboolean(L, !lua_isnil(L, 3));
    return 2;
}

/* copy_list(value): a shallow copy; or nothing, unless it is a table whose keys are 1 to n. */
static int copy_list(lua_State *L) {
    if (!lua_istable(L, 1) || params_is_proxy(L, binding_of(L), 1))
        return 0;
    lua_Integer length = params_list_length(L, 1);
    if (length < 0 || length > INT_MAX)
        return 0;
    lua_createtable(L, (int)length, 0);
    for (lua_Integer i = 1; i <= length; i++) {
        lua_rawgeti(L, 1, i);
        lua_rawseti(L, -2, i);
    }
    return 1;
}

/* is_proxy(value): whether it is a table that keeps its contents behind its metatable. */
static int is_proxy(lua_State *L) {
    lua_pushboolean(L, lua_istable(L, 1) && params_is_proxy(L, binding_of(L), 1));
    return 1;
}

void chunks_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"take_rows", take_rows}, {"copy_list", copy_list}, {"is_proxy", is_proxy}, {0}};
    static const luaL_Reg methods[] = {
        {"__gc", free_chunk}, {"__close", free_chunk}, {"bind", bind}, {0}};
    binding_add(L, functions);
    lua_pushinteger(L, FULL_VALUES);
    lua_setfield(L, -2, "CHUNK_VALUES");
    luaL_newmetatable(L, CHUNK_TYPE);
    binding_add(L, methods);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}
