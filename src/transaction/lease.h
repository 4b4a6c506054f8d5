/* A connection that one caller holds: bare, as a transaction, or as a savepoint. The leases of a
 * connection form a chain, and the innermost one's calls run, in the order made. */
#ifndef PGEV_TRANSACTION_LEASE_H
#define PGEV_TRANSACTION_LEASE_H

#include "call/turn.h"
#include "server/server.h"
#include "transaction/savepoint.h"

struct pgev_lease {
    server *server; /* NULL before it starts, and once it has ended */
    pgev_lease *parent, *child;
    pgev_transaction options;
    call_settings *settings; /* those that it runs under */
    int depth;               /* 0 for a connection, 1 for a transaction, more for a savepoint */
    queue waiting;
    bool error_told; /* one of its calls has been given it */
    pgev_error *error;
    loop_timer idle;
    turn *turn; /* of its order_key, until it ends */
    bool blocking;
    bool closed; /* by its holder */
    bool has_key;
    size_t key_size;
    char key[]; /* its order_key */
};

/* What this layer keeps for each connection. All zeros is a connection with no lease. */
typedef struct transaction_state {
    pgev_lease *outermost;
    savepoints savepoints;
} transaction_state;

/* transaction is NULL for a bare connection. */
pgev_lease *lease_new(const pgev_transaction *transaction, const pgev_call *asker, bool blocking);
/* Puts it on the connection, inside parent unless that is NULL. */
void lease_start(pgev_lease *lease, pgev_lease *parent, server *s);
/* Moves the call's turn, if it has one, to the lease; the reverse. */
void lease_take_turn(pgev_lease *lease, pgev_call *call);
void lease_give_turn(pgev_lease *lease, pgev_call *call);
/* It will hold only a turn, and take no calls. */
void lease_close_unstarted(pgev_lease *lease);
/* Takes it, and all inside it, off its connection. What is still open on the server is rolled back.
 */
void lease_end(pgev_lease *lease);
/* Whether this lease may start behind the COMMIT that is in flight on s. */
bool lease_may_follow(const pgev_lease *wanted, const server *s);

/* Takes refusal, which may be NULL. */
void lease_submit(pgev_call *call, double budget_ms, pgev_error *refusal);
void lease_note_failure(pgev_lease *lease, const pgev_call *call);
/* For server_events. */
void lease_run_next(server *s);
void lease_lose(server *s, const pgev_error *why);

/* The connection's lease of depth 1, or NULL. */
pgev_lease *lease_transaction(const server *s);
/* An error if the server is no longer in the transaction that was begun, else NULL. */
pgev_error *lease_check_open(const server *s);
/* Fails it at every level. */
void lease_fail_transaction(const server *s, const pgev_error *error);

#endif
