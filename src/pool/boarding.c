#include "pool/boarding.h"

#include <math.h>

#include "exec/pipeline.h"
#include "pool/twins.h"

enum {
    /* That one pipeline takes or looks for, so that a backlog does not hold up the loop. */
    MOST_TWINS = 2048
};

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
    double costliest_ms;
    leaders leaders;
} boarding;

static void board(boarding *b, const candidate *c, double now) {
    subpool_take(c->call, now);
    call_plan(c->call, c->mode == SEND_DESCRIBE ? ROLE_DESCRIBES : ROLE_RUNS, c->cost.ms);
    call_set_trust(c->call, c->trusts);
    list_append(&b->calls, &c->call->link);
    b->count++;
    b->costliest_ms = fmax(b->costliest_ms, c->cost.ms);
}

static void board_as_twin(boarding *b, pgev_call *call, pgev_call *leader, double now) {
    subpool_take(call, now);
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
double boarding_send_pipeline(const decision *d, double now) {
    queue *q = d->first.call->queue;
    boarding b = {.load.ms = d->server->expected_ms};
    list *passed = &q->calls;
    pgev_call **lane = d->first.call->lane; /* of the last that has boarded */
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
        } else if (try_to_board(&b, &c, d->share, now)) {
            lane = c.call->lane;
        } else {
            break;
        }
    }
    if (*lane && d->first.mode == SEND_READ && b.costliest_ms > WAKING_MS)
        board_later_twins(&b, *lane, true, now);
    if (*lane)
        queue_rotate(*lane);
    pipeline_send(d->server, pipeline_kind_of(d->first.mode), d->first.mode != SEND_FENCED,
                  &b.calls, now);
    return b.costliest_ms;
}

bool boarding_send_with_twins(const decision *d, double now) {
    if (!twins_are_possible(&d->first))
        return false;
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
