/* One statement's answer. It points into neither the pool nor a connection. */
#ifndef PGEV_STATEMENT_RESULT_H
#define PGEV_STATEMENT_RESULT_H

#include "statement/packed.h"

/* The result of a run that serves several calls, which they hold together. */
typedef struct shared_rows {
    size_t references, bytes_each;
    PGresult *rows;
    types *known;
    int columns;
    bool binary;
    const type *types[];
} shared_rows;

struct pgev_result {
    /* Both are NULL when it has no rows to give, or they were not wanted. */
    PGresult *rows;
    packed *small;
    shared_rows *shared; /* which then owns `rows` */
    const type **types;  /* in the memory of one of those */
    int first_row, row_count, columns;
    size_t bytes;
    int64_t affected;
    bool binary, as_text;
    bool maybe_applied; /* for the errors of decoding */
};

int64_t result_affected(PGresult *rows);
/* About its size on the wire. */
size_t result_bytes(const PGresult *rows);
/* Keeps only the count of rows changed or returned, and gives it. */
int64_t result_keep_count(pgev_result *result, PGresult *rows);
/* Takes *rows, and sets that to NULL. */
void result_keep(pgev_result *result, PGresult **rows, size_t bytes, bool as_text);
/* Follows that, if bytes is result_bytes: swaps a small PGresult for a copy. */
void result_shrink(pgev_result *result);
/* Takes *rows, and sets that to NULL. The calls' columns are its first. NULL if a column's type is
 * unknown, or memory ran out. */
shared_rows *shared_rows_new(PGresult **rows, int columns, size_t bytes, types *known);
void shared_rows_release(shared_rows *shared);
/* Gives it count of those rows, with their types. Without keeps_rows it has only their number. */
void result_share(pgev_result *result, shared_rows *shared, int first, int count, bool keeps_rows);
void result_clear(pgev_result *result);
Oid result_oid(const pgev_result *result, size_t column);
/* Whether every column is known, and may be asked for in binary. */
bool result_allows_binary(const PGresult *rows, const types *known);
/* Looks up the columns' types. Returns false if one is unknown, or (setting *error) if memory ran
 * out. maybe_applied is for the errors of decoding it. */
bool result_resolve(pgev_result *result, const types *known, bool maybe_applied,
                    pgev_error **error);

#endif
