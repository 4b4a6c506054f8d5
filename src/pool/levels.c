#include "pool/levels.h"

#include <stdio.h>

#include "base/error.h"
#include "pool/lease.h"

static void send_for_level(slot *s, const char *command, int depth) {
    char sql[64];
    (void)snprintf(sql, sizeof sql, "%s pgev_%d", command, depth);
    wire_command(s, sql);
}

static void read_begin(slot *s, const step *asked, PGresult **result) {
    (void)asked;
    s->unended &= !*result;
}

void levels_send_begin(slot *s) {
    static const char *const isolations[] = {"", " ISOLATION LEVEL READ COMMITTED",
                                             " ISOLATION LEVEL REPEATABLE READ",
                                             " ISOLATION LEVEL SERIALIZABLE"};
    pgev_lease *transaction = lease_transaction(s);
    char sql[80];
    char *tail = stpcpy(stpcpy(sql, "BEGIN"), isolations[transaction->options.isolation]);
    tail = stpcpy(tail, transaction->options.read_only ? " READ ONLY" : "");
    stpcpy(tail, transaction->options.deferrable ? " DEFERRABLE" : "");
    conn_query(&s->conn, sql, NULL);
    wire_expect(s, read_begin, NULL, 0);
    transaction->opened = true;
}

void levels_send_savepoints(slot *s) {
    for (pgev_lease *lease = lease_transaction(s)->child; lease; lease = lease->child) {
        if (!lease->opened)
            send_for_level(s, "SAVEPOINT", lease->depth);
        lease->opened = true;
    }
}

bool levels_survive_fault(slot *s, const fault *f) {
    pgev_call *call = s->call;
    pgev_lease *transaction = lease_transaction(s);
    /* The COMMIT that it followed was stopped before it began, so that transaction is still open.
     */
    if (transaction && !transaction->error && s->unended && !call->finished &&
        error_is(f->error, "25P02")) {
        for (pgev_lease *lease = transaction; lease; lease = lease->child)
            lease->opened = false;
        s->undo_depth = 1;
        slot_requeue(call);
        return true;
    }
    lease_fail_transaction(s, f->error);
    return false;
}

static void end_own(slot *s, size_t depth, const fault *f) {
    if (!f->error)
        return;
    if (depth == 1)
        conn_break(&s->conn, error_copy(f->error));
    else
        lease_fail_transaction(s, f->error);
}

void levels_send_undo(slot *s) {
    int depth = s->undo_depth;
    s->undo_depth = 0;
    s->unended = false;
    if (!s->session.in_transaction)
        return;
    if (depth == 1) {
        wire_command(s, "ROLLBACK");
    } else {
        send_for_level(s, "ROLLBACK TO SAVEPOINT", depth);
        send_for_level(s, "RELEASE SAVEPOINT", depth);
    }
    wire_sync(s, end_own, (size_t)depth);
    conn_flush(&s->conn);
    s->barrier = true;
}

void levels_send_release(slot *s, int depth) {
    send_for_level(s, "RELEASE SAVEPOINT", depth);
    wire_sync(s, end_own, (size_t)depth);
    conn_flush(&s->conn);
}
