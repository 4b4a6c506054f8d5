#include "pool/policy.h"

#include <math.h>

enum {
    NEARBY_SYNCS = 32,
    SYNCS_PER_MS = 32,
    /* A pipeline that is this much older than a round trip may be stalled. */
    YOUNG_MS = 1
};

/* Waking a backend costs as much as several reads, but with fewer than two at work the server would
 * idle while this process handles their answers. */
size_t policy_takers(double work_ms, size_t idle, bool any_busy) {
    const double worth_waking_ms = 0.08;
    double takers = fmax(work_ms / worth_waking_ms, any_busy ? 1 : 2);
    return (size_t)fmin(takers, (double)idle);
}

size_t policy_most_syncs(double round_trip_ms) {
    return (size_t)fmin(NEARBY_SYNCS + SYNCS_PER_MS * round_trip_ms, PIPELINE_STATEMENTS);
}

/* ---- Choosing a call ---- */

/* While short statements wait or keep arriving, one connection is kept for them. */
static bool has_room_for_unguarded(const subpool *sub, const candidate *first, double now) {
    bool short_ones_wait = (first->call && first->mode >= SEND_PIPELINED) || sub->stalling.size;
    size_t cap = short_ones_wait && sub->size > 1
                     ? sub->size - 1
                     : arrivals_unguarded_cap(&sub->arrivals, now, sub->size);
    if (server_set_busy(&sub->servers) < cap)
        return true;
    size_t running = 0;
    EACH_SERVER (s, sub)
        running += s->state == SERVER_EXCLUSIVE && s->call && !s->guarded;
    return running < cap;
}

static void prefer_older(candidate *c, const queue *q) {
    pgev_call *other = call_first(&q->calls);
    if (other && (!c->call || other->submitted < c->call->submitted))
        *c = (candidate){.call = other, .mode = SEND_UNGUARDED};
}

/* The call that has waited longest, of those that may start. */
static candidate choose_call(const subpool *sub, candidate c, bool may_be_unguarded) {
    if (may_be_unguarded) {
        prefer_older(&c, &sub->unguarded);
        prefer_older(&c, &sub->stalling);
    }
    prefer_older(&c, &sub->leases);
    if (!c.call)
        c = (candidate){.call = call_first(&sub->stalling.calls), .mode = SEND_ALONE};
    return c;
}

/* ---- Choosing a connection ---- */

static decision pipeline_on(server *s, const subpool *sub, size_t takers) {
    return (decision){
        .action = ACTION_PIPELINE, .server = s, .share = (sub->guarded.size + takers - 1) / takers};
}

/* Changing a session's timeout costs a statement, so prefer one that has the right one. */
static server *choose_idle(const subpool *sub, bool guard) {
    const list *idle = &sub->servers.idle;
    if (!guard || sub->guarded.size > 1)
        LIST_EACH (node, idle)
            if ((OWNER(node, server, link)->session.timeout == TIMEOUT_GUARD) == guard)
                return OWNER(node, server, link);
    return OWNER(idle->next, server, link);
}

static decision use_idle(const subpool *sub, const candidate *c, bool may_be_unguarded) {
    const server_set *set = &sub->servers;
    server *s = choose_idle(sub, c->mode >= SEND_PIPELINED);
    /* The guard protects neighbours. A call with none, on a quiet pool, need not risk a rerun. */
    bool has_company = sub->guarded.size > 1 || set->in_state[SERVER_PIPELINED];
    if (c->mode >= SEND_PIPELINED &&
        (has_company || !may_be_unguarded || s->session.timeout == TIMEOUT_GUARD))
        return pipeline_on(s, sub,
                           policy_takers(c->cost.ms * (double)sub->guarded.size,
                                         set->in_state[SERVER_IDLE], server_set_busy(set)));
    return (decision){.action = ACTION_ALONE,
                      .server = s,
                      .call = c->call,
                      .guarded = c->mode == SEND_ALONE && !may_be_unguarded};
}

/* Whether the call may go behind what the connection is doing. */
static bool may_follow(const server *s, const candidate *c, double now) {
    const pgev_call *oldest = call_first(&s->calls);
    if (!oldest || call_is_done(oldest) || s->close_needed || s->conn.writing ||
        now - oldest->sent > s->set->round_trip + YOUNG_MS)
        return false;
    if (c->mode >= SEND_PIPELINED)
        return s->state == SERVER_PIPELINED && s->awaited < PIPELINE_STATEMENTS &&
               s->pending.segments < policy_most_syncs(s->set->round_trip);
    return c->call->kind->leases && lease_may_follow(c->call->product, s);
}

static decision use_busy(const subpool *sub, const candidate *c, double now) {
    server *least_loaded = NULL;
    size_t takers = 0;
    EACH_SERVER (s, sub) {
        if (!may_follow(s, c, now))
            continue;
        takers++;
        if (!least_loaded || s->awaited < least_loaded->awaited)
            least_loaded = s;
    }
    if (!least_loaded)
        return (decision){.action = ACTION_WAIT};
    if (c->mode >= SEND_PIPELINED)
        return pipeline_on(least_loaded, sub, takers);
    return (decision){.action = ACTION_ALONE, .server = least_loaded, .call = c->call};
}

decision policy_decide(const subpool *sub, candidate first, double now) {
    bool may_be_unguarded = has_room_for_unguarded(sub, &first, now);
    candidate c = choose_call(sub, first, may_be_unguarded);
    decision d = !c.call                              ? (decision){.action = ACTION_WAIT}
                 : sub->servers.in_state[SERVER_IDLE] ? use_idle(sub, &c, may_be_unguarded)
                                                      : use_busy(sub, &c, now);
    if (!may_be_unguarded && sub->unguarded.size && now < sub->arrivals.until)
        d.retry_at = sub->arrivals.until;
    return d;
}
