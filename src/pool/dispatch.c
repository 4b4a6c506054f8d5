#include "pool/dispatch.h"

#include "base/error.h"
#include "exec/pipeline.h"
#include "pool/policy.h"
#include "server/review.h"

enum {
    /* After this long unheard, look whether the server has hung up; after the second, ask it. */
    LOOK_AFTER_MS = 1,
    PING_AFTER_MS = 10000
};

static candidate first_guarded(subpool *sub, double now) {
    candidate c = {0};
    c.call = subpool_first_guarded(sub, now, &c.mode, &c.cost);
    return c;
}

static void take(pgev_call *call, double now) {
    queue_leave(call);
    if (call_note_started(call, now))
        CONTEXT_COUNT(call->context, acquire_total);
}

static void start_alone(const decision *d, double now) {
    take(d->call, now);
    server_use_exclusively(d->server, d->guarded);
    d->call->kind->start(d->call, d->server);
}

static void start_pipeline(subpool *sub, const decision *d, double now) {
    size_t syncs = d->server->pending.segments,
           most_syncs = policy_most_syncs(sub->servers.round_trip);
    load sum = {0};
    pipeline p;
    pipeline_init(&p);
    for (size_t left = d->share; left > 0; left--) {
        candidate c = first_guarded(sub, now);
        syncs += c.mode != SEND_GROUPED;
        if (!c.call || c.mode < SEND_PIPELINED || syncs > most_syncs || !load_add(&sum, c.cost))
            break;
        take(c.call, now);
        pipeline_add(&p, c.call, c.mode == SEND_GROUPED);
    }
    pipeline_send(&p, d->server, now);
}

/* A write sent on a dead connection would end as maybe_applied, so an idle one is checked first. */
static bool seems_alive(server *s, double now) {
    if (s->state != SERVER_IDLE || now - s->heard <= LOOK_AFTER_MS)
        return true;
    conn_poll(&s->conn);
    if (s->state == SERVER_IDLE && now - s->heard > PING_AFTER_MS)
        server_ping(s);
    return s->state == SERVER_IDLE;
}

/* False when nothing more can start. */
static bool start_next(subpool *sub, double now) {
    decision d = policy_decide(sub, first_guarded(sub, now), now);
    if (d.retry_at > 0)
        subpool_wake_at(sub, d.retry_at);
    if (d.action == ACTION_WAIT)
        return false;
    if (!seems_alive(d.server, now))
        return true;
    if (d.action == ACTION_PIPELINE)
        start_pipeline(sub, &d, now);
    else
        start_alone(&d, now);
    server_review(d.server);
    return true;
}

/* Whoever holds a connection cannot give it back while the thread blocks. */
static void refuse_hopeless(const queue *q) {
    LIST_EACH (node, &q->calls) {
        pgev_call *call = OWNER(node, pgev_call, link);
        if (call->awaited)
            call_finish(
                call,
                error_new(
                    PGEV_E_POOL_EXHAUSTED,
                    "every connection for blocking calls is held by a transaction or a cursor"));
    }
}

void dispatch(subpool *sub) {
    subpool_check_fork(sub);
    if (!subpool_waiting(sub) && !growth_is_short(sub))
        return;
    double now = pgev_now();
    growth_review(sub, now);
    while (subpool_waiting(sub) && start_next(sub, now))
        ;
    if (sub->servers.blocking && sub->servers.in_state[SERVER_LEASED] == sub->size) {
        refuse_hopeless(&sub->unguarded);
        refuse_hopeless(&sub->leases);
    }
}
