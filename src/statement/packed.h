/* A small result, copied out of its PGresult. Each of those takes 3 KB, and holding a pipeline's
 * worth until their callers run defeats malloc's caches and the processor's. */
#ifndef PGEV_STATEMENT_PACKED_H
#define PGEV_STATEMENT_PACKED_H

#include <libpq-fe.h>

#include "codec/decode.h"

/* The names come first, as a row of their own. */
typedef struct packed {
    int rows, columns;
    const type **types; /* room for them */
    Oid *oids;
    uint16_t *starts; /* of each cell in text, then of what follows. Only a NULL is empty. */
    char *text;
} packed;

/* bytes is its size on the wire. The caller frees the copy. NULL if it is not small, or memory ran
 * out. */
packed *pack(const PGresult *result, size_t bytes);

/* Row -1 holds the names. */
static inline cell packed_cell(const packed *p, int row, int column) {
    const uint16_t *start = p->starts + (ptrdiff_t)(row + 1) * p->columns + column;
    return start[0] == start[1] ? (cell){0}
                                : (cell){p->text + start[0], (size_t)(start[1] - start[0] - 1)};
}

static inline cell unpacked_cell(const PGresult *result, int row, int column) {
    int size = PQgetlength(result, row, column);
    if (size == 0 && PQgetisnull(result, row, column))
        return (cell){0};
    return (cell){PQgetvalue(result, row, column), (size_t)size};
}

#endif
