/* The columns that a COPY of values fills, and the writing of its rows. */
#ifndef PGEV_STATEMENT_COPY_COLUMNS_H
#define PGEV_STATEMENT_COPY_COLUMNS_H

#include "base/buf.h"
#include "codec/translate.h"
#include "statement/cache.h"

typedef struct copy_columns {
    size_t count; /* 0 for a COPY of bytes */
    bool binary;  /* every column can go in that format */
    size_t rows;  /* written so far, which an error names */
    buf types;    /* a pointer for each column */
    buf names;    /* each with its NUL */
    types *known; /* keeps those types alive */
} copy_columns;

/* insert is a described INSERT into the same columns. */
void copy_columns_init(copy_columns *c, const stmt *insert, types *known, const buf *names);
/* Whether a result of the same columns has the same types. */
bool copy_columns_match(const copy_columns *c, const PGresult *result);
bool copy_columns_need_translation(const copy_columns *c);
/* Appends count rows. The hook may free c, so that is read first. */
void copy_columns_translate(const copy_columns *c, const pgev_value *rows, size_t count,
                            translation *to);
/* Appends the row at *at to out, and moves *at past it. Returns NULL, or invalid_parameter. */
pgev_error *copy_columns_encode(copy_columns *c, const pgev_value **at, buf *out);
void copy_columns_free(copy_columns *c);

#endif
