#include "pool/policy.h"

#include <math.h>

enum {
    /* For this long after a short statement, one connection is kept for the next. That spans the
     * ticks of a game. */
    RESERVE_MS = 1000,
    /* A pipeline that is this much older than a round trip may be stalled. */
    YOUNG_MS = 1,
    /* Each takes a cancel of its own to stop. */
    MOST_READ_SEGMENTS = 16
};

/* With each write's share of the commit below this, a second group commit in flight is worth its
 * flush. */
#define CHEAP_COMMIT_MS 0.02

/* Waking a backend is worth it for this much work. */
#define WAKING_MS 0.08

/* A read this cheap costs the server little more than it costs this process, so on a short link
 * two backends keep up, and more would only split the merges. Each takes GATHER_MS of them. */
#define CHEAP_READ_MS 0.01
#define GATHER_MS 1.0

/* What the connections are doing. */
typedef struct census {
    size_t unguarded; /* they run something that nothing bounds */
    size_t writing;   /* they carry writes, whose commits may yet stall */
    server *group_committer;
} census;

static census take_census(const subpool *sub, double now) {
    census c = {0};
    if (!server_set_busy(&sub->servers))
        return c;
    EACH_SERVER (s, sub) {
        const pgev_call *oldest = call_first(&s->calls);
        bool writes = s->state == SERVER_PIPELINED && s->carries != PIPELINE_READS;
        bool overdue = writes && oldest && now - oldest->sent > s->set->round_trip + GUARD_MS;
        c.unguarded += overdue || (s->state == SERVER_EXCLUSIVE && s->call && !s->guarded);
        c.writing += writes && !overdue;
        if (writes && s->carries == PIPELINE_GROUP_COMMIT)
            c.group_committer = s;
    }
    return c;
}

/* ---- Pipelines ---- */

/* With fewer than two backends at work the server would idle while this process handles answers. */
size_t policy_takers(double work_ms, bool gathers, size_t idle, bool any_busy) {
    double wanted = work_ms / (gathers ? GATHER_MS : WAKING_MS);
    return (size_t)fmin(fmax(wanted, any_busy ? 1 : 2), (double)idle);
}

static size_t waiting_with(const candidate *c) {
    return c->call->queue->size;
}

static decision pipeline_on(server *s, const candidate *c, size_t takers) {
    return (decision){.action = ACTION_PIPELINE,
                      .server = s,
                      .first = *c,
                      .share = (waiting_with(c) + takers - 1) / takers};
}

static decision alone_on(server *s, const candidate *c, bool guarded) {
    return (decision){
        .action = s ? ACTION_ALONE : ACTION_WAIT, .server = s, .first = *c, .guarded = guarded};
}

static server *first_idle(const subpool *sub) {
    const list *idle = &sub->servers.idle;
    return list_empty(idle) ? NULL : OWNER(idle->next, server, link);
}

/* Whether anything may go behind what the connection is doing. */
static bool is_open_to_more(const server *s) {
    const pgev_call *oldest = call_first(&s->calls);
    return oldest && !call_is_done(oldest) && !s->close_needed && !s->barrier && !s->conn.writing &&
           !s->watchdog.cancel;
}

static bool is_young(const server *s, double now) {
    return now - call_first(&s->calls)->sent <= s->set->round_trip + YOUNG_MS;
}

static bool takes_more_of(const server *s, const candidate *c) {
    return s->state == SERVER_PIPELINED && s->carries == pipeline_kind_of(c->mode) &&
           is_open_to_more(s) && !s->backend.behind_pooler && !session_needs_upkeep(s) &&
           !(c->call->lessons & CALL_SKIPPED) && s->expected_ms + c->cost.ms <= PIPELINE_MS;
}

/* Of those whose pipeline the call may follow, the one with least to do. */
static server *best_to_follow(const subpool *sub, const candidate *c, double now, size_t *count) {
    server *best = NULL;
    *count = 0;
    if (!sub->servers.in_state[SERVER_PIPELINED])
        return NULL;
    EACH_SERVER (s, sub) {
        if (!takes_more_of(s, c) || !is_young(s, now) ||
            s->awaited >= (size_t)2 * PIPELINE_STATEMENTS ||
            (c->mode == SEND_READ && s->pending.segments >= MOST_READ_SEGMENTS))
            continue;
        ++*count;
        if (!best || s->awaited < best->awaited)
            best = s;
    }
    return best;
}

/* The guard protects neighbours. A call with none, on a quiet pool, need not risk a rerun. */
static bool needs_no_guard(const subpool *sub, const server *s, const candidate *c,
                           bool only_reserve_left) {
    return waiting_with(c) == 1 && !sub->servers.in_state[SERVER_PIPELINED] && !only_reserve_left &&
           s->session.timeout != TIMEOUT_GUARD;
}

static decision share(const subpool *sub, const candidate *c, server *idle, bool only_reserve_left,
                      double now) {
    const server_set *set = &sub->servers;
    size_t followable;
    server *busy = best_to_follow(sub, c, now, &followable);
    double work_ms = c->cost.ms * (double)waiting_with(c);
    bool gathers =
        c->mode == SEND_READ && c->cost.ms < CHEAP_READ_MS && set->round_trip < GATHER_MS / 2;
    /* A connection that mostly waits for the network can take more, and the idle ones stay free for
     * other kinds of work. */
    double room_ms = set->round_trip / 4 + (gathers ? GATHER_MS : 0);
    if (busy && (!idle || busy->expected_ms + work_ms < room_ms))
        return pipeline_on(busy, c, idle ? 1 : followable);
    if (!idle)
        return (decision){.action = ACTION_WAIT};
    if (needs_no_guard(sub, idle, c, only_reserve_left))
        return alone_on(idle, c, false);
    return pipeline_on(
        idle, c, policy_takers(work_ms, gathers, set->in_state[SERVER_IDLE], server_set_busy(set)));
}

