/* A connection that one caller holds: bare, as a transaction, or as a savepoint. The leases of a
 * slot form a chain, and the innermost one's calls run, one at a time. */
#ifndef PGEV_POOL_LEASE_H
#define PGEV_POOL_LEASE_H

#include "pool/slot.h"

struct pgev_lease {
    slot *slot; /* NULL before it starts, and once it has ended */
    pgev_lease *parent, *child;
    pgev_transaction options;
    int depth; /* 0 for a connection, 1 for a transaction, more for a savepoint */
    queue waiting;
    pgev_error *error;
    loop_timer idle;
    bool blocking;
    bool opened; /* its BEGIN or SAVEPOINT has been sent */
    bool closed; /* by its holder */
};

pgev_lease *lease_new(void);
/* Takes it, and all inside it, off its slot. What is still open on the server is rolled back. */
void lease_end(pgev_lease *lease);
/* Takes refusal, which may be NULL. */
void lease_submit(pgev_call *call, double budget_ms, pgev_error *refusal);
void lease_note_failure(pgev_lease *lease, const pgev_call *call);
/* Starts the next call, if the connection is ready for it. */
void lease_pump(slot *s);
/* Ends every lease of a slot that is closing. */
void lease_lose(slot *s, const pgev_error *why);
/* Whether that call's transaction may start behind the COMMIT that is on the slot. */
bool lease_may_follow(const slot *s, const pgev_call *call);

/* The slot's lease of depth 1, or NULL. */
pgev_lease *lease_transaction(const slot *s);
/* An error if the server is no longer in the transaction that was begun, else NULL. */
pgev_error *lease_check_open(const slot *s);
/* Fails it at every level. */
void lease_fail_transaction(const slot *s, const pgev_error *error);
/* Whether the slot can take a lease's next call. */
bool lease_ready(const slot *s);

static inline bool lease_commits_at_once(const pgev_call *call) {
    return !call->lease || call->lease->depth == 0;
}

#endif
