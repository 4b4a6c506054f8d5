/* The calls that take a lease. */
#include "base/error.h"
#include "pool/pool.h"
#include "server/overlay.h"

static const char *why_not_begun(const pgev_lease *lease, const server *s) {
    if (lease->depth == 0 && !server_may(s, MAY_KEEP_SESSION))
        return "db:connection is forbidden behind a pooler, where a session belongs to no one: use "
               "db:transaction, or pooler = false if it pools whole sessions";
    if (lease->depth == 1 && s->session.in_transaction)
        return "this connection is already in a transaction that its own SQL began";
    return NULL;
}

static void hand_over(pgev_call *call, server *s) {
    lease_start(call->product, call->lease, s);
    lease_take_turn(call->product, call);
    server_note_used(s, call->started);
}

static void end_settings(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (!f->error && !call_is_done(s->call))
        hand_over(s->call, s);
    server_conclude(s->call, f->error ? error_copy(f->error) : NULL);
}

/* A transaction's settings follow its BEGIN. A bare connection needs them before its first call. */
static void start_lease(pgev_call *call, server *s) {
    const pgev_lease *lease = call->product;
    const char *why = why_not_begun(lease, s);
    if (why) {
        call_finish(call, error_new(PGEV_E_MISUSE, "%s", why));
    } else if (lease->depth == 0 && lease->settings) {
        exclusive_start_sent(call, s);
        overlay_send_for_session(s, lease->settings, call);
        pending_sync(s, end_settings, 0);
        conn_flush(&s->conn);
    } else {
        hand_over(call, s);
        call_finish(call, NULL);
    }
}

static void discard(void *lease) {
    pgev_lease_free(lease);
}

static const char *lease_sql(const pgev_call *call) {
    const pgev_lease *lease = call->product;
    return !lease              ? NULL
           : lease->depth == 0 ? "(acquire)"
           : lease->depth == 1 ? "BEGIN"
                               : "SAVEPOINT";
}

static const call_kind leasing = {.start = start_lease,
                                  .resume = exclusive_resume,
                                  .sql = lease_sql,
                                  .discard = discard,
                                  .leases = true};

static pgev_call *request_lease(pgev_pool *pool, const call_kind *kind,
                                const pgev_transaction *transaction, const pgev_options *options) {
    pgev_call *call = pool_call_new(pool, kind, options, 0, (extent){0}, NULL);
    if (!call)
        return NULL;
    const pgev_lease *parent = call->lease;
    pgev_lease *lease = lease_new(transaction, call, subpool_of(call)->servers.blocking);
    if (!lease)
        return pool_submit(call, 0, error_no_memory());
    call_set_product(call, lease);
    const char *why = !transaction && parent ? "a lease has its connection already"
                      : lease->options.isolation > PGEV_SERIALIZABLE ? "unknown isolation level"
                                                                     : NULL;
    return pool_submit(call, options_timeout(options),
                       why ? error_new(PGEV_E_MISUSE, "%s", why) : NULL);
}

pgev_call *pgev_acquire(pgev_pool *pool, const pgev_options *options) {
    return request_lease(pool, &leasing, NULL, options);
}

pgev_call *pgev_begin(pgev_pool *pool, const pgev_transaction *transaction,
                      const pgev_options *options) {
    return request_lease(pool, &leasing, transaction ? transaction : &(pgev_transaction){0},
                         options);
}

static void hold_turn(pgev_call *call) {
    lease_take_turn(call->product, call);
    lease_close_unstarted(call->product);
    call_finish(call, NULL);
}

pgev_call *pgev_take_turn(pgev_pool *pool, const pgev_options *options) {
    static const call_kind taking_turn = {
        .start_at_once = hold_turn, .discard = discard, .leases = true};
    return request_lease(pool, &taking_turn, NULL, options);
}

pgev_lease *pgev_call_take_lease(pgev_call *call) {
    return call_take_product(call, call->kind->leases);
}
