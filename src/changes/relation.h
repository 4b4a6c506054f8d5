/* A table, as the server last described it. Changes count references to it, since a new description
 * may arrive while they wait. */
#ifndef PGEV_CHANGES_RELATION_H
#define PGEV_CHANGES_RELATION_H

#include <uthash.h>

#include "changes/pgoutput.h"
#include "statement/result.h"

typedef struct relation {
    UT_hash_handle hh;
    uint32_t oid;
    size_t references;
    types *known;
    /* On the server's clock: when its types were last asked for, and the latest commit that they
     * are known to fit. */
    double asked_ms, fits_until_ms;
    bool has_records; /* composites that are read as tables */
    PGresult *shape;  /* the columns, and no rows */
    const char *table;
    char schema[];
} relation;

/* From a RELATION message. NULL when memory ran out. */
relation *relation_new(const pgoutput_message *description, types *known);
relation *relation_retain(relation *r);
void relation_release(relation *r);

static inline size_t relation_columns(const relation *r) {
    return (size_t)PQnfields(r->shape);
}

/* Whether every column's type is known by now. */
bool relation_is_typed(const relation *r);
/* Readies it for the changes of a commit, unless *lacks_types: then ask again once it is typed.
 * False when memory ran out. */
bool relation_prepare(relation *r, const type_rules *rules, double committed_ms, double now_ms,
                      bool *lacks_types);
/* Copies a tuple of a ready relation into a result with one row, which points into r->known, and is
 * to be cleared either way. `old` fills in the cells that are unchanged. False when memory ran
 * out. */
bool relation_make_row(const relation *r, pgoutput_list cells, pgoutput_list old,
                       pgev_result *result);

#endif
