/* What the catalog has shown about a statement. Until it has been inspected, a statement goes
 * alone, unprepared, and is described for each call. */
#ifndef PGEV_STATEMENT_PROOF_H
#define PGEV_STATEMENT_PROOF_H

#include "catalog/walk.h"

typedef struct proof {
    reach *reach; /* NULL until it has been inspected */
    stmt_class class;
    bool changes_session;
    double
        inspected; /* when that ended. Only a later description is covered by the reach's stamps */
    unsigned uses, due_after; /* it is inspected once it has been used that often */
    list link;                /* on the cache's list of those that are due */
} proof;

void proof_init(proof *p);
void proof_free(proof *p);
/* Counts a run, and puts it on the list when its time has come. */
void proof_note_use(proof *p, list *due);
void proof_leave_list(proof *p);
/* Takes the reference to r. */
void proof_set(proof *p, reach *r, const classification *found, double now);
/* The inspection failed, so the next comes after many more uses. */
void proof_postpone(proof *p);

#endif
