#include "lua/rows.h"

#include <string.h>

#include "lua/errors.h"
#include "lua/hooks.h"

/* Starts the name of a column that pgev selects for itself, which no decode function may see. */
#define OWN_COLUMN "pgev."

enum {
    STACK_PER_LEVEL = 8,
    BYTES_PER_WORK = 32
};

/* ---- Classes. The copy of a table that an encode function gets has the table's metatable. ---- */

/* The key of a weak table, from each metatable to its number and back. 0 holds the last number. */
static const char classes;

void rows_open(lua_State *L) {
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "kv");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &classes);
}

lua_Integer class_number(lua_State *L) {
    int all = lua_gettop(L) + 1, class = all + 1;
    lua_rawgetp(L, LUA_REGISTRYINDEX, &classes);
    lua_getmetatable(L, all - 1);
    lua_pushvalue(L, class);
    lua_Integer number = lua_rawget(L, all) == LUA_TNIL ? 0 : lua_tointeger(L, -1);
    if (!number) {
        lua_rawgeti(L, all, 0);
        number = lua_tointeger(L, -1) + 1;
        lua_pushinteger(L, number);
        lua_rawseti(L, all, 0);
        lua_pushvalue(L, class);
        lua_rawseti(L, all, number);
        lua_settop(L, class);
        lua_pushinteger(L, number);
        lua_rawset(L, all);
    }
    lua_settop(L, all - 1);
    return number;
}

static void restore_class(lua_State *L, lua_Integer number) {
    int table = lua_gettop(L);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &classes);
    if (lua_rawgeti(L, -1, number) == LUA_TTABLE) {
        /* Lua finalizes a table only if there is a __gc as the metatable is set. */
        int class = lua_gettop(L);
        lua_pushliteral(L, "__gc");
        lua_pushvalue(L, -1);
        bool finalizes = lua_rawget(L, class) != LUA_TNIL;
        if (finalizes) {
            lua_pushvalue(L, -2);
            lua_pushnil(L);
            lua_rawset(L, class);
        }
        lua_pushvalue(L, class);
        lua_setmetatable(L, table);
        if (finalizes)
            lua_rawset(L, class);
    }
    lua_settop(L, table);
}

/* ---- Values ---- */

typedef struct builder {
    lua_State *L;
    const binding *b;
    /* Stack slots, where the pool has decode functions: their table, and the name of the column. */
    int decoders, column;
    bool failed; /* then the message has taken the table's slot */
} builder;

static void mark(lua_State *L, const binding *b, kept kind) {
    push_kept(L, b, kind);
    lua_setmetatable(L, -2);
}

static const pgev_value *push_compound(builder *to, const pgev_value *value);

static inline const pgev_value *push_any(lua_State *L, builder *to, const pgev_value *value) {
    if (value->kind == PGEV_INT)
        lua_pushinteger(L, value->as.integer);
    else if (value->kind == PGEV_STRING)
        lua_pushlstring(L, value->as.bytes, value->size);
    else if (value->kind == PGEV_FLOAT)
        lua_pushnumber(L, value->as.real);
    else if (value->kind == PGEV_BOOL)
        lua_pushboolean(L, value->as.boolean);
    else if (value->kind == PGEV_NULL)
        push_kept(L, to->b, KEPT_NULL);
    else
        return push_compound(to, value);
    return value + 1;
}

/* It is marked even when full, so that it is still an array once it has been emptied. */
static const pgev_value *push_list(lua_State *L, builder *to, const pgev_value *value) {
    uint32_t size = value++->size;
    lua_createtable(L, (int)size, 0);
    for (uint32_t i = 1; i <= size; i++) {
        value = push_any(L, to, value);
        if (to->decoders && lua_isnil(L, -1)) {
            lua_pop(L, 1);
            push_kept(L, to->b, KEPT_NULL);
        }
        lua_rawseti(L, -2, i);
    }
    mark(L, to->b, KEPT_ARRAY);
    return value;
}

