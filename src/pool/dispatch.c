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
    server_use_exclusively(d->server, d->action == ACTION_TRIAL);
    if (d->action == ACTION_ALONE && d->first.mode <= SEND_TRIAL)
        server_note_stalled(d->server);
    call->kind->start(call, d->server);
}

/* A fenced chain can take undoable calls too. One that has been held up goes only with its own
 * statement, so that another cannot hold it up again. */
static bool may_join(const candidate *first, const candidate *c) {
    if ((first->call->lessons | c->call->lessons) & CALL_HELD_UP &&
        first->call->parts[0].stmt != c->call->parts[0].stmt)
        return false;
    return pipeline_kind_of(c->mode) == pipeline_kind_of(first->mode) ||
           (first->mode == SEND_FENCED && c->mode == SEND_WRITE);
}

static void take_for_pipeline(const candidate *c, list *calls, double now) {
    take(c->call, now);
    call_plan(c->call, c->mode == SEND_DESCRIBE ? ROLE_DESCRIBES : ROLE_RUNS, c->cost.ms);
    call_set_trust(c->call, c->trusts);
    list_append(calls, &c->call->link);
}

/* It takes lane after lane. One that it has begun on and leaves goes to the back, so a backlog of
 * one statement holds up no other. */
static void start_pipeline(const decision *d, double now) {
    queue *q = d->first.call->queue;
    load sum = {.ms = d->server->expected_ms};
    list calls, *passed = &q->calls;
    list_init(&calls);
    for (size_t taken = 0, lanes_passed = 0;
         taken < d->share && passed->next != &q->calls && lanes_passed < PIPELINE_STATEMENTS;) {
        candidate c = taken ? subpool_assess(OWNER(passed->next, pgev_call, link), now) : d->first;
        if (!c.call)
            continue;
        if (!may_join(&d->first, &c)) {
            passed = passed->next;
            lanes_passed++;
        } else if (load_add(&sum, c.cost)) {
            take_for_pipeline(&c, &calls, now);
            taken++;
        } else {
            break;
        }
    }
    pgev_call *next_of_lane = *OWNER(calls.prev, pgev_call, link)->lane;
    if (next_of_lane)
        queue_rotate(next_of_lane);
    pipeline_send(d->server, pipeline_kind_of(d->first.mode), d->first.mode != SEND_FENCED, &calls,
                  now);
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
    if (d.first.call)
        subpool_note_start(sub, d.first.call, now);
    if (d.action == ACTION_PROBE) {
        fence_probe(d.server, d.target, write_chain_withdraw, now);
    } else if (d.action == ACTION_INSPECT) {
        subpool_note_inspection(sub, now);
        inspect_for_cache(d.server);
    } else if (d.action == ACTION_PIPELINE) {
        start_pipeline(&d, now);
    } else {
        start_alone(&d, now);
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
