#include "pool/policy.h"

#include <math.h>

/* What the connections are doing. */
typedef struct situation {
    const subpool *sub;
    double now;
    server *idle;        /* the one to use next, or NULL */
    size_t unbounded;    /* they run something that nothing will stop soon */
    size_t moving;       /* those of them that have not stalled */
    size_t writing;      /* they carry guarded writes, whose commits may yet stall */
    bool commit_stalled; /* guarded writes are overdue, so the disk or a standby is slow */
    server *group_committer;
    server *to_probe; /* of those that hold calls up, the one that is due first */
} situation;

static void count_server(situation *at, server *s) {
    bool pipelined = s->state == SERVER_PIPELINED;
    if (s->state == SERVER_LEASED || (!pipelined && !s->call && !s->stalled) ||
        (s->guarded && (!pipelined || s->carries == PIPELINE_READS)))
        return;
    at->unbounded += s->stalled || !s->guarded;
    at->moving += !s->stalled && !s->guarded;
    at->writing += !s->stalled && s->guarded;
    at->commit_stalled |= s->stalled && s->guarded;
    if (pipelined && s->carries == PIPELINE_GROUP_COMMIT)
        at->group_committer = s;
    if (s->stalled && fence_holds_calls_up(s) &&
        (!at->to_probe || s->fence.probe_after < at->to_probe->fence.probe_after))
        at->to_probe = s;
}

static situation survey(const subpool *sub, double now) {
    const list *idle = &sub->servers.idle;
    situation at = {
        .sub = sub, .now = now, .idle = list_empty(idle) ? NULL : OWNER(idle->next, server, link)};
    if (server_set_busy(&sub->servers))
        EACH_SERVER (s, sub)
            count_server(&at, s);
    return at;
}

/* ---- The reserve ---- */

/* Until when the call may not have the last connection; a time that is past if it may.
 *
 * Slow calls leave it to short ones. So do others that nothing bounds, while any of their kind is
 * still moving and will make room. A slow disk or a lost standby stalls every commit, so all that
 * may write leave it to reads while guarded writes are under way. */
static double reserved_until(const situation *at, const candidate *c) {
    const subpool *sub = at->sub;
    size_t others = sub->size - 1;
    bool is_slow = c->mode == SEND_SLOW || c->mode == SEND_TRIAL;
    bool is_unbounded = c->mode == SEND_FENCED || c->mode == SEND_ALONE;
    bool is_guarded_write = c->mode == SEND_WRITE || c->mode == SEND_GROUP_COMMIT;
    if (!others || at->unbounded + at->writing < others ||
        !(is_slow || is_unbounded || is_guarded_write))
        return 0;
    double for_reads = at->writing || at->commit_stalled ? sub->last_read + RESERVE_MS : 0;
    if (at->unbounded >= others && (is_slow || (is_unbounded && at->moving)))
        return fmax(for_reads, subpool_last_rival(sub, c->call) + RESERVE_MS);
    return for_reads;
}

/* ---- Pipelines ---- */

/* Among how many of the idle connections to share the work. With fewer than two backends at it, the
 * server would idle while this process handles answers. */
static size_t takers(const server_set *set, double work_ms, bool gathers) {
    double wanted = work_ms / (gathers ? GATHER_MS : WAKING_MS);
    return (size_t)fmin(fmax(wanted, server_set_busy(set) ? 1 : 2),
                        (double)set->in_state[SERVER_IDLE]);
}

static decision pipeline_on(server *s, const candidate *c, size_t among) {
    return (decision){.action = ACTION_PIPELINE,
                      .server = s,
                      .first = *c,
                      .share = (c->call->queue->size + among - 1) / among};
}

static decision alone_on(server *s, const candidate *c) {
    return (decision){.action = s ? ACTION_ALONE : ACTION_WAIT, .server = s, .first = *c};
}

/* Whether anything may go behind what the connection is doing. */
static bool is_open_to_more(const server *s) {
    const pgev_call *oldest = call_first(&s->calls);
    return oldest && !call_is_done(oldest) && !s->close_needed && !s->barrier && !s->conn.writing &&
           !watchdog_has_stray_cancel(s) && server_may(s, MAY_SEND_AHEAD);
}

static bool is_young(const server *s, double now) {
    return now - call_first(&s->calls)->sent <= s->set->round_trip + YOUNG_MS;
}

static bool takes_more_of(const server *s, const candidate *c) {
    return s->state == SERVER_PIPELINED && s->carries == pipeline_kind_of(c->mode) &&
           s->guarded == (c->mode != SEND_FENCED) && is_open_to_more(s) &&
           s->expected_ms + c->cost.ms <= PIPELINE_MS;
}

/* Of those whose pipeline the call may follow, the one with least to do. */
static server *best_to_follow(const situation *at, const candidate *c, size_t *count) {
    server *best = NULL;
    *count = 0;
    if (!at->sub->servers.in_state[SERVER_PIPELINED] || c->call->lessons & CALL_HELD_UP)
        return NULL;
    EACH_SERVER (s, at->sub) {
        if (!takes_more_of(s, c) || !is_young(s, at->now) ||
            s->awaited >= (size_t)2 * PIPELINE_STATEMENTS)
            continue;
        ++*count;
        if (!best || s->awaited < best->awaited)
            best = s;
    }
    return best;
}

/* A bound protects neighbours. A call with none, on a quiet pool, need not risk a rerun. */
static bool needs_no_bound(const situation *at, const server *idle, const candidate *c) {
    return c->call->queue->size == 1 && !at->sub->servers.in_state[SERVER_PIPELINED] &&
           (!at->unbounded || at->unbounded + 1 < at->sub->size) &&
           idle->session.timeout != TIMEOUT_GUARD;
}

