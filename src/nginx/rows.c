#include "rows.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_INEXACT 0x1p53 /* 2^53 + 1 has no double */
#define PAST_128_BITS 1e39
enum {
    ROWS_PER_CLOCK_READ = 16,
    LARGE_RESULT_BYTES = 64 << 10,
    MOST_COLUMNS = 1664 /* the server's limit */
};

typedef enum place {
    IN_COLUMN,
    IN_RAW_COLUMN,
    IN_JSON
} place;

static const pgev_value *push_value(reader *r, const pgev_value *value, place where);

reader rows_reader(lua_State *L) {
    reader r = *(const reader *)lua_touserdata(L, lua_upvalueindex(1));
    r.L = L;
    return r;
}

/* ---- Values ---- */

void rows_push_decimal(lua_State *L, const char *text, size_t size) {
    lua_pushlstring(L, text, size);
    double nearest = lua_tonumber(L, -1);
    bool has_digits = size && text[size - 1] <= '9'; /* unlike NaN and Infinity */
    if (lua_isnumber(L, -1) && (!has_digits || fabs(nearest) < FIRST_INEXACT)) {
        lua_pop(L, 1);
        lua_pushnumber(L, nearest);
    }
}

static void push_integer(lua_State *L, int64_t integer, place where) {
    char text[24];
    if (where != IN_RAW_COLUMN && fabs((double)integer) < FIRST_INEXACT)
        lua_pushnumber(L, (double)integer);
    else
        lua_pushlstring(L, text, (size_t)snprintf(text, sizeof text, "%" PRId64, integer));
}

/* The engine gives a large JSON integer as a float if that float's shortest form is the same. */
static void push_json_float(lua_State *L, double real) {
    if (fabs(real) < FIRST_INEXACT || fabs(real) >= PAST_128_BITS) {
        lua_pushnumber(L, real);
        return;
    }
    char shortest[32], digits[48], *end = digits;
    for (int places = DBL_DIG - 1; places < DBL_DECIMAL_DIG; places++)
        if (snprintf(shortest, sizeof shortest, "%.*e", places, real) &&
            strtod(shortest, NULL) == real)
            break;
    const char *from = shortest, *exponent = strchr(shortest, 'e');
    if (real < 0)
        *end++ = *from++;
    for (long left = strtol(exponent + 1, NULL, 10); left >= 0; left--) {
        while (from < exponent && !isdigit((unsigned char)*from))
            from++;
        *end++ = (char)(from < exponent ? *from++ : '0');
    }
    lua_pushlstring(L, digits, (size_t)(end - digits));
}

void rows_push_json(reader *r, const char *text, size_t size) {
    const pgev_value *document;
    if (r->error || (r->error = pgev_json_decode(text, size, r->document, &document)))
        lua_pushnil(r->L);
    else
        push_value(r, document, IN_JSON);
}

static const pgev_value *push_tagged(reader *r, const pgev_value *tag, place where) {
    const pgev_value *text = tag + 1;
    unsigned type = where == IN_RAW_COLUMN ? 0 : pools_text_type(tag->as.bytes) & r->to_convert;
    if (type == TEXT_NUMERIC)
        rows_push_decimal(r->L, text->as.bytes, text->size);
    else if (type)
        rows_push_json(r, text->as.bytes, text->size);
    else
        lua_pushlstring(r->L, text->as.bytes, text->size);
    return text + 1;
}

static const pgev_value *push_container(reader *r, const pgev_value *container, place where) {
    lua_State *L = r->L;
    bool is_map = container->kind == PGEV_MAP;
    int size = (int)container->size;
    luaL_checkstack(L, 4, "a value is nested too deeply");
    lua_createtable(L, is_map ? 0 : size, is_map ? size : 0);
    const pgev_value *next = container + 1;
    for (int i = 1; i <= size; i++) {
        if (is_map)
            next = push_value(r, next, where);
        else
            lua_pushinteger(L, i);
        next = push_value(r, next, where);
        lua_rawset(L, -3);
    }
    if (!is_map && where != IN_JSON) {
        lua_pushvalue(L, ARG_ARRAY);
        lua_setmetatable(L, -2);
    }
    return next;
}

