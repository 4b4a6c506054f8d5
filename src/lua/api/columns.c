/* Turns rows into columns, for db:insert, which sends each column as one array. */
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

/* Some rows' values, by column. */
typedef struct chunk {
    size_t rows, count;
    bool has_fragments;
    pgev_value
        *values; /* one block: for each column a LIST that holds its LIST, then the strings */
    struct column {
        size_t start, values;
        bool has_lists;
    } columns[];
} chunk;

static int free_chunk(lua_State *L) {
    chunk *c = lua_touserdata(L, 1);
    free(c->values);
    c->values = NULL;
    return 0;
}

static size_t count_keys(lua_State *L) {
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        count++;
    return count;
}

/* Adds the row on top, and its strings' size to *bytes. Gives what is wrong with it, or NULL. */
static const char *add_row(lua_State *L, binding *b, chunk *c, size_t *bytes) {
    if (!lua_istable(L, -1) || lua_rawlen(L, -1))
        return "must be a table keyed by column";
    if (params_is_proxy(L, b, -1))
        return "keeps its values behind a metatable (copy it into a plain table)";
    values *all = &b->params;
    size_t present = 0;
    for (size_t i = 0; i < c->count; i++) {
        size_t start = all->count;
        lua_pushvalue(L, FIRST_NAME + (int)i);
        present += lua_rawget(L, -2) != LUA_TNIL;
        c->has_fragments |= params_add_value(L, b, -1, all);
        lua_pop(L, 1);
        if (all->no_memory)
            return NULL;
        pgev_kind kind = all->items[start].kind;
        c->columns[i].has_lists |= kind == PGEV_LIST || kind == PGEV_EMPTY;
        c->columns[i].values += all->count - start;
        for (; start < all->count; start++)
            *bytes += all->items[start].kind == PGEV_STRING ? all->items[start].size : 0;
    }
    if (lua_toboolean(L, EXACT) && (present != c->count || count_keys(L) != present))
        return "has other keys than row 1: give each key a value (pg.null is NULL), or list the "
               "columns in the option `columns`";
    return NULL;
}

static bool is_full(const chunk *c, const values *all, size_t bytes) {
    return all->count >= (c->has_fragments ? FULL_WITH_FRAGMENTS : FULL_VALUES) ||
           c->rows >= FULL_VALUES || bytes >= FULL_BYTES || all->no_memory;
}

static bool transpose(chunk *c, const values *by_row) {
    size_t heads = 2 * c->count;
    if (!(c->values = malloc(values_size(by_row) + (heads + 1) * sizeof(pgev_value))))
        return false;
    for (size_t i = 0, start = 0; i < c->count; i++) {
        c->columns[i].start = start;
        c->values[start] = pgev_list(1);
        c->values[start + 1] = pgev_list((uint32_t)c->rows);
        start += c->columns[i].values + 2;
        c->columns[i].values = 2;
    }
    char *bytes = (char *)(c->values + heads + by_row->count);
    pgev_value *from = by_row->items;
    for (size_t row = 0; row < c->rows; row++) {
        for (struct column *to = c->columns; to < c->columns + c->count; to++) {
            size_t size = from->kind < PGEV_LIST ? 1 : (size_t)(pgev_value_next(from) - from);
            bytes = values_copy(&(values){.items = from, .count = size},
                                c->values + to->start + to->values, bytes);
            to->values += size;
            from += size;
        }
    }
    return true;
}

/* take_rows(rows, first, names, exact): copies as many rows as make a chunk. Gives that, their
 * count and whether they hold a fragment; or nil, the number of a row and what is wrong with it.
 * With exact, a row must have those keys and no others. */
static int take_rows(lua_State *L) {
    binding *b = binding_of(L);
    size_t count = lua_rawlen(L, NAMES), bytes = 0, size = count * sizeof(struct column);
    lua_Integer next = lua_tointeger(L, FIRST), last = (lua_Integer)lua_rawlen(L, ROWS);
    lua_settop(L, EXACT);
    chunk *c = memset(lua_newuserdatauv(L, sizeof *c + size, 0), 0, sizeof *c + size);
    luaL_setmetatable(L, COLUMNS_TYPE);
    luaL_checkstack(L, (int)count + LUA_MINSTACK, NULL);
    for (; c->count < count; c->count++)
        lua_rawgeti(L, NAMES, (lua_Integer)c->count + 1);
    const values *all = params_begin(b);
    const char *fault = NULL;
    for (; next <= last && !fault && !is_full(c, all, bytes); next++, c->rows++) {
        lua_rawgeti(L, ROWS, next);
        fault = add_row(L, b, c, &bytes);
        lua_pop(L, 1);
    }
    bool no_memory = !fault && (all->no_memory || !transpose(c, all));
    params_end(b);
    if (no_memory)
        return luaL_error(L, "not enough memory");
    if (fault) {
        lua_pushnil(L);
        lua_pushinteger(L, next - 1);
        lua_pushstring(L, fault);
        return 3;
    }
    lua_pushvalue(L, CHUNK);
    lua_pushinteger(L, (lua_Integer)c->rows);
    lua_pushboolean(L, c->has_fragments);
    return 3;
}

static const struct column *check_column(lua_State *L, const chunk **c) {
    *c = luaL_checkudata(L, 1, COLUMNS_TYPE);
    size_t index = (size_t)luaL_checkinteger(L, 2) - 1;
    luaL_argcheck(L, (*c)->values && index < (*c)->count, 2, "no such column");
    return &(*c)->columns[index];
}

/* chunk:has_lists(i) */
static int has_lists(lua_State *L) {
    const chunk *c;
    lua_pushboolean(L, check_column(L, &c)->has_lists);
    return 1;
}

/* chunk:bind(i, sql, spread): a fragment whose parameter is the column or, with spread, whose
 * parameters are its values. It lasts until the chunk is closed. */
static int bind(lua_State *L) {
    const chunk *c;
    const struct column *column = check_column(L, &c);
    fragment_push_borrowing(L, 3, c->values + column->start + lua_toboolean(L, 4));
    return 1;
}

/* list_length(value): nil unless it is a table whose keys are 1 to n. */
static int list_length(lua_State *L) {
    lua_Integer length = lua_istable(L, 1) ? params_list_length(L, 1) : -1;
    lua_pushinteger(L, length);
    return length >= 0;
}

/* is_proxy(value): whether it is a table that keeps its contents behind its metatable. */
static int is_proxy(lua_State *L) {
    lua_pushboolean(L, lua_istable(L, 1) && params_is_proxy(L, binding_of(L), 1));
    return 1;
}

void columns_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"take_rows", take_rows}, {"list_length", list_length}, {"is_proxy", is_proxy}, {0}};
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