static const pgev_value *push_map(lua_State *L, builder *to, const pgev_value *value) {
    uint32_t size = value++->size;
    bool integer_keys = false;
    lua_createtable(L, 0, (int)size);
    for (uint32_t i = 0; i < size; i++) {
        integer_keys |= value->kind == PGEV_INT;
        value = push_any(L, to, push_any(L, to, value));
        lua_rawset(L, -3);
    }
    if (integer_keys)
        mark(L, to->b, KEPT_OBJECT);
    return value;
}

/* Pushes what the key's function, if it has one, makes of the text. The Lua half's wrapper gives
 * `true, value` or `false, message`. */
static void push_decoded(lua_State *L, builder *to, const char *key, const pgev_value *text) {
    lua_pushlstring(L, text->as.bytes, text->size);
    if (to->failed || strncmp(lua_tostring(L, to->column), OWN_COLUMN, strlen(OWN_COLUMN)) == 0)
        return;
    if (lua_getfield(L, to->decoders, key) == LUA_TNIL) {
        lua_pop(L, 1);
        return;
    }
    lua_insert(L, -2);
    lua_pushvalue(L, to->column);
    lua_call(L, 2, 2);
    to->failed = !lua_toboolean(L, -2);
    if (to->failed)
        lua_copy(L, -1, to->decoders);
    lua_remove(L, -2);
}

/* What pg.number and pg.json make. The value is on top. */
static void wrap(lua_State *L, const binding *b, kept kind) {
    lua_createtable(L, 0, 1);
    lua_insert(L, -2);
    lua_setfield(L, -2, "value");
    mark(L, b, kind);
}

static const pgev_value *push_compound(builder *to, const pgev_value *value) {
    lua_State *L = to->L;
    luaL_checkstack(L, STACK_PER_LEVEL, NULL);
    const pgev_value *next = value + 1;
    if (value->kind == PGEV_TAGGED && to->decoders) {
        push_decoded(L, to, value->as.bytes, next++);
    } else if (value->kind == PGEV_TAGGED) {
        next = push_any(L, to, next);
    } else if (value->kind == PGEV_NUMBER) {
        lua_pushlstring(L, value->as.bytes, value->size);
        wrap(L, to->b, KEPT_NUMBER);
    } else if (value->kind == PGEV_JSON) {
        next = push_any(L, to, next);
        wrap(L, to->b, KEPT_JSON);
    } else {
        next = value->kind == PGEV_LIST ? push_list(L, to, value) : push_map(L, to, value);
        if (value->as.integer)
            restore_class(L, value->as.integer);
    }
    return next;
}

const pgev_value *push_value(lua_State *L, const binding *b, const pgev_value *value) {
    return push_any(L, &(builder){.L = L, .b = b}, value);
}

/* ---- Columns ---- */

/* A result, with its columns' names on the stack from `names`. */
typedef struct layout {
    const pgev_result *result;
    int count, names;
    pgev_scratch *scratch;
    builder builder;
} layout;

static rows_status fail(lua_State *L, wait *w, const pgev_error *error) {
    pgev_error placed = *error;
    placed.maybe_applied = w->handle->depth == 0;
    handle_fail(w->handle, &placed);
    push_error(L, w->b, &placed);
    return ROWS_FAILED;
}

/* The message is on top. */
static rows_status fail_decoding(lua_State *L, wait *w) {
    return fail(L, w, &(pgev_error){.code = PGEV_E_DECODE_FAILED, .message = lua_tostring(L, -1)});
}

static bool top_repeats(lua_State *L, int first) {
    for (int earlier = lua_gettop(L) - 1; earlier >= first; earlier--)
        if (lua_rawequal(L, -1, earlier))
            return true;
    return false;
}

