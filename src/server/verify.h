/* Makes a segment fail, before any of the user's statements runs, if the catalog has changed under
 * their proofs. A check compares their stamps, which takes tens of microseconds. Where statements
 * can be prepared, a sentinel soon stands in for it; see catalog/queries.h and catalog/audit.h. */
#ifndef PGEV_SERVER_VERIFY_H
#define PGEV_SERVER_VERIFY_H

#include "server/pending.h"

typedef struct verifier {
    buf statements; /* those that are about to be verified, one for each proof */
    uint64_t mark;
    /* A sentinel has been parsed again in this transaction. Another parse would give its 'now' the
     * same value, and go unseen. */
    bool time_is_spent;
} verifier;

struct server_set;

/* Whether a call with no company gains by a proof. Where nothing can be prepared, planning a check
 * takes longer than a short round trip for a description, so only a busy statement has one. */
bool verify_pays_alone(const struct server_set *set, unsigned allows, const stmt *st);
/* Lists a proven statement for the next verify_send. All must be of one scope. */
void verify_add(server *s, const stmt *st);
/* Sends what verifies those, if there are any, as steps of that call, under whose settings it must
 * run. A check covers the stamps up to that kind. mid_transaction: a savepoint takes the failure,
 * which gives true. */
bool verify_send(server *s, pgev_call *call, stamp_kind up_to, bool mid_transaction, double now);
/* After such a step has failed. False if that was for no change, and may well happen again. */
bool verify_note_failure(server *s, const segment_error *f);
/* Before a segment that starts outside any transaction. */
void verify_note_new_transaction(server *s);
void verify_forget(server *s);

static inline bool verify_failed(const segment_error *f) {
    return f->error && (f->role == STEP_SENTINEL || f->role == STEP_CHECK);
}

#endif
