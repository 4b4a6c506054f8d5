/* Results and errors, as Lua values. */
#ifndef PGEV_NGINX_ROWS_H
#define PGEV_NGINX_ROWS_H

#include "pools.h"

/* Where a reader's arguments are on the stack. */
enum {
    ARG_ROWS = 2,     /* the list to add to */
    ARG_NULL,         /* what stands for NULL */
    ARG_CONVERT_NULL, /* whether that goes in rows too, and not only in arrays */
    ARG_ARRAY,        /* the metatable of arrays, or nil */
    ARG_RAW_TYPES     /* a set of the names of types whose values are to stay text, or nil */
};

typedef struct reader {
    lua_State *L;
    pgev_scratch *row, *document;
    unsigned to_convert;
    pgev_error *error; /* which the caller frees */
} reader;

/* A copy of the Lua state's reader, which is the first upvalue of the module's functions. */
reader rows_reader(lua_State *L);

/* Adds rows for about a millisecond. True once it has added all, or set r->error. */
bool rows_read(reader *r, const pgev_result *result);
/* A table from each column's name to its type's. */
void rows_push_types(lua_State *L, const pgev_result *result);
/* Decodes JSON text. On failure it pushes nil and sets r->error. */
void rows_push_json(reader *r, const char *text, size_t size);
/* A decimal as a number or, from 2^53 on, as its text. */
void rows_push_decimal(lua_State *L, const char *text, size_t size);
void rows_push_error(lua_State *L, const pgev_error *error);

#endif
