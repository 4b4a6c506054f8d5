/* The calls that take a lease. */
#include "base/error.h"
#include "pool/lease.h"
#include "pool/pool.h"

bool lease_may_follow(const slot *s, const pgev_call *call) {
    const session *state = &s->session;
    const pgev_lease *wanted = call->product;
    return wanted->depth == 1 && s->lane->pool->config->pipeline && !s->lease && lease_ready(s) &&
           !s->shared && s->wire.segments == 1 && !state->in_transaction && !state->pooled &&
           !state->dirty && !state->renamed && !state->opaque;
}

static const char *why_not_begun(const pgev_lease *lease, const slot *s) {
    if (lease->depth == 0 && s->session.pooled)
        return "db:connection is forbidden behind a pooler, where a session belongs to no one: use "
               "db:transaction, or pooler = false if it pools whole sessions";
    if (lease->depth == 1 && s->session.in_transaction)
        return "this connection is already in a transaction that its own SQL began";
    return NULL;
}

static void start_lease(pgev_call *call, slot *s) {
    pgev_lease *lease = call->product;
    const char *why = why_not_begun(lease, s);
    if (why) {
        call_finish(call, error_new(PGEV_E_MISUSE, "%s", why));
        return;
    }
    lease->slot = s;
    lease->parent = call->lease;
    *(call->lease ? &call->lease->child : &s->lease) = lease;
    s->session.dirty |= lease->depth == 0;
    s->used = call->started;
    call_finish(call, NULL);
}

static void discard(void *lease) {
    pgev_lease_free(lease);
}

static pgev_call *request_lease(pgev_pool *pool, const pgev_transaction *transaction,
                                const pgev_options *options) {
    static const call_kind leasing = {.start = start_lease, .discard = discard, .leases = true};
    pgev_lease *lease = lease_new();
    pgev_call *call = lease ? pool_call_new(pool, &leasing, options, 0, 0) : NULL;
    if (!call) {
        free(lease);
        return NULL;
    }
    const pgev_lease *parent = call->lease;
    call->product = lease;
    lease->blocking = call->lane == &pool->lanes[LANE_BLOCKING];
    if (transaction) {
        lease->options = *transaction;
        lease->depth = parent ? parent->depth + 1 : 1;
    }
    if (parent && !lease->options.timeout_ms)
        lease->options.timeout_ms = parent->options.timeout_ms;
    const char *why = !transaction && parent ? "a lease has its connection already"
                      : lease->options.isolation > PGEV_SERIALIZABLE ? "unknown isolation level"
                                                                     : NULL;
    return pool_submit(call, options_timeout(options),
                       why ? error_new(PGEV_E_MISUSE, "%s", why) : NULL);
}

pgev_call *pgev_acquire(pgev_pool *pool, const pgev_options *options) {
    return request_lease(pool, NULL, options);
}

pgev_call *pgev_begin(pgev_pool *pool, const pgev_transaction *transaction,
                      const pgev_options *options) {
    return request_lease(pool, transaction ? transaction : &(pgev_transaction){0}, options);
}

pgev_lease *pgev_call_take_lease(pgev_call *call) {
    return call_take_product(call, call->kind->leases);
}
