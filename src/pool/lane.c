#include "pool/lane.h"

#include <math.h>

#include "base/error.h"
#include "base/random.h"
#include "pool/pool.h"

enum {
    /* A handshake costs milliseconds of CPU that cannot be sliced. */
    MOST_DIALS = 4,
    LOOK_AGAIN_MS = 50
};

static size_t open_slots(const lane *l) {
    return l->in_state[SLOT_IDLE] + l->in_state[SLOT_BUSY];
}

static void fail_waiters(lane *l, const pgev_error *why) {
    queue_fail(&l->fast, why);
    queue_fail(&l->suspect, why);
    queue_fail(&l->slow, why);
    queue_fail(&l->leases, why);
}

/* ---- Waiting calls ---- */

pgev_error *lane_overflow_error(const lane *l) {
    return error_new(PGEV_E_POOL_EXHAUSTED, "too many calls are waiting (max_pending is %d)",
                     (int)l->pool->config->max_pending);
}

void lane_check_fork(lane *l) {
    if (l->generation == loop_generation(l->loop))
        return;
    l->generation = loop_generation(l->loop);
    pgev_error why = {.code = PGEV_E_CONNECTION_LOST,
                      .message = "the call belongs to the parent process",
                      .maybe_applied = true};
    LANE_EACH_SLOT (s, l)
        slot_close(s, &why);
    fail_waiters(l, &why);
}

void lane_submit(pgev_call *call, double budget_ms) {
    lane *l = call->lane;
    const pgev_config *config = l->pool->config;
    lane_check_fork(l);
    if (lane_waiting(l) >= (size_t)config->max_pending) {
        call_finish(call, lane_overflow_error(l));
        return;
    }
    call_accept(call, budget_ms, (double)config->acquire_timeout_ms);
    way how = dispatch_way(call, call->submitted, NULL);
    if (how >= WAY_PIPELINED)
        arrivals_add(&l->arrivals, call->submitted);
    queue_push(call->kind->leases ? &l->leases : lane_queue(l, how), call);
    lane_wake(l);
}

void lane_requeue(pgev_call *call) {
    lane *l = call->lane;
    if (call->stalled)
        queue_push(&l->slow, call);
    else
        queue_push_front(&l->fast, call);
    lane_wake(l);
}

static pgev_error *why_unsent(const pgev_call *call, bool past_deadline) {
    const lane *l = call->lane;
    double ms = pgev_call_ms(call);
    if (l->connect_error && (l->connect_failed >= call->submitted || !open_slots(l)))
        return error_copy(l->connect_error);
    if (past_deadline)
        return error_new(PGEV_E_TIMEOUT, "timed out after %.0f ms, waiting for a connection", ms);
    if (!open_slots(l))
        return error_new(PGEV_E_CONNECTION_FAILED, "could not connect within %.0f ms", ms);
    return error_new(PGEV_E_POOL_EXHAUSTED,
                     "no connection was free within %.0f ms (acquire_timeout_ms)", ms);
}

/* connect_timeout_ms is for each address, so by default a call sees the first dial out. */
static bool awaits_first_dial(const lane *l) {
    return !l->pool->config->acquire_timeout_given && !open_slots(l) && !l->connect_error &&
           l->in_state[SLOT_CONNECTING];
}

/* Those that waited for it have the usual time to get their turn. */
static bool just_connected(const lane *l) {
    const pgev_config *config = l->pool->config;
    return !config->acquire_timeout_given && open_slots(l) &&
           pgev_now() < l->first_connected + (double)config->acquire_timeout_ms;
}

void lane_expire(pgev_call *call) {
    lane *l = call->lane;
    bool past_deadline = pgev_now() >= call->deadline;
    if (!past_deadline && call->started > 0) { /* it got its connection in time */
        if (isfinite(call->deadline))
            loop_timer_start(call->loop, &call->timer, call->deadline);
        return;
    }
    if (!past_deadline && (awaits_first_dial(l) || just_connected(l))) {
        loop_timer_start(call->loop, &call->timer,
                         fmin(call->deadline, pgev_now() + LOOK_AGAIN_MS));
        return;
    }
    bool unsent = !call->slot && !call->lease;
    pgev_error *error = unsent ? why_unsent(call, past_deadline)
                               : error_new(PGEV_E_TIMEOUT, "timed out after %.0f ms",
                                           call->deadline - call->submitted);
    l->pool->totals.timeout_total += error->code == PGEV_E_TIMEOUT;
    l->pool->totals.acquire_timeout_total += unsent && call->started == 0;
    if (call->slot)
        lane_doubt(l, call->started);
    call_abandon(call, error);
}

