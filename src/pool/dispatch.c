#include "pool/dispatch.h"

#include "base/error.h"
#include "pool/execute.h"
#include "pool/lease.h"
#include "pool/pool.h"
#include "pool/trip.h"

enum {
    /* After this long unheard, look whether the server has hung up; after the second, ask it. */
    LOOK_AFTER_MS = 1,
    PING_AFTER_MS = 10000,
    /* A trip this much older than a round trip may be stalled. */
    YOUNG_MS = 1
};

/* ---- Ways ---- */

static bool may_be_guarded(const pgev_call *call) {
    const pgev_pool *pool = call->lane->pool;
    return call->count > 0 && call->count <= TRIP_STATEMENTS && !call->stalled &&
           call->param_bytes <= SHARED_PARAM_BYTES && call->lane == &pool->lanes[LANE_MAIN] &&
           pool->config->pipeline && !pool->pooled;
}

way dispatch_way(const pgev_call *call, double now, load *cost) {
    if (!may_be_guarded(call))
        return WAY_UNGUARDED;
    load sum = {call->count, 0, (double)call->param_bytes};
    bool known = !call->alone && !call->executed, suspect = false;
    for (size_t i = 0; i < call->count; i++) {
        const stmt *s = call->parts[i].stmt;
        if (!(s->scan.flags & SQL_SHAREABLE) || s->history.slow)
            return WAY_UNGUARDED;
        suspect |= history_suspect(&s->history, now);
        known &= s->history.runs && stmt_described(s);
        sum.ms += s->history.ms;
        sum.bytes += s->history.bytes;
    }
    if (cost)
        *cost = sum;
    if (!load_fits(sum))
        return WAY_UNGUARDED;
    if (suspect)
        return WAY_SUSPECT;
    const stmt *first = call->parts[0].stmt;
    bool groups = call->count == 1 && first->cleared && now >= first->group_after;
    return !known ? WAY_ALONE : groups ? WAY_GROUPED : WAY_PIPELINED;
}

/* ---- Choosing a call ---- */

typedef struct choice {
    pgev_call *call;
    way how;
    load cost;
    bool may_be_unguarded;
} choice;

/* What is known of a statement may have changed while its calls waited. */
static choice first_fast(lane *l, double now) {
    choice c = {0};
    while ((c.call = call_first(&l->fast.calls))) {
        execute_refresh_stale(c.call, now);
        c.how = dispatch_way(c.call, now, &c.cost);
        if (c.how >= WAY_ALONE)
            break;
        queue_push(lane_queue(l, c.how), c.call);
    }
    return c;
}

static bool room_for_unguarded(lane *l, double now) {
    size_t cap = plan_unguarded_cap(&l->arrivals, now, l->size), running = 0;
    if (l->in_state[SLOT_BUSY] < cap)
        return true;
    LANE_EACH_SLOT (s, l)
        running += s->call && !s->guarded && !s->lease;
    if (running >= cap && cap < l->size && l->slow.size)
        lane_wake_at(l, l->arrivals.until);
    return running < cap;
}

static void prefer_older(choice *c, const queue *q) {
    pgev_call *other = call_first(&q->calls);
    if (other && (!c->call || other->submitted < c->call->submitted)) {
        c->call = other;
        c->how = WAY_UNGUARDED;
    }
}

/* The call that has waited longest, of those that may start. */
static choice choose(lane *l, double now) {
    choice c = first_fast(l, now);
    if ((c.how >= WAY_PIPELINED || l->suspect.size) && now >= l->arrivals.until)
        arrivals_add(&l->arrivals, now);
    c.may_be_unguarded = room_for_unguarded(l, now);
    if (c.may_be_unguarded) {
        prefer_older(&c, &l->slow);
        prefer_older(&c, &l->suspect);
    }
    prefer_older(&c, &l->leases);
    if (!c.call && (c.call = call_first(&l->suspect.calls)))
        c.how = WAY_ALONE;
    return c;
}

/* ---- Starting it ---- */

static void take(lane *l, pgev_call *call, double now) {
    queue_leave(call);
    if (call->started == 0) {
        call->started = now;
        l->pool->totals.acquire_total++;
    }
}

static void start_alone(slot *s, pgev_call *call, bool guarded, double now) {
    take(s->lane, call, now);
    slot_move(s, SLOT_BUSY);
    s->guarded = guarded;
    call->kind->start(call, s);
    slot_review(s);
}

