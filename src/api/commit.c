/* The calls that end a lease. */
#include "base/error.h"
#include "pool/pool.h"

static pgev_error *why_not_committed(const pgev_lease *lease, const server *s) {
    if (lease->error)
        return error_copy(lease->error);
    if (copy_is_open(&s->copy))
        return error_new(PGEV_E_TRANSACTION_ROLLED_BACK, "a COPY was left unfinished");
    if (lease->depth == 0 && s->session.in_transaction)
        return error_new(PGEV_E_TRANSACTION_ROLLED_BACK,
                         "a transaction was left open on the connection, and was rolled back");
    return lease_check_open(s);
}

static void conclude(pgev_call *call, server *s, bool commits) {
    pgev_lease *lease = call->lease;
    /* Otherwise lease_end has it rolled back, and nobody waits for that. */
    bool sends = savepoint_was_sent(s, lease->depth) && !copy_is_open(&s->copy) &&
                 (commits || lease->depth == 1);
    call_leave_lease(call);
    lease_give_turn(lease, call); /* the next must wait for the COMMIT's answer */
    if (sends)
        savepoint_close(s, lease->depth);
    lease_end(lease);
    if (sends && lease->depth == 1) {
        transaction_send_end(s, call, commits);
        return;
    }
    if (sends)
        savepoint_send_release(s, lease->depth);
    /* A bare connection's holder waits for the reset, which is what frees its advisory locks. */
    if (lease->depth == 0 && s->copy.state == COPY_NONE)
        server_attach(s, call);
    else
        call_finish(call, NULL);
}

static void start_commit(pgev_call *call, server *s) {
    call_force_error(call, why_not_committed(call->lease, s));
    conclude(call, s, !call->forced_error);
}

static void start_rollback(pgev_call *call, server *s) {
    conclude(call, s, false);
}

static pgev_call *request_end(pgev_pool *pool, const call_kind *kind, const pgev_options *options) {
    pgev_call *call = pool_call_new(pool, kind, options, 0, (extent){0}, NULL);
    if (!call)
        return NULL;
    return pool_submit(call, options_timeout(options),
                       call->lease ? NULL : error_new(PGEV_E_MISUSE, "there is no lease to end"));
}

static const char *ending_sql(const pgev_call *call) {
    return !call->in_transaction ? "(release)" : call->kind->commits ? "COMMIT" : "ROLLBACK";
}

pgev_call *pgev_commit(pgev_pool *pool, const pgev_options *options) {
    static const call_kind committing = {
        .start = start_commit, .sql = ending_sql, .ends_lease = true, .commits = true};
    return request_end(pool, &committing, options);
}

pgev_call *pgev_rollback(pgev_pool *pool, const pgev_options *options) {
    static const call_kind rolling_back = {
        .start = start_rollback, .sql = ending_sql, .ends_lease = true};
    return request_end(pool, &rolling_back, options);
}