/* A pool's group commits keep to one connection, so that they cannot deadlock each other. The
 * writes that come during one flush make the next group. */
static decision share_commit(const subpool *sub, const candidate *c, server *committer,
                             server *idle) {
    bool overlaps = c->cost.ms < CHEAP_COMMIT_MS;
    if (!committer && idle)
        return pipeline_on(idle, c, overlaps ? 2 : 1);
    if (committer && takes_more_of(committer, c) && committer->pending.segments == 1 &&
        (overlaps || committer->expected_ms < sub->servers.round_trip))
        return pipeline_on(committer, c, 1);
    return (decision){.action = ACTION_WAIT};
}

/* ---- Calls that go alone ---- */

static server *for_lease(const subpool *sub, const candidate *c, double now) {
    if (first_idle(sub))
        return first_idle(sub);
    EACH_SERVER (s, sub)
        if (is_open_to_more(s) && is_young(s, now) && lease_may_follow(c->call->product, s))
            return s;
    return NULL;
}

/* ---- Choosing ---- */

typedef struct situation {
    const subpool *sub;
    census census;
    double now;
    bool only_reserve_left; /* all other connections are held by what nothing bounds */
} situation;

/* Sets *yields if the call cannot start for a reason of its own, so that younger ones may.
 * Otherwise they wait too, and the connections that they would have kept busy become idle. */
static decision decide_for(const situation *at, queue_name name, const candidate *c, bool *yields) {
    const subpool *sub = at->sub;
    server *idle = first_idle(sub);
    switch (name) {
    case QUEUE_LEASES:
        return alone_on(for_lease(sub, c, at->now), c, false);
    case QUEUE_READS:
        return share(sub, c, idle, at->only_reserve_left, at->now);
    case QUEUE_WRITES:
    case QUEUE_GROUP_COMMITS: {
        /* A slow disk or a lost standby stalls every write, so reads keep one connection. */
        bool at_limit = at->now - sub->last_read < RESERVE_MS && sub->size > 1 &&
                        at->census.writing &&
                        at->census.unguarded + at->census.writing >= sub->size - 1;
        *yields = at_limit || (name == QUEUE_GROUP_COMMITS && at->census.group_committer);
        return name == QUEUE_WRITES
                   ? share(sub, c, at_limit ? NULL : idle, at->only_reserve_left, at->now)
                   : share_commit(sub, c, at->census.group_committer, at_limit ? NULL : idle);
    }
    case QUEUE_EXCLUSIVE: {
        /* It may take the last connection, unless its statement may be what holds the others. */
        double since = at->only_reserve_left ? subpool_running_since(sub, c->call) : INFINITY;
        if (!isfinite(since))
            return alone_on(idle, c, at->only_reserve_left && c->mode == SEND_ALONE);
        *yields = true;
        return (decision){.action = at->now - since >= GUARD_MS ? ACTION_DEFER : ACTION_WAIT,
                          .first = *c,
                          .retry_at = since + GUARD_MS};
    }
    default:
        *yields = at->only_reserve_left;
        return *yields ? (decision){.retry_at = sub->last_short + RESERVE_MS}
                       : alone_on(idle, c, false);
    }
}

/* The queue, of those not passed over, whose first call has waited longest; else QUEUES. */
static queue_name oldest_of(const candidate firsts[QUEUES], unsigned passed_over) {
    queue_name oldest = QUEUES;
    for (queue_name name = 0; name < QUEUES; name++)
        if (firsts[name].call && !(passed_over >> name & 1) &&
            (oldest == QUEUES || firsts[name].call->submitted < firsts[oldest].call->submitted))
            oldest = name;
    return oldest;
}

decision policy_decide(const subpool *sub, const candidate firsts[QUEUES], double now) {
    /* Inspections and calls take turns. Until a connection is idle, nothing keeps one busy. */
    if (subpool_may_inspect(sub) && !(sub->inspected_last && subpool_waiting(sub)))
        return (decision){.action = first_idle(sub) ? ACTION_INSPECT : ACTION_WAIT,
                          .server = first_idle(sub)};
    situation at = {.sub = sub, .census = take_census(sub, now), .now = now};
    bool reserved = now - sub->last_short < RESERVE_MS || firsts[QUEUE_READS].call ||
                    firsts[QUEUE_WRITES].call || firsts[QUEUE_STALLING].call;
    at.only_reserve_left = reserved && sub->size > 1 && at.census.unguarded >= sub->size - 1;
    double retry_at = INFINITY;
    /* The two kinds of slow call take turns, so that a pile of one does not shut out the other. */
    unsigned passed_over =
        firsts[QUEUE_SLOW].call && firsts[QUEUE_STALLING].call ? 1u << sub->last_slow_queue : 0;
    for (queue_name name; (name = oldest_of(firsts, passed_over)) != QUEUES;
         passed_over |= 1u << name) {
        bool yields = false;
        decision d = decide_for(&at, name, &firsts[name], &yields);
        if (d.action != ACTION_WAIT || !yields)
            return d;
        retry_at = d.retry_at > now ? fmin(retry_at, d.retry_at) : retry_at;
    }
    if (firsts[QUEUE_STALLING].call && first_idle(sub)) /* no one else wants the last connection */
        return alone_on(first_idle(sub), &firsts[QUEUE_STALLING], true);
    return (decision){.retry_at = isfinite(retry_at) ? retry_at : 0};
}