static decision share(const situation *at, const candidate *c, server *idle) {
    const server_set *set = &at->sub->servers;
    size_t followable;
    server *busy = best_to_follow(at, c, &followable);
    /* A cheap read may head a queue of costly ones. */
    double each_ms = fmax(c->cost.ms, c->mode == SEND_READ ? at->sub->usual_read_ms : 0);
    double work_ms = each_ms * (double)c->call->queue->size;
    bool gathers = c->mode == SEND_READ && each_ms < CHEAP_MS && set->round_trip < GATHER_MS / 2;
    /* A connection that mostly waits for the network can take more, and the idle ones stay free for
     * other kinds of work. */
    double room_ms = set->round_trip / 4 + (gathers ? GATHER_MS : 0);
    if (busy && (!idle || busy->expected_ms + work_ms < room_ms))
        return pipeline_on(busy, c, idle ? 1 : followable);
    if (!idle || needs_no_bound(at, idle, c))
        return alone_on(idle, c);
    return pipeline_on(idle, c, takers(set, work_ms, gathers));
}

/* A pool's group commits keep to one connection, so that they cannot deadlock each other. The
 * writes that come during one flush make the next group. If flushes are cheap, two may overlap. */
static decision share_commit(const situation *at, const candidate *c, server *idle) {
    server *committer = at->group_committer;
    bool overlaps = c->cost.ms < CHEAP_MS;
    if (!committer && idle)
        return pipeline_on(idle, c, overlaps ? 2 : 1);
    if (committer && takes_more_of(committer, c) && committer->pending.segments == 1 &&
        (overlaps || committer->expected_ms < at->sub->servers.round_trip))
        return pipeline_on(committer, c, 1);
    return (decision){.action = ACTION_WAIT};
}

static server *for_lease(const situation *at, const candidate *c) {
    if (at->idle)
        return at->idle;
    EACH_SERVER (s, at->sub)
        if (is_open_to_more(s) && is_young(s, at->now) && lease_may_follow(c->call->product, s))
            return s;
    return NULL;
}

/* ---- Choosing ---- */

static void retry_by(double *retry_at, double at) {
    *retry_at = *retry_at > 0 ? fmin(*retry_at, at) : at;
}

/* A trial may cost them another guard's time. */
static bool short_calls_are_late(const lineup *next, double now) {
    for (const candidate *c = next->firsts; c < next->firsts + QUEUES; c++)
        if (c->call && c->mode > SEND_TRIAL && now - c->call->submitted > PIPELINE_MS)
            return true;
    return false;
}

/* Until when a busy write that asks for a group commit waits for its class. Without that, each of
 * its calls would cost a flush. */
static double awaits_class_until(const subpool *sub, const candidate *c) {
    const stmt *st = c->mode == SEND_FENCED ? c->call->parts[0].stmt : NULL;
    return st && !st->proof && st->uses > PIPELINE_STATEMENTS &&
                   call_asks_for_group_commit(c->call) && subpool_is_inspecting(sub)
               ? sub->inspected + 2 * GUARD_MS
               : 0;
}

/* Sets *yields if the call cannot start for a reason of its own, so that other queues may.
 * Otherwise they wait too, and the connections that they would have kept busy become idle. */
static decision decide_for(const situation *at, const candidate *c, const lineup *next,
                           bool *yields) {
    double until = awaits_class_until(at->sub, c);
    if ((*yields = until > at->now))
        return (decision){.retry_at = until};
    until = reserved_until(at, c);
    server *idle = until > at->now ? NULL : at->idle;
    decision d = c->mode == SEND_LEASE          ? alone_on(for_lease(at, c), c)
                 : c->mode == SEND_GROUP_COMMIT ? share_commit(at, c, idle)
                 : send_mode_shares(c->mode)    ? share(at, c, idle)
                                                : alone_on(idle, c);
    *yields = until > at->now || (c->mode == SEND_GROUP_COMMIT && at->group_committer);
    d.retry_at = until > at->now ? until : 0;
    if (until <= at->now || c->mode > SEND_TRIAL || !next->trial.call || at->commit_stalled ||
        short_calls_are_late(next, at->now))
        return d;
    /* Its statement may be quick again, and the other connections may be held for long. */
    *yields = at->now < at->sub->trial_after;
    if (*yields)
        retry_by(&d.retry_at, at->sub->trial_after);
    else if (at->idle)
        return (decision){.action = ACTION_TRIAL, .server = at->idle, .first = next->trial};
    return d;
}

/* Errands go first. Until a connection is idle for one, nothing keeps one busy. */
decision policy_decide(const subpool *sub, const lineup *next, double now) {
    situation at = survey(sub, now);
    double probe_at = at.to_probe ? at.to_probe->fence.probe_after : INFINITY;
    double inspect_at = subpool_inspection_at(sub), retry_at = 0;
    if (now >= fmin(probe_at, inspect_at))
        return (decision){.action = !at.idle          ? ACTION_WAIT
                                    : now >= probe_at ? ACTION_PROBE
                                                      : ACTION_INSPECT,
                          .server = at.idle,
                          .target = at.to_probe};
    if (isfinite(fmin(probe_at, inspect_at)))
        retry_at = fmin(probe_at, inspect_at);
    for (size_t i = 0; i < QUEUES; i++) {
        const candidate *c = &next->firsts[sub->turn_order[i] - sub->queues];
        bool yields = false;
        if (!c->call)
            continue;
        decision d = decide_for(&at, c, next, &yields);
        if (d.action != ACTION_WAIT)
            return d;
        if (d.retry_at > now)
            retry_by(&retry_at, d.retry_at);
        if (!yields)
            break;
    }
    return (decision){.retry_at = retry_at};
}
