/* The calls of a COPY on a lease, and a buffer that gathers rows for them. */
#include <stdlib.h>
#include <string.h>

#include "lua/errors.h"
#include "lua/params.h"
#include "lua/statements.h"

#define BUFFER_TYPE "pgev.row_buffer"

enum {
    FIRST_BYTES = 4096,
    FULL_VALUES = 4096,
    FULL_BYTES = 64 << 10
};

/* ---- Starting ---- */

static int await_start(lua_State *L, wait *w, pgev_call *call) {
    w->starts_copy = true;
    return wait_for(L, w, call, wait_finish_plainly);
}

static int start(lua_State *L, pgev_call *(*how)(pgev_pool *, const char *, const pgev_options *)) {
    wait *w = statement_begin(L, 3);
    const char *sql = w ? statement_verbatim(L, w, 2) : NULL;
    return sql ? await_start(L, w, how(w->handle->db->pool, sql, &w->options)) : 2;
}

static int copy_from(lua_State *L) {
    return start(L, pgev_copy_from);
}

static int copy_to(lua_State *L) {
    return start(L, pgev_copy_to);
}

/* copy_into(lease, schema?, table, columns, options): the names have been checked. */
static int copy_into(lua_State *L) {
    wait *w = statement_begin(L, 5);
    if (!w)
        return 2;
    size_t count = lua_rawlen(L, 4);
    const char **columns = lua_newuserdatauv(L, count * sizeof(char *), 0);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 4, (lua_Integer)i + 1);
        columns[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    pgev_call *call = pgev_copy_into(w->handle->db->pool, lua_tostring(L, 2), lua_tostring(L, 3),
                                     columns, count, &w->options);
    return await_start(L, w, call);
}

/* ---- Chunks ---- */

static int copy_write(lua_State *L) {
    wait *w = statement_begin(L, 3);
    if (!w)
        return 2;
    size_t size;
    const char *bytes = check_string(L, 2, "a chunk", &size);
    pgev_call *call = pgev_copy_write(w->handle->db->pool, bytes, size, &w->options);
    return wait_for(L, w, call, wait_finish_plainly);
}

static int copy_end(lua_State *L) {
    wait *w = statement_begin(L, 2);
    if (!w)
        return 2;
    pgev_call *call = pgev_copy_end(w->handle->db->pool, NULL, &w->options);
    return wait_for(L, w, call, statement_finish_affected);
}

/* abort_copy(lease, why) */
static int abort_copy(lua_State *L) {
    handle_abort_copy(lua_touserdata(L, 1), lua_tostring(L, 2));
    return 0;
}

/* The __close of { lease }: aborts its COPY after a raise, or as the coroutine is closed. */
static int abort_if_interrupted(lua_State *L) {
    lua_settop(L, 2); /* Lua 5.5 passes no second argument unless there was a raise */
    lua_rawgeti(L, 1, 1);
    if (!lua_isnil(L, 2) || wait_coroutine_is_closing(L))
        handle_abort_copy(lua_touserdata(L, -1), "its caller has left");
    return 0;
}

static int finish_read(lua_State *L, wait *w) {
    size_t size;
    const char *bytes = pgev_call_chunk(w->call, &size);
    if (!size)
        return statement_finish_affected(L, w);
    lua_pushboolean(L, true);
    lua_pushlstring(L, bytes, size);
    return 2;
}

/* Gives `true, chunk` or, at the end, `true, { affected = n }`. */
static int copy_read(lua_State *L) {
    wait *w = statement_begin(L, 2);
    return w ? wait_for(L, w, pgev_copy_read(w->handle->db->pool, &w->options), finish_read) : 2;
}

/* ---- Rows ---- */

/* It copies the strings, since an iterator may reuse its table. */
typedef struct row_buffer {
    values rows; /* a LIST; as.integer is an offset in bytes until they are sent */
    char *bytes;
    size_t size, capacity;
} row_buffer;

static bool has_bytes(const pgev_value *value) {
    return value->kind == PGEV_STRING || value->kind == PGEV_NUMBER;
}

