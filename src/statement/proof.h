/* What the catalog has shown about a statement, which its variants share. It only finds what can
 * go faster: a statement with none is described for each call, fenced, and followed by a reset. */
#ifndef PGEV_STATEMENT_PROOF_H
#define PGEV_STATEMENT_PROOF_H

#include "catalog/walk.h"

typedef struct proof {
    size_t references;
    reach reach;
    uint64_t valid_from; /* the mirror's first_edition, when none of its entries had changed */
    /* Its names may have been read long before it was made. So one check after that time must cover
     * them, and then one now and then. */
    double made, checked;
    uint64_t listed; /* the latest list of proofs that has it */
    /* The server found a write in a group that had this read, so for a while it is not believed. */
    double disbelieved_until, disbelief_ms;
} proof;

/* NULL if the mirror lacks something, as walk says, or memory ran out. */
proof *proof_new(mirror *m, const char *sql, unsigned sql_flags, unsigned misses, double now);
proof *proof_retain(proof *p);
void proof_release(proof *p);
bool proof_lost_entries(proof *p, const mirror *m);
void proof_note_checked(proof *p, mirror *m, double now);
/* The server has not found some name, which may soon be there. */
void proof_note_unknown_name(proof *p, mirror *m, double now);
/* False if that list has it already. */
bool proof_join_list(proof *p, uint64_t mark);
void proof_disbelieve(proof *p, double now);

static inline bool proof_is_outdated(proof *p, const mirror *m) {
    return p->valid_from != m->first_edition && proof_lost_entries(p, m);
}

#endif
