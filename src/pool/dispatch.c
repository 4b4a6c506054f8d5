#include "pool/dispatch.h"

#include <math.h>

#include "base/error.h"
#include "exec/pipeline.h"
#include "pool/boarding.h"
#include "server/review.h"

enum {
    /* After this long unheard, look whether the server has hung up; after the second, ask it. */
    LOOK_AFTER_MS = 1,
    PING_AFTER_MS = 10000
};

/* Or a quick call would wait a turn for each statement of a costly backlog. The lanes that are
 * passed keep their order, and have the next turn but one. */
static void let_cheaper_lanes_pass(subpool *sub, queue *q, double started_ms, double now) {
    list *front = &q->calls;
    size_t looked_at = 0;
    if (started_ms <= YOUNG_MS)
        return;
    LIST_EACH (node, &q->calls) {
        if (looked_at++ == PIPELINE_STATEMENTS)
            break;
        if (send_mode_of(OWNER(node, pgev_call, link), &sub->servers, now).cost.ms > started_ms / 2)
            continue;
        list_prepend(front, node);
        front = node;
    }
}

static void start_alone(const decision *d, double now) {
    pgev_call *call = d->first.call;
    server *s = d->server;
    bool is_slow = d->action == ACTION_ALONE && d->first.mode <= SEND_TRIAL;
    if (is_slow && boarding_send_with_twins(d, now)) {
        server_note_stalled(s);
        return;
    }
    subpool_take(call, now);
    server_use_exclusively(s, d->action == ACTION_TRIAL);
    if (is_slow)
        server_note_stalled(s);
    call->kind->start(call, s);
}

static void start_calls(subpool *sub, const decision *d, double now) {
    queue *from = d->first.call->queue;
    subpool_note_start(sub, d->first.call, now);
    if (d->action == ACTION_PIPELINE) {
        let_cheaper_lanes_pass(sub, from, boarding_send_pipeline(d, now), now);
        return;
    }
    start_alone(d, now);
    if (d->first.mode > SEND_TRIAL)
        let_cheaper_lanes_pass(sub, from, d->first.cost.ms, now);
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
    lineup next = subpool_line_up(sub, now);
    decision d = policy_decide(sub, &next, now);
    if (d.action == ACTION_WAIT) {
        if (d.retry_at > 0)
            subpool_wake_at(sub, d.retry_at);
        return false;
    }
    if (!seems_alive(d.server, now))
        return true;
    if (d.action == ACTION_PROBE) {
        fence_probe(d.server, d.target, write_chain_withdraw, now);
    } else if (d.action == ACTION_INSPECT) {
        subpool_note_inspection(sub, now);
        inspect_for_cache(d.server);
    } else {
        start_calls(sub, &d, now);
    }
    server_review(d.server);
    return true;
}

static bool has_work(const subpool *sub) {
    return subpool_waiting(sub) || subpool_has_errands(sub);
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
    if (sub->servers.blocking && sub->servers.in_state[SERVER_LEASED] == sub->size)
        refuse_hopeless(&sub->queues[QUEUE_ALONE]);
}
