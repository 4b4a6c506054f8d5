/* The calls that end a lease. */
#include "base/error.h"
#include "pool/lease.h"
#include "pool/levels.h"
#include "pool/outcome.h"
#include "pool/pool.h"

static void read_commit(slot *s, const step *asked, PGresult **result) {
    (void)s;
    pgev_call *call = asked->call;
    if (*result && !call->finished && strcmp(PQcmdStatus(*result), "COMMIT") != 0)
        outcome_rolled_back(call);
}

static void end_ending(slot *s, size_t index, const fault *f) {
    (void)index;
    pgev_call *call = call_first(&s->calls);
    if (!f->error || f->at_sync) { /* a cancel that lands in the commit is reported after it */
        s->unended = false;
        slot_conclude(call, NULL);
        return;
    }
    call->at_risk &= outcome_is_unknown(f->error);
    s->unended = true;
    if (!s->wire.count && s->session.in_transaction)
        s->undo_depth = 1;
    slot_conclude(call, error_copy(f->error));
}

static void send_ending(pgev_call *call, slot *s, bool commits) {
    slot_attach(s, call);
    call->sent = pgev_now();
    call->at_risk = commits;
    conn_query(&s->conn, commits ? "COMMIT" : "ROLLBACK", NULL);
    wire_expect(s, commits ? read_commit : NULL, call, NO_PART);
    wire_sync(s, end_ending, 0);
    conn_flush(&s->conn);
    s->session.in_transaction = false;
    s->barrier = s->lease != NULL;
}

static pgev_error *why_not_committed(const pgev_lease *lease, const slot *s) {
    if (lease->error)
        return error_copy(lease->error);
    if (copy_is_open(&s->copy))
        return error_new(PGEV_E_TRANSACTION_ROLLED_BACK, "a COPY was left unfinished");
    if (lease->depth == 0 && s->session.in_transaction)
        return error_new(PGEV_E_TRANSACTION_ROLLED_BACK,
                         "a transaction was left open on the connection, and was rolled back");
    return lease_check_open(s);
}

static void conclude(pgev_call *call, slot *s, bool commits) {
    pgev_lease *lease = call->lease;
    bool sends = lease->opened && !copy_is_open(&s->copy) && (commits || lease->depth == 1);
    call->lease = NULL;
    lease->opened &= !sends;
    lease_end(lease);
    if (sends && lease->depth == 1) {
        send_ending(call, s, commits);
        return;
    }
    if (sends)
        levels_send_release(s, lease->depth);
    if (lease->depth == 0 &&
        s->copy.state == COPY_NONE) /* until the reset, which is what frees its advisory locks */
        slot_attach(s, call);
    else
        call_finish(call, NULL);
}

static void start_commit(pgev_call *call, slot *s) {
    call->verdict = why_not_committed(call->lease, s);
    conclude(call, s, !call->verdict);
}

static void start_rollback(pgev_call *call, slot *s) {
    conclude(call, s, false);
}

static pgev_call *request_end(pgev_pool *pool, const call_kind *kind, const pgev_options *options) {
    pgev_call *call = pool_call_new(pool, kind, options, 0, 0);
    if (!call)
        return NULL;
    return pool_submit(call, options_timeout(options),
                       call->lease ? NULL : error_new(PGEV_E_MISUSE, "there is no lease to end"));
}

pgev_call *pgev_commit(pgev_pool *pool, const pgev_options *options) {
    static const call_kind committing = {
        .start = start_commit, .ends_lease = true, .commits = true};
    return request_end(pool, &committing, options);
}

pgev_call *pgev_rollback(pgev_pool *pool, const pgev_options *options) {
    static const call_kind rolling_back = {.start = start_rollback, .ends_lease = true};
    return request_end(pool, &rolling_back, options);
}
