#include "lua/rows.h"

#include <string.h>

#include "lua/errors.h"
#include "lua/hooks.h"

enum {
    STACK_PER_LEVEL = 6,
    BYTES_PER_WORK = 32
};

/* ---- Values ---- */

static void mark(lua_State *L, const binding *b, kept kind) {
    push_kept(L, b, kind);
    lua_setmetatable(L, -2);
}

static const pgev_value *push_container(lua_State *L, const binding *b, const pgev_value *value);

static inline const pgev_value *push_any(lua_State *L, const binding *b, const pgev_value *value) {
    if (value->kind == PGEV_INT)
        lua_pushinteger(L, value->as.integer);
    else if (value->kind == PGEV_STRING)
        lua_pushlstring(L, value->as.bytes, value->size);
    else if (value->kind == PGEV_FLOAT)
        lua_pushnumber(L, value->as.real);
    else if (value->kind == PGEV_BOOL)
        lua_pushboolean(L, value->as.boolean);
    else if (value->kind == PGEV_NULL)
        push_kept(L, b, KEPT_NULL);
    else
        return push_container(L, b, value);
    return value + 1;
}

/* It is marked even when full, so that it is still an array once it has been emptied. */
static const pgev_value *push_list(lua_State *L, const binding *b, const pgev_value *value) {
    uint32_t size = value++->size;
    lua_createtable(L, (int)size, 0);
    for (uint32_t i = 1; i <= size; i++) {
        value = push_any(L, b, value);
        lua_rawseti(L, -2, i);
    }
    mark(L, b, KEPT_ARRAY);
    return value;
}

static const pgev_value *push_map(lua_State *L, const binding *b, const pgev_value *value) {
    uint32_t size = value++->size;
    bool integer_keys = false;
    lua_createtable(L, 0, (int)size);
    for (uint32_t i = 0; i < size; i++) {
        integer_keys |= value->kind == PGEV_INT;
        value = push_any(L, b, push_any(L, b, value));
        lua_rawset(L, -3);
    }
    if (integer_keys)
        mark(L, b, KEPT_OBJECT);
    return value;
}

static const pgev_value *push_container(lua_State *L, const binding *b, const pgev_value *value) {
    luaL_checkstack(L, STACK_PER_LEVEL, NULL);
    if (value->kind == PGEV_LIST)
        return push_list(L, b, value);
    if (value->kind == PGEV_MAP)
        return push_map(L, b, value);
    lua_createtable(L, 0, 1);
    lua_pushlstring(L, value->as.bytes, value->size);
    lua_setfield(L, -2, "value");
    mark(L, b, KEPT_NUMBER);
    return value + 1;
}

const pgev_value *push_value(lua_State *L, const binding *b, const pgev_value *value) {
    return push_any(L, b, value);
}

/* ---- Columns ---- */

/* A result, with its columns' names on the stack from `names`, and their decoders from `decoders`.
 */
typedef struct layout {
    const pgev_result *result;
    int count, names, decoders;
    pgev_scratch *scratch;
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

/* Pushes the function for the column, or nil. The table of them is at index all. */
static void push_decoder(lua_State *L, const layout *columns, size_t column, int all) {
    for (int of_elements = 0; of_elements < 2; of_elements++) {
        for (lua_pushnil(L); lua_next(L, all); lua_pop(L, 1)) {
            if (pgev_result_has_type(columns->result, column, lua_tostring(L, -2), of_elements)) {
                lua_remove(L, -2);
                return;
            }
        }
    }
    lua_pushnil(L);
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
    *columns = (layout){result, count, lua_gettop(L) + 1, 0, wait_scratch(L, w)};
    luaL_checkstack(L, 2 * count + 2 * STACK_PER_LEVEL, NULL);
    const char *repeated = push_names(L, columns, !w->positional && w->row == 0);
    if (repeated) {
        lua_pushfstring(L,
                        "two columns are named \"%s\": give them aliases, or use positional = true",
                        repeated);
        return fail_decoding(L, w);
    }
    if (w->handle->db->decodes) {
        hooks_push(L, "decode");
        columns->decoders = lua_gettop(L) + 1;
        for (int i = 0; i < count; i++)
            push_decoder(L, columns, (size_t)i, columns->decoders - 1);
    }
    return ROWS_DONE;
}

/* ---- Rows ---- */

/* Replaces the value on top by what the column's function makes of it. The Lua half's wrapper walks
 * arrays, and gives `true, value` or `false, message`. */
static bool run_decoder(lua_State *L, const layout *columns, int column) {
    lua_pushvalue(L, columns->decoders + column);
    lua_insert(L, -2);
    lua_pushvalue(L, columns->names + column);
    lua_call(L, 2, 2);
    bool decoded = lua_toboolean(L, -2);
    lua_remove(L, -2);
    return decoded;
}

static rows_status push_row(lua_State *L, wait *w, const layout *columns, size_t *work) {
    const pgev_value *value;
    if ((w->error = pgev_result_row(columns->result, w->row++, columns->scratch, &value)))
        return fail(L, w, w->error);
    const pgev_value *first = value;
    bool positional = w->positional;
    lua_createtable(L, positional ? columns->count : 0, positional ? 0 : columns->count);
    for (int i = 0; i < columns->count; i++) {
        bool is_null = value->kind == PGEV_NULL && !value->size;
        if (is_null && !positional) {
            value++;
            continue;
        }
        if (positional)
            lua_pushinteger(L, i + 1);
        else
            lua_pushvalue(L, columns->names + i);
        *work += value->kind == PGEV_STRING ? value->size / BYTES_PER_WORK : 0;
        value = push_any(L, w->b, value);
        if (columns->decoders && !is_null && !lua_isnil(L, columns->decoders + i) &&
            !run_decoder(L, columns, i))
            return fail_decoding(L, w);
        lua_rawset(L, -3);
    }
    *work += (size_t)(value - first) + 1;
    return ROWS_DONE;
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