/* Sends a share of the fast calls, as one of `takers` connections. */
static void start_trip(slot *s, size_t takers, double now) {
    lane *l = s->lane;
    size_t share = (l->fast.size + takers - 1) / takers;
    size_t syncs = s->wire.segments, most_syncs = plan_most_syncs(l->round_trip);
    load aboard = {0};
    trip t;
    trip_init(&t);
    for (choice c; share > 0 && (c = first_fast(l, now)).call; share--) {
        syncs += c.how != WAY_GROUPED;
        if (c.how < WAY_PIPELINED || syncs > most_syncs || !load_add(&aboard, c.cost))
            break;
        take(l, c.call, now);
        trip_add(&t, c.call, c.how == WAY_GROUPED);
    }
    slot_move(s, SLOT_BUSY);
    trip_send(&t, s, now);
    slot_review(s);
}

/* The guard protects neighbours. A call with none, on a quiet pool, need not risk a rerun. */
static bool needs_no_guard(const slot *s, const choice *c) {
    const lane *l = s->lane;
    if (l->fast.size > 1 || !c->may_be_unguarded || s->session.timeout == GUARD_MS)
        return false;
    if (l->in_state[SLOT_BUSY])
        LANE_EACH_SLOT (other, l)
            if (other->shared)
                return false;
    return true;
}

/* Changing a session's timeout costs a statement, so prefer one that has the right one. */
static slot *pick_idle(const lane *l, const choice *c) {
    bool guard = c->how >= WAY_PIPELINED;
    if (!guard || l->fast.size > 1)
        LIST_EACH (node, &l->idle)
            if ((OWNER(node, slot, link)->session.timeout == GUARD_MS) == guard)
                return OWNER(node, slot, link);
    return OWNER(l->idle.next, slot, link);
}

static void use_idle(lane *l, const choice *c, double now) {
    slot *s = pick_idle(l, c);
    if (now - s->heard > LOOK_AFTER_MS)
        conn_poll(&s->conn);
    if (s->state != SLOT_IDLE)
        return;
    if (now - s->heard > PING_AFTER_MS)
        slot_ping(s);
    else if (c->how >= WAY_PIPELINED && !needs_no_guard(s, c))
        start_trip(s,
                   plan_takers(c->cost.ms * (double)l->fast.size, l->in_state[SLOT_IDLE],
                               l->in_state[SLOT_BUSY]),
                   now);
    else
        start_alone(s, c->call, c->how == WAY_ALONE && !c->may_be_unguarded, now);
}

static bool may_follow(const slot *s, const choice *c, double now) {
    const pgev_call *oldest = call_first(&s->calls);
    if (!oldest || oldest->finished || s->retiring || s->conn.writing ||
        now - oldest->sent > s->lane->round_trip + YOUNG_MS)
        return false;
    if (c->how >= WAY_PIPELINED)
        return s->shared && s->awaited < TRIP_STATEMENTS &&
               s->wire.segments < plan_most_syncs(s->lane->round_trip);
    return lease_may_follow(s, c->call);
}

/* Sends it behind other work, on the connection that has least. */
static bool use_busy(lane *l, const choice *c, double now) {
    slot *best = NULL;
    size_t takers = 0;
    if (c->how < WAY_PIPELINED && !c->call->kind->leases)
        return false;
    LANE_EACH_SLOT (s, l) {
        if (!may_follow(s, c, now))
            continue;
        takers++;
        if (!best || s->awaited < best->awaited)
            best = s;
    }
    if (best && c->how >= WAY_PIPELINED)
        start_trip(best, takers, now);
    else if (best)
        start_alone(best, c->call, false, now);
    return best;
}

/* Whoever holds a connection cannot give it back while the thread blocks. */
static void refuse_hopeless(const lane *l, const queue *q) {
    LANE_EACH_SLOT (s, l)
        if (!s->lease)
            return;
    LIST_EACH (node, &q->calls) {
        pgev_call *call = OWNER(node, pgev_call, link);
        if (call->awaited)
            call_finish(call, error_new(PGEV_E_POOL_EXHAUSTED,
                                        "every connection for blocking "
                                        "calls is held by a transaction or a cursor"));
    }
}

void dispatch(loop_task *task) {
    lane *l = OWNER(task, lane, dispatcher);
    lane_check_fork(l);
    if (lane_waiting(l)) {
        double now = pgev_now();
        lane_grow(l, now);
        for (choice c; lane_waiting(l) && (c = choose(l, now)).call;) {
            if (l->in_state[SLOT_IDLE])
                use_idle(l, &c, now);
            else if (!use_busy(l, &c, now))
                break;
        }
    }
    if (lane_waiting(l) && l == &l->pool->lanes[LANE_BLOCKING]) {
        refuse_hopeless(l, &l->slow);
        refuse_hopeless(l, &l->leases);
    }
    pool_review(l->pool);
}
