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

static void take(pgev_call *call, double now) {
    queue_leave(call);
    if (call_note_started(call, now))
        CONTEXT_COUNT(call->context, acquire_total);
}

static void start_alone(const decision *d, double now) {
    pgev_call *call = d->first.call;
    take(call, now);
    server_use_exclusively(d->server, d->guarded);
    call->kind->start(call, d->server);
}

static void start_pipeline(subpool *sub, const decision *d, double now) {
    queue_name name = (queue_name)(d->first.call->queue - sub->queues);
    load sum = {.ms = d->server->expected_ms};
    list calls;
    list_init(&calls);
    candidate c = d->first;
    for (size_t left = d->share; c.call && load_add(&sum, c.cost);
         c = subpool_first(sub, name, now)) {
        take(c.call, now);
        call_expect(c.call, c.cost.ms);
        list_append(&calls, &c.call->link);
        if (--left == 0)
            break;
    }
    pipeline_send(d->server, pipeline_kind_of(d->first.mode), &calls, now);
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
    candidate firsts[QUEUES];
    subpool_firsts(sub, firsts, now);
    decision d = policy_decide(sub, firsts, now);
    if (d.action == ACTION_WAIT) {
        if (d.retry_at > 0)
            subpool_wake_at(sub, d.retry_at);
        return false;
    }
    if (d.action == ACTION_DEFER) {
        history_note_overrun(&d.first.call->parts[0].stmt->history);
        return true;
    }
    if (!seems_alive(d.server, now))
        return true;
    subpool_note_start(sub, &d.first);
    if (d.action == ACTION_INSPECT)
        inspect_statement(d.server, cache_take_due(&sub->context->cache));
    else if (d.action == ACTION_PIPELINE)
        start_pipeline(sub, &d, now);
    else
        start_alone(&d, now);
    server_review(d.server);
    return true;
}

static bool has_work(const subpool *sub) {
    return subpool_waiting(sub) || subpool_may_inspect(sub);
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
    if (!has_work(sub) && !growth_is_short(sub))
        return;
    double now = pgev_now();
    growth_review(sub, now);
    while (has_work(sub) && start_next(sub, now))
        ;
    if (sub->servers.blocking && sub->servers.in_state[SERVER_LEASED] == sub->size) {
        refuse_hopeless(&sub->queues[QUEUE_SLOW]);
        refuse_hopeless(&sub->queues[QUEUE_LEASES]);
    }
}
