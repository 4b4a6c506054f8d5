/* Turns rows into columns, for db:insert, which sends each column as one array. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lua/fragments.h"
#include "lua/params.h"

#define COLUMNS_TYPE "pgev.columns"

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
    FIRST_NAME
};

typedef struct column {
    values items;     /* a LIST that holds the LIST of its values */
    const void *name; /* the address of that string */
    size_t follower;  /* the column whose key came next, in the row before */
    bool has_lists;
} column;

/* Some rows' values, by column. */
typedef struct chunk {
    size_t rows, values, bytes, count;
    bool has_fragments, no_memory;
    char *strings;
    column columns[];
} chunk;

static int free_chunk(lua_State *L) {
    chunk *c = lua_touserdata(L, 1);
    for (; c->count; c->count--)
        free(c->columns[c->count - 1].items.items);
    free(c->strings);
    c->strings = NULL;
    return 0;
}

/* Pops the value. */
static void add_value(lua_State *L, binding *b, chunk *c, column *to) {
    values *items = &to->items;
    size_t start = items->count;
    c->has_fragments |= params_add_top(L, b, items);
    lua_pop(L, 1);
    if ((c->no_memory |= items->no_memory))
        return;
    to->has_lists |=
        items->items[start].kind == PGEV_LIST || items->items[start].kind == PGEV_EMPTY;
    c->values += items->count - start;
    for (; start < items->count; start++)
        c->bytes += value_has_bytes(&items->items[start]) ? items->items[start].size : 0;
}

/* The column of the key under the top, or c->count. Rows that were made alike have their keys in
 * the same order, so the guess is mostly right. */
static size_t find_column(lua_State *L, const chunk *c, size_t guess) {
    if (guess < c->count && lua_topointer(L, -2) == c->columns[guess].name)
        return guess;
    size_t found = 0;
    while (found < c->count && !lua_rawequal(L, -2, FIRST_NAME + (int)found))
        found++;
    return found;
}

/* Tells whether the row on top has exactly the columns' keys. */
static bool add_exact_row(lua_State *L, binding *b, chunk *c, size_t *first) {
    size_t present = 0, *guess = first;
    for (lua_pushnil(L); lua_next(L, -2); present++) {
        if ((*guess = find_column(L, c, *guess)) == c->count) {
            lua_pop(L, 2);
            return false;
        }
        column *to = &c->columns[*guess];
        add_value(L, b, c, to);
        guess = &to->follower;
    }
    return present == c->count;
}

/* Adds the row on top. Gives what is wrong with it, or NULL. */
static const char *add_row(lua_State *L, binding *b, chunk *c, size_t *first) {
    if (!lua_istable(L, -1) || lua_rawlen(L, -1))
        return "must be a table keyed by column";
    if (params_is_proxy(L, b, -1))
        return "keeps its values behind a metatable (copy it into a plain table)";
    if (lua_toboolean(L, EXACT))
        return add_exact_row(L, b, c, first)
                   ? NULL
                   : "has other keys than row 1: give each key a value (pg.null is NULL), or list "
                     "the columns in the option `columns`";
    for (size_t i = 0; i < c->count; i++) {
        lua_pushvalue(L, FIRST_NAME + (int)i);
        lua_rawget(L, -2);
        add_value(L, b, c, &c->columns[i]);
    }
    return NULL;
}

static bool is_full(const chunk *c) {
    return c->values >= (c->has_fragments ? FULL_WITH_FRAGMENTS : FULL_VALUES) ||
           c->rows >= FULL_VALUES || c->bytes >= FULL_BYTES || c->no_memory;
}

/* Also pushes the columns' names. */
static chunk *push_chunk(lua_State *L) {
    size_t count = lua_rawlen(L, NAMES), size = sizeof(chunk) + count * sizeof(column);
    chunk *c = memset(lua_newuserdatauv(L, size, 0), 0, size);
    luaL_setmetatable(L, COLUMNS_TYPE);
    luaL_checkstack(L, (int)count + LUA_MINSTACK, NULL);
    size_t rows = lua_rawlen(L, ROWS) + 1 - (size_t)lua_tointeger(L, FIRST);
    while (c->count < count) {
        column *each = &c->columns[c->count++];
        lua_rawgeti(L, NAMES, (lua_Integer)c->count);
        each->name = lua_topointer(L, -1);
        values_reserve(&each->items,
                       2 + (rows < FULL_VALUES / count ? rows : FULL_VALUES / count + 1));
        values_add(&each->items, pgev_list(1));
        values_add(&each->items, pgev_list(0));
        c->no_memory |= each->items.no_memory;
    }
    return c;
}

/* After this the values no longer point into Lua. False when memory ran out. */
static bool seal(chunk *c) {
    char *end = c->strings = c->no_memory ? NULL : malloc(c->bytes + 1);
    for (column *each = c->columns; end && each < c->columns + c->count; each++) {
        each->items.items[1].size = (uint32_t)c->rows;
        end = values_copy(&each->items, each->items.items, end);
    }
    return end;
}

/* take_rows(rows, first, names, exact): copies as many rows as make a chunk. Gives that, their
 * count and whether they hold a fragment; or nil, the number of a row and what is wrong with it.
 * With exact, a row must have those keys and no others. */
static int take_rows(lua_State *L) {
    binding *b = binding_of(L);
    lua_settop(L, EXACT);
    chunk *c = push_chunk(L);
    lua_Integer next = lua_tointeger(L, FIRST), last = (lua_Integer)lua_rawlen(L, ROWS);
    for (size_t first = 0; next <= last && !is_full(c); next++, c->rows++) {
        lua_rawgeti(L, ROWS, next);
        const char *fault = add_row(L, b, c, &first);
        lua_pop(L, 1);
        if (fault) {
            lua_pushnil(L);
            lua_pushinteger(L, next);
            lua_pushstring(L, fault);
            return 3;
        }
    }
    if (!seal(c))
        return luaL_error(L, "not enough memory");
    lua_pushvalue(L, CHUNK);
    lua_pushinteger(L, (lua_Integer)c->rows);
    lua_pushboolean(L, c->has_fragments);
    return 3;
}

static const column *check_column(lua_State *L) {
    const chunk *c = luaL_checkudata(L, 1, COLUMNS_TYPE);
    size_t index = (size_t)luaL_checkinteger(L, 2) - 1;
    luaL_argcheck(L, index < c->count, 2, "no such column");
    return &c->columns[index];
}

/* chunk:has_lists(i) */
static int has_lists(lua_State *L) {
    lua_pushboolean(L, check_column(L)->has_lists);
    return 1;
}

/* chunk:bind(i, sql, spread): a fragment whose parameter is the column or, with spread, whose
 * parameters are its values. It lasts until the chunk is closed. */
static int bind(lua_State *L) {
    fragment_push_borrowing(L, 3, check_column(L)->items.items + lua_toboolean(L, 4));
    return 1;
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

void columns_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"take_rows", take_rows}, {"copy_list", copy_list}, {"is_proxy", is_proxy}, {0}};
    static const luaL_Reg methods[] = {{"__gc", free_chunk},
                                       {"__close", free_chunk},
                                       {"has_lists", has_lists},
                                       {"bind", bind},
                                       {0}};
    binding_add(L, functions);
    lua_pushinteger(L, FULL_VALUES);
    lua_setfield(L, -2, "CHUNK_VALUES");
    luaL_newmetatable(L, COLUMNS_TYPE);
    binding_add(L, methods);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}
