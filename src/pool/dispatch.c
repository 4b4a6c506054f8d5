#include "pool/dispatch.h"

#include "base/error.h"
#include "exec/pipeline.h"
#include "pool/policy.h"
#include "pool/twins.h"
#include "server/review.h"

enum {
    /* After this long unheard, look whether the server has hung up; after the second, ask it. */
    LOOK_AFTER_MS = 1,
    PING_AFTER_MS = 10000,
    /* The calls that one pipeline may look at, so that a backlog does not hold up the loop. */
    MOST_TWINS = 2048
};

static void take(pgev_call *call, double now) {
    queue_leave(call);
    if (call_note_started(call, now))
        CONTEXT_COUNT(call->context, acquire_total);
}

/* A fenced chain can take undoable calls too. One that has been held up goes only with its own
 * statement, so that another cannot hold it up again. */
static bool may_join(const candidate *first, const candidate *c) {
    if (((first->call->lessons | c->call->lessons) & CALL_HELD_UP &&
         first->call->parts[0].stmt != c->call->parts[0].stmt) ||
        !call_settings_alike(first->call->settings, c->call->settings))
        return false;
    return pipeline_kind_of(c->mode) == pipeline_kind_of(first->mode) ||
           (first->mode == SEND_FENCED && c->mode == SEND_WRITE);
}

/* A pipeline that is being filled. */
typedef struct boarding {
    list calls;
    load load;
    size_t count, twins;
    leaders leaders;
} boarding;

static void board(boarding *b, const candidate *c, double now) {
    take(c->call, now);
    call_plan(c->call, c->mode == SEND_DESCRIBE ? ROLE_DESCRIBES : ROLE_RUNS, c->cost.ms);
    call_set_trust(c->call, c->trusts);
    list_append(&b->calls, &c->call->link);
    b->count++;
}

static void board_as_twin(boarding *b, pgev_call *call, pgev_call *leader, double now) {
    take(call, now);
    call_set_trust(call, true);
    call_join_leader(call, leader);
    b->twins++;
}

/* Takes the twins that wait further back in the lane that starts with this call. With no guard, the
 * leader's timeout bounds their run. */
static void board_later_twins(boarding *b, pgev_call *call, bool guarded, double now) {
    const pgev_call *last = OWNER(call->peers.prev, pgev_call, peers);
    for (size_t seen = 0; call && seen < MOST_TWINS; seen++) {
        pgev_call *next = call == last ? NULL : OWNER(call->peers.next, pgev_call, peers);
        candidate c = {.call = call, .trusts = call_may_trust(call, now)};
        pgev_call *leader = twins_are_possible(&c) && call->state == CALL_QUEUED
                                ? *twins_find_leader(&b->leaders, call)
                                : NULL;
        if (leader && (guarded || leader->server_ms == call->server_ms))
            board_as_twin(b, call, leader, now);
        call = next;
    }
}

/* False when there is no room for it. A twin takes none. */
static bool try_to_board(boarding *b, const candidate *c, size_t share, double now) {
    pgev_call **leader = c->mode == SEND_READ && twins_are_possible(c)
                             ? twins_find_leader(&b->leaders, c->call)
                             : NULL;
    if (leader && *leader && b->twins < MOST_TWINS) {
        board_as_twin(b, c->call, *leader, now);
        return true;
    }
    if (b->count == share || !load_add(&b->load, c->cost))
        return false;
    board(b, c, now);
    if (leader)
        *leader = c->call;
    return true;
}

/* It takes lane after lane. One that it has begun on and leaves goes to the back, so a backlog of
 * one statement holds up no other. */
static void start_pipeline(const decision *d, double now) {
    queue *q = d->first.call->queue;
    boarding b = {.load.ms = d->server->expected_ms};
    list *passed = &q->calls;
    list_init(&b.calls);
    for (size_t lanes_passed = 0;
         passed->next != &q->calls && lanes_passed < PIPELINE_STATEMENTS;) {
        candidate c =
            b.count ? subpool_assess(OWNER(passed->next, pgev_call, link), now) : d->first;
        if (!c.call)
            continue;
        if (!may_join(&d->first, &c)) {
            passed = passed->next;
            lanes_passed++;
        } else if (!try_to_board(&b, &c, d->share, now)) {
            break;
        }
    }
    const pgev_call *last = OWNER(b.calls.prev, pgev_call, link);
    if (*last->lane && d->first.mode == SEND_READ && last->expected_ms > WAKING_MS)
        board_later_twins(&b, *last->lane, true, now);
    if (*last->lane)
        queue_rotate(*last->lane);
    pipeline_send(d->server, pipeline_kind_of(d->first.mode), d->first.mode != SEND_FENCED,
                  &b.calls, now);
}

/* A slow read has its connection to itself, but for its twins. False if it has none. */
static bool start_with_twins(const decision *d, double now) {
    pgev_call *call = d->first.call;
    boarding b = {0};
    list_init(&b.calls);
    *twins_find_leader(&b.leaders, call) = call;
    board(&b, &d->first, now);
    if (*call->lane)
        board_later_twins(&b, *call->lane, false, now);
    if (b.twins)
        pipeline_send(d->server, PIPELINE_READS, false, &b.calls, now);
    else
        list_remove(&call->link);
    return b.twins;
}

static void start_alone(const decision *d, double now) {
    pgev_call *call = d->first.call;
    server *s = d->server;
    bool is_slow = d->action == ACTION_ALONE && d->first.mode <= SEND_TRIAL;
    if (is_slow && twins_are_possible(&d->first) && start_with_twins(d, now)) {
        server_note_stalled(s);
        return;
    }
    take(call, now);
    server_use_exclusively(s, d->action == ACTION_TRIAL);
    if (is_slow)
        server_note_stalled(s);
    call->kind->start(call, s);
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