static const pgev_value *push_value(reader *r, const pgev_value *value, place where) {
    lua_State *L = r->L;
    switch (value->kind) {
    case PGEV_NULL:
        if (where == IN_JSON)
            lua_pushlightuserdata(L, NULL); /* cjson.null, which is ngx.null too */
        else
            lua_pushvalue(L, ARG_NULL);
        break;
    case PGEV_BOOL:
        lua_pushboolean(L, value->as.boolean);
        break;
    case PGEV_INT:
        push_integer(L, value->as.integer, where);
        break;
    case PGEV_FLOAT:
        if (where == IN_JSON)
            push_json_float(L, value->as.real);
        else
            lua_pushnumber(L, value->as.real);
        break;
    case PGEV_NUMBER:
        rows_push_decimal(L, value->as.bytes, value->size);
        break;
    case PGEV_STRING:
        lua_pushlstring(L, value->as.bytes, value->size);
        break;
    case PGEV_TAGGED:
        return push_tagged(r, value, where);
    default:
        return push_container(r, value, where);
    }
    return value + 1;
}

/* ---- Results and errors ---- */

static place place_of(lua_State *L, const pgev_result *result, size_t column) {
    if (lua_isnil(L, ARG_RAW_TYPES))
        return IN_COLUMN;
    lua_getfield(L, ARG_RAW_TYPES, pgev_result_type(result, column, NULL));
    bool is_raw = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return is_raw ? IN_RAW_COLUMN : IN_COLUMN;
}

/* The columns' names are on the stack, after the arguments. */
static void push_row(reader *r, const pgev_value *value, const place *places, int columns) {
    lua_State *L = r->L;
    lua_createtable(L, 0, columns);
    for (int i = 0; i < columns; i++) {
        if (value->kind == PGEV_NULL && !lua_toboolean(L, ARG_CONVERT_NULL)) {
            value++;
            continue;
        }
        lua_pushvalue(L, ARG_RAW_TYPES + 1 + i);
        value = push_value(r, value, places[i]);
        lua_rawset(L, -3);
    }
}

bool rows_read(reader *r, const pgev_result *result) {
    lua_State *L = r->L;
    size_t first = lua_objlen(L, ARG_ROWS), count = pgev_result_rows(result);
    int columns = (int)pgev_result_columns(result);
    place places[MOST_COLUMNS];
    lua_settop(L, ARG_RAW_TYPES);
    if (columns > MOST_COLUMNS || !lua_checkstack(L, columns + LUA_MINSTACK))
        return luaL_error(L, "the result has too many columns");
    for (int i = 0; i < columns; i++) {
        places[i] = place_of(L, result, (size_t)i);
        lua_pushstring(L, pgev_result_name(result, (size_t)i));
    }

    bool is_large = pgev_result_bytes(result) > LARGE_RESULT_BYTES;
    double until = is_large ? pgev_now() + PGEV_SLICE_MS : 0;
    for (size_t row = first; row < count && !r->error; row++) {
        if (is_large && row > first && row % ROWS_PER_CLOCK_READ == 0 && pgev_now() > until)
            return false;
        const pgev_value *values;
        if ((r->error = pgev_result_row(result, row, r->row, &values)))
            break;
        push_row(r, values, places, columns);
        lua_rawseti(L, ARG_ROWS, (int)row + 1);
    }
    if (is_large) {
        pgev_scratch_trim(r->row);
        pgev_scratch_trim(r->document);
    }
    return true;
}

static void set_text(lua_State *L, const char *key, const char *text) {
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

void rows_push_types(lua_State *L, const pgev_result *result) {
    lua_newtable(L);
    for (size_t i = 0; i < pgev_result_columns(result); i++)
        set_text(L, pgev_result_name(result, i), pgev_result_type(result, i, NULL));
}

void rows_push_error(lua_State *L, const pgev_error *error) {
    lua_newtable(L);
    set_text(L, "code", pgev_code_name(error->code));
    set_text(L, "message", error->message);
    set_text(L, "sqlstate", error->sqlstate);
    set_text(L, "detail", error->detail);
    set_text(L, "constraint", error->constraint);
    lua_pushinteger(L, error->position);
    lua_setfield(L, -2, "position");
    lua_pushboolean(L, pgev_code_retryable(error->code));
    lua_setfield(L, -2, "retryable");
    lua_pushboolean(L, error->maybe_applied);
    lua_setfield(L, -2, "maybe_applied");
}