static bool keep_bytes(row_buffer *buffer, pgev_value *value) {
    if (buffer->size + value->size >= buffer->capacity) {
        size_t capacity = 2 * (buffer->size + value->size) + FIRST_BYTES;
        char *bytes = realloc(buffer->bytes, capacity);
        if (!bytes)
            return false;
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    memcpy(buffer->bytes + buffer->size, value->as.bytes, value->size);
    value->as.integer = (int64_t)buffer->size;
    buffer->size += value->size;
    return true;
}

static int free_buffer(lua_State *L) {
    row_buffer *buffer = lua_touserdata(L, 1);
    free(buffer->rows.items);
    free(buffer->bytes);
    *buffer = (row_buffer){0};
    return 0;
}

static int new_buffer(lua_State *L) {
    *(row_buffer *)lua_newuserdatauv(L, sizeof(row_buffer), 0) = (row_buffer){0};
    luaL_setmetatable(L, BUFFER_TYPE);
    return 1;
}

/* Adds the row on top. Returns whether it is time to send them. */
static bool add_top(lua_State *L, binding *b, row_buffer *buffer) {
    values *rows = &buffer->rows;
    if (rows->count == 0)
        values_add(rows, pgev_list(0));
    size_t first = rows->count;
    if (lua_istable(L, -1))
        params_add_row(L, b, -1, rows);
    else
        values_add(rows, params_unfit("a row must be a table"));
    for (size_t i = first; i < rows->count && !rows->no_memory; i++)
        rows->no_memory = has_bytes(&rows->items[i]) && !keep_bytes(buffer, &rows->items[i]);
    if (!rows->no_memory)
        rows->items[0].size++;
    return rows->no_memory || rows->count >= FULL_VALUES || buffer->size >= FULL_BYTES;
}

/* add_row(buffer, row): whether the buffer is full. */
static int add_row(lua_State *L) {
    lua_settop(L, 2);
    lua_pushboolean(L, add_top(L, binding_of(L), lua_touserdata(L, 1)));
    return 1;
}

/* add_rows(buffer, list, taken, key): fills the buffer, and gives those two for the next time. key
 * is nil at the end, and taken at a hole. It counts the list's keys as it goes, since a first pass
 * over a long one would hold the loop. */
static int add_rows(lua_State *L) {
    binding *b = binding_of(L);
    row_buffer *buffer = lua_touserdata(L, 1);
    lua_Integer taken = lua_tointeger(L, 3);
    bool full = false;
    lua_settop(L, 4);
    while (!full && lua_next(L, 2)) {
        if (lua_rawgeti(L, 2, ++taken) == LUA_TNIL)
            return 0;
        full = add_top(L, b, buffer);
        lua_pop(L, 2);
    }
    lua_settop(L, 4);
    lua_pushinteger(L, taken);
    lua_insert(L, -2);
    return 2;
}

/* copy_rows(lease, buffer, options): sends its rows, and empties it. */
static int copy_rows(lua_State *L) {
    wait *w = statement_begin(L, 3);
    if (!w)
        return 2;
    row_buffer *buffer = lua_touserdata(L, 2);
    values *rows = &buffer->rows;
    if (rows->count == 0)
        values_add(rows, pgev_list(0));
    for (size_t i = 0; i < rows->count && !rows->no_memory; i++)
        if (has_bytes(&rows->items[i]))
            rows->items[i].as.bytes = buffer->bytes + rows->items[i].as.integer;
    pgev_call *call =
        rows->no_memory ? NULL : pgev_copy_rows(w->handle->db->pool, rows->items, &w->options);
    rows->count = buffer->size = 0;
    return wait_for(L, w, call, wait_finish_plainly);
}

void copy_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"copy_from", copy_from},
                                         {"copy_to", copy_to},
                                         {"copy_into", copy_into},
                                         {"copy_write", copy_write},
                                         {"copy_end", copy_end},
                                         {"abort_copy", abort_copy},
                                         {"abort_copy_if_interrupted", abort_if_interrupted},
                                         {"copy_read", copy_read},
                                         {"row_buffer", new_buffer},
                                         {"add_row", add_row},
                                         {"add_rows", add_rows},
                                         {"copy_rows", copy_rows},
                                         {0}};
    static const luaL_Reg methods[] = {{"__gc", free_buffer}, {"__close", free_buffer}, {0}};
    binding_add(L, functions);
    luaL_newmetatable(L, BUFFER_TYPE);
    luaL_setfuncs(L, methods, 0);
    lua_pop(L, 1);
}
