/* One statement's answer. It points into neither the pool nor a connection. */
#ifndef PGEV_POOL_RESULT_H
#define PGEV_POOL_RESULT_H

#include <libpq-fe.h>

#include "codec/types.h"

struct pgev_result {
    PGresult *rows;     /* NULL when it has no columns, or they were not wanted */
    const type **types; /* in the memory of rows */
    int64_t affected;
    bool binary, as_text;
    bool applied; /* for the errors of decoding */
};

int64_t result_affected(PGresult *rows);
/* About its size on the wire. */
size_t result_bytes(const PGresult *rows);
/* Whether every column is known, and may be asked for in binary. */
bool result_allows_binary(const PGresult *rows, const types *known);
/* Looks up the columns' types. Returns false if one is unknown, or (setting *error) if memory ran
 * out. */
bool result_resolve(pgev_result *result, const types *known, pgev_error **error);

#endif