/* ---- Connections ---- */

void lane_wake_at(lane *l, double at) {
    if (l->alarm.at == 0 || at < l->alarm.at)
        loop_timer_start(l->loop, &l->alarm, at);
}

static size_t dials_wanted(const lane *l) {
    size_t ready = l->in_state[SLOT_IDLE] + l->in_state[SLOT_CONNECTING];
    LANE_EACH_SLOT (s, l)
        ready += s->tidying;
    size_t waiting = lane_waiting(l);
    return waiting > ready ? waiting - ready : 0;
}

void lane_grow(lane *l, double now) {
    if (!l->in_state[SLOT_CLOSED] || lane_waiting(l) <= l->in_state[SLOT_IDLE])
        return;
    if (now < l->connect_after) {
        lane_wake_at(l, l->connect_after);
        return;
    }
    size_t at_once = l->connect_error || !open_slots(l) ? 1 : open_slots(l);
    size_t wanted = dials_wanted(l);
    LANE_EACH_SLOT (s, l) {
        size_t dials = l->in_state[SLOT_CONNECTING];
        if (s->state == SLOT_CLOSED && wanted && dials < at_once && dials < MOST_DIALS) {
            slot_connect(s);
            wanted--;
        }
    }
}

void lane_connected(lane *l) {
    if (!open_slots(l))
        l->first_connected = pgev_now();
    pgev_error_free(l->connect_error);
    l->connect_error = NULL;
    l->connect_failures = 0;
    l->connect_after = 0;
    l->pool->totals.create_total++;
}

void lane_connect_failed(lane *l, pgev_error *error, bool permanent) {
    pgev_error_free(l->connect_error);
    l->connect_error = error;
    l->connect_failed = pgev_now();
    l->connect_after =
        l->connect_failed + plan_backoff_ms(++l->connect_failures, random_between(0, 1));
    pool_count_failure(l->pool);
    if (l->connect_failures == 1)
        log_warn(l, LOG_CONNECT, "%s", error->message);
    if (permanent && !open_slots(l))
        fail_waiters(l, error);
}

void lane_doubt(lane *l, double since) {
    LANE_EACH_SLOT (s, l)
        if (s->state == SLOT_IDLE && s->heard < since)
            slot_ping(s);
}

/* ---- Lifetime ---- */

static void on_alarm(loop_timer *timer) {
    lane_wake(OWNER(timer, lane, alarm));
}

bool lane_init(lane *l, pgev_pool *pool, pgev_loop *loop) {
    *l = (lane){.pool = pool,
                .loop = loop_retain(loop),
                .alarm.fire = on_alarm,
                .generation = loop_generation(loop)};
    list_init(&l->idle);
    queue_init(&l->fast);
    queue_init(&l->suspect);
    queue_init(&l->slow);
    queue_init(&l->leases);
    loop_task_init(&l->dispatcher, dispatch);
    loop_task_init(&l->logger, log_deliver);
    l->slots = calloc((size_t)pool->config->pool_size, sizeof(slot));
    if (!l->slots)
        return false;
    l->size = l->in_state[SLOT_CLOSED] = (size_t)pool->config->pool_size;
    LANE_EACH_SLOT (s, l)
        slot_init(s, l);
    return true;
}

bool lane_drained(const lane *l, bool of_leases) {
    LANE_EACH_SLOT (s, l)
        if (s->lease ? of_leases : s->state == SLOT_BUSY)
            return false;
    return l->pending == 0;
}

size_t lane_close(lane *l, const pgev_error *why) {
    size_t dropped = l->pending;
    LANE_EACH_SLOT (s, l) {
        dropped += s->lease != NULL;
        slot_close(s, why);
    }
    fail_waiters(l, why);
    loop_timer_stop(l->loop, &l->alarm);
    loop_task_stop(&l->dispatcher);
    return dropped;
}

void lane_free(lane *l) {
    loop_task_stop(&l->logger);
    pgev_error_free(l->connect_error);
    free(l->slots);
    pgev_loop_free(l->loop);
}