/* Pushes the names. If they must differ, gives the first that does not. */
static const char *push_names(lua_State *L, const layout *columns, bool must_differ) {
    uint64_t seen = 0; /* a bit for each hash: few names then need comparing */
    for (size_t i = 0; i < (size_t)columns->count; i++) {
        const char *name = pgev_result_name(columns->result, i);
        size_t size = strlen(name);
        uint64_t bit = (uint64_t)1
                       << (size * 11 + (size_t)name[0] * 5 + (size_t)name[size / 2]) % 64;
        lua_pushlstring(L, name, size);
        if (must_differ && seen & bit && top_repeats(L, columns->names))
            return name;
        seen |= bit;
    }
    return NULL;
}

static rows_status lay_out(lua_State *L, wait *w, const pgev_result *result, layout *columns) {
    int count = (int)pgev_result_columns(result);
    *columns = (layout){result, count, lua_gettop(L) + 1, wait_scratch(L, w), {.L = L, .b = w->b}};
    luaL_checkstack(L, count + 2 * STACK_PER_LEVEL, NULL);
    const char *repeated = push_names(L, columns, !w->positional && w->row == 0);
    if (repeated) {
        lua_pushfstring(L,
                        "two columns are named \"%s\": give them aliases, or use positional = true",
                        repeated);
        return fail_decoding(L, w);
    }
    pgev_scratch_tag(columns->scratch, w->handle->db->decodes);
    if (w->handle->db->decodes) {
        hooks_push(L, "decode");
        columns->builder.decoders = lua_gettop(L);
    }
    return ROWS_DONE;
}

/* ---- Rows ---- */

static rows_status push_row(lua_State *L, wait *w, layout *columns, size_t *work) {
    const pgev_value *value;
    if ((w->error = pgev_result_row(columns->result, w->row++, columns->scratch, &value)))
        return fail(L, w, w->error);
    const pgev_value *first = value;
    const bool positional = w->positional;
    const int count = columns->count, names = columns->names;
    builder *to = &columns->builder;
    size_t bytes = 0;
    lua_createtable(L, positional ? count : 0, positional ? 0 : count);
    for (int i = 0; i < count; i++) {
        to->column = names + i;
        bytes += value->size;
        if (positional) {
            value = push_any(L, to, value);
            lua_rawseti(L, -2, i + 1);
        } else if (value->kind != PGEV_NULL || value->size) {
            lua_pushvalue(L, names + i);
            value = push_any(L, to, value);
            lua_rawset(L, -3);
        } else {
            value++;
        }
    }
    *work += (size_t)(value - first) + 1 + bytes / BYTES_PER_WORK;
    if (!to->failed)
        return ROWS_DONE;
    lua_pushvalue(L, to->decoders);
    return fail_decoding(L, w);
}

rows_status rows_fill(lua_State *L, wait *w, const pgev_result *result) {
    int rows = lua_gettop(L);
    size_t count = pgev_result_rows(result);
    layout columns;
    rows_status status = lay_out(L, w, result, &columns);
    while (status == ROWS_DONE && w->row < count) {
        size_t work = 0;
        if ((status = push_row(L, w, &columns, &work)) == ROWS_FAILED)
            break;
        lua_rawseti(L, rows, (lua_Integer)w->row);
        if (wait_pause_is_due(w, work))
            status = ROWS_PAUSED;
    }
    if (status != ROWS_FAILED)
        lua_settop(L, rows);
    if (status == ROWS_DONE && count == 0) /* or JSON would take it for an object */
        mark(L, w->b, KEPT_ARRAY);
    return status;
}

rows_status rows_push_first(lua_State *L, wait *w, const pgev_result *result) {
    layout columns;
    size_t work = 0;
    if (lay_out(L, w, result, &columns) == ROWS_FAILED)
        return ROWS_FAILED;
    if (pgev_result_rows(result) == 0)
        lua_pushnil(L);
    else if (push_row(L, w, &columns, &work) == ROWS_FAILED)
        return ROWS_FAILED;
    lua_copy(L, -1, columns.names);
    lua_settop(L, columns.names);
    return ROWS_DONE;
}

void rows_push_names(lua_State *L, const pgev_result *result) {
    size_t count = pgev_result_columns(result);
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushstring(L, pgev_result_name(result, i));
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}
