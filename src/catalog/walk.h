/* Finds all that a statement can reach, and from that its class. It starts from the statement's
 * names. Each step asks the catalog about everything found so far, so the step that finds nothing
 * new has seen it all in one snapshot. This module sends nothing itself. */
#ifndef PGEV_CATALOG_WALK_H
#define PGEV_CATALOG_WALK_H

#include "catalog/reach.h"
#include "sql/effects.h"

/* docs/architecture.md says what each allows. */
typedef enum stmt_class {
    CLASS_UNKNOWN,
    CLASS_OPAQUE,
    CLASS_UNDOABLE,
    CLASS_PLAIN_WRITE,
    CLASS_PLAIN_READ
} stmt_class;

enum {
    REASON_SIZE = 200
};

typedef struct classification {
    stmt_class class;
    bool changes_session;
    char reason[REASON_SIZE];
} classification;

typedef struct walk walk;

/* sql has $n placeholders, with these types. NULL when memory ran out. */
walk *walk_new(const char *sql, unsigned sql_flags, const Oid *types, size_t count);
void walk_free(walk *w);

/* The parameters of WALK_QUERY for the next step, which last until the one after. False when memory
 * ran out. */
bool walk_next_step(walk *w, const char *params[WALK_PARAMS]);
void walk_read(walk *w, const PGresult *rows);
bool walk_is_done(const walk *w);

/* These are for a walk that is done. */
classification walk_class(const walk *w);
/* As reach_get. */
reach *walk_reach(walk *w, list *known, double now);
/* The array type of one of the types that it started with; 0 if that has none, or is a composite.
 */
Oid walk_array_type(const walk *w, Oid type);

#endif
