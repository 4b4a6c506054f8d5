#include "pool/slot.h"

#include <math.h>

#include "base/error.h"
#include "base/random.h"
#include "pool/decode_keys.h"
#include "pool/execute.h"
#include "pool/lease.h"
#include "pool/pool.h"
#include "pool/watchdog.h"

void slot_move(slot *s, slot_state to) {
    lane *l = s->lane;
    l->in_state[s->state]--;
    l->in_state[to]++;
    s->state = to;
    if (to == SLOT_IDLE)
        list_prepend(&l->idle, &s->link);
    else
        list_remove(&s->link);
    if (to == SLOT_IDLE || to == SLOT_CLOSED) {
        s->guarded = s->shared = s->tidying = s->barrier = false;
        s->undo_depth = 0;
        if (lane_waiting(l) || l->pool->closing)
            lane_wake(l);
    }
}

/* ---- Its calls ---- */

void slot_attach(slot *s, pgev_call *call) {
    list_append(&s->calls, &call->link);
    call->slot = s;
    s->awaited++;
    s->used = s->heard > call->started ? s->heard : call->started;
}

static void slot_detach(pgev_call *call) {
    slot *s = call->slot;
    list_remove(&call->link);
    call->slot = NULL;
    s->awaited -= !call->finished;
    if (s->call == call)
        s->call = NULL;
}

static void count_late(const pgev_call *call, const pgev_error *answer) {
    bool stopped = answer && error_is(answer, "57014");
    pgev_code left = call->error->code;
    if (call->sent == 0 || (left != PGEV_E_TIMEOUT && (left != PGEV_E_CANCELLED || stopped)))
        return;
    call->lane->pool->totals.late_result_total++;
    log_warn(call->lane, LOG_LATE_RESULT, "a call %s, and its late result was dropped: %s",
             left == PGEV_E_TIMEOUT ? "timed out" : "was cancelled",
             stopped  ? "the server had stopped the statement"
             : answer ? answer->message
                      : "it had succeeded");
}

void slot_conclude(pgev_call *call, pgev_error *error) {
    slot_detach(call);
    if (!call->finished) {
        call->lane->pool->totals.timeout_total += error && error->code == PGEV_E_TIMEOUT;
        call_finish(call, error);
        return;
    }
    count_late(call, error);
    pgev_error_free(error);
    call_collect(call);
}

void slot_fail_early(pgev_call *call, pgev_error *error) {
    call_finish(call, error);
    loop_defer(call->loop, &call->slot->slice);
}

void slot_requeue(pgev_call *call) {
    slot_detach(call);
    if (call->finished) {
        call_collect(call);
        return;
    }
    call->sent = 0;
    if (!call->executed) {
        call->at_risk = false;
        call_clear_results(call);
    }
    if (call->lease)
        queue_push_front(&call->lease->waiting, call);
    else
        lane_requeue(call);
}

/* ---- Closing ---- */

static void drop_calls(slot *s, const pgev_error *why) {
    for (pgev_call *call; (call = call_first(&s->calls));) {
        if (call->kind->ends_lease && call->sent == 0) { /* it only waited for the reset */
            slot_conclude(call, NULL);
        } else if (call->finished ||
                   (call->sent == 0 && !call->retried && !call->lease && !s->lane->pool->closed)) {
            call->retried = true; /* it was only being described */
            slot_requeue(call);
        } else {
            slot_conclude(call, error_copy(why));
        }
    }
}

void slot_close(slot *s, const pgev_error *why) {
    if (s->state == SLOT_CLOSED)
        return;
    s->lane->pool->totals.destroy_total += s->state != SLOT_CONNECTING;
    watchdog_close(s);
    connector_stop(&s->connector);
    conn_close(&s->conn);
    drop_calls(s, why);
    copy_free(&s->copy);
    if (s->lease)
        lease_lose(s, why);
    wire_free(&s->wire);
    session_free(s);
    buf_free(&s->encoded);
    buf_free(&s->arguments);
    buf_free(&s->unknown_types);
    loop_task_stop(&s->slice);
    loop_timer_stop(s->lane->loop, &s->expiry);
    s->retiring = false;
    slot_move(s, SLOT_CLOSED);
}

static void retire(slot *s) {
    s->lane->pool->totals.eviction_total++;
    slot_close(s, NULL);
}

static void fail_connect(slot *s, const pgev_error *why, bool permanent) {
    pgev_error failure = *why;
    if (failure.code != PGEV_E_AUTH_FAILED)
        failure.code = PGEV_E_CONNECTION_FAILED;
    failure.position = 0;
    slot_close(s, NULL);
    lane_connect_failed(s->lane, error_copy(&failure), permanent);
}

/* ---- The way back to the pool ---- */

static void release(slot *s) {
    s->tidying = !s->retiring && session_tidy(s);
    if (s->tidying)
        return;
    drop_calls(s, NULL);
    if (!s->retiring && dialed_on_target(&s->conn.link)) {
        slot_move(s, SLOT_IDLE);
        return;
    }
    if (!dialed_on_target(&s->conn.link))
        lane_doubt(s->lane, INFINITY);
    retire(s);
}

/* After a blocking call nothing may run its lane for long, and the locks must not wait for that. */
static bool would_keep_locks(const slot *s) {
    const session *state = &s->session;
    if (s->lane != &s->lane->pool->lanes[LANE_BLOCKING] || s->lease || s->awaited || s->tidying)
        return false;
    if (s->call || s->cancel || s->wire.segments)
        return state->in_transaction || state->dirty;
    return state->in_transaction && state->dirty; /* which takes two steps to undo */
}

void slot_review(slot *s) {
    if (s->state != SLOT_BUSY)
        return;
    if (s->lease)
        lease_pump(s);
    if (would_keep_locks(s))
        retire(s);
    else if (!s->lease && !s->call && !s->wire.segments && !s->cancel)
        release(s);
    watchdog_review(s);
}

void slot_ping(slot *s) {
    slot_move(s, SLOT_BUSY);
    s->tidying = true;
    wire_command(s, "");
    wire_sync(s, wire_retire_on_fault, 0);
    conn_flush(&s->conn);
    watchdog_expect_prompt_answer(s);
}

static void on_expiry(loop_timer *timer) {
    slot *s = OWNER(timer, slot, expiry);
    double now = pgev_now();
    if (s->state == SLOT_CONNECTING) {
        fail_connect(s, &(pgev_error){.message = "could not connect: the server went silent"},
                     false);
        return;
    }
    double idle_until = (s->state == SLOT_IDLE ? s->used : now) + s->idle_limit;
    double next = fmin(s->retire_at, idle_until);
    if (now < next)
        loop_timer_start(s->lane->loop, timer, next);
    else if (s->state == SLOT_IDLE)
        retire(s);
    else
        s->retiring = true;
}

/* ---- The connection's events ---- */

static void on_result(conn *c, PGresult *result) {
    slot *s = OWNER(c, slot, conn);
    if (wire_take(s, result)) {
        s->give_up_at = 0;
        s->barrier &= s->wire.segments > 0;
        slot_review(s);
    } else if (c->mode != CONN_PIPELINE) {
        slot_review(s); /* a COPY may have begun */
    }
}

/* Takes error, which is for call alone. */
static void close_for_size(slot *s, pgev_call *call, pgev_error *error) {
    if (call && !call->finished)
        call_finish(call, error);
    else
        pgev_error_free(error);
    slot_close(s, &(pgev_error){.code = PGEV_E_CONNECTION_LOST,
                                .message = "the connection was closed to stop a result that was "
                                           "too large"});
}

static void on_lost(conn *c, pgev_error *why) {
    slot *s = OWNER(c, slot, conn);
    lane *l = s->lane;
    if (s->state == SLOT_CONNECTING) {
        fail_connect(s, why, false);
    } else if (why->code == PGEV_E_RESULT_TOO_LARGE) {
        close_for_size(s, wire_next_call(s), error_copy(why));
    } else {
        l->pool->totals.health_check_failures_total++;
        pool_count_failure(l->pool);
        if (s->awaited || s->lease)
            log_warn(l, LOG_LOSS, "lost a connection that was in use: %s", why->message);
        slot_close(s, why);
        lane_doubt(l, INFINITY);
    }
    pgev_error_free(why);
}

static void resume(slot *s) {
    if (s->call)
        s->call->kind->resume(s->call, s);
    else
        copy_discard_rows(s);
    slot_review(s);
}

static void on_progress(conn *c) {
    resume(OWNER(c, slot, conn));
}

static void on_slice(loop_task *task) {
    resume(OWNER(task, slot, slice));
}

/* libpq would keep all of it, so only closing stops the growth. A guard bounds it anyway. */
static void on_receiving(conn *c, size_t bytes) {
    slot *s = OWNER(c, slot, conn);
    pgev_call *call = s->call;
    if (call && !s->guarded &&
        bytes + call->result_bytes > (size_t)s->lane->pool->config->max_result_bytes)
        close_for_size(s, call, execute_too_large(call));
}

static void on_notice(conn *c, const char *severity, const pgev_error *notice) {
    log_notice(OWNER(c, slot, conn)->lane, severity, notice);
}

/* ---- Connecting ---- */

/* Jitter keeps connections that were opened together from closing together. */
static double jittered(int64_t limit_ms) {
    return limit_ms ? (double)limit_ms * random_between(0.85, 1) : INFINITY;
}

static void end_set_up(slot *s, size_t index, const fault *f) {
    (void)index;
    const pgev_config *config = s->lane->pool->config;
    if (f->error) {
        fail_connect(s, f->error, !pgev_code_retryable(f->error->code));
        return;
    }
    s->lane->round_trip = s->heard - s->used;
    s->used = s->heard;
    s->idle_limit = jittered(config->idle_timeout_ms);
    s->retire_at = s->heard + jittered(config->max_lifetime_ms);
    loop_timer_stop(s->lane->loop, &s->expiry);
    if (config->idle_timeout_ms || config->max_lifetime_ms)
        loop_timer_start(s->lane->loop, &s->expiry, fmin(s->retire_at, s->heard + s->idle_limit));
    lane_connected(s->lane);
    slot_move(s, SLOT_BUSY);
}

static void on_dialed(void *data, dialed *connection, dial_failure *failure) {
    static const conn_events events = {.result = on_result,
                                       .lost = on_lost,
                                       .progress = on_progress,
                                       .receiving = on_receiving,
                                       .notice = on_notice};
    slot *s = data;
    if (failure) {
        fail_connect(s, failure->error, failure->permanent);
        pgev_error_free(failure->error);
        return;
    }
    conn_open(&s->conn, s->lane->loop, connection, &events);
    s->used = pgev_now();
    loop_timer_start(s->lane->loop, &s->expiry,
                     s->used + (double)s->lane->pool->config->connect_timeout_ms);
    decode_keys_check(s);
    session_set_up(s);
    wire_sync(s, end_set_up, 0);
    conn_flush(&s->conn);
}

void slot_connect(slot *s) {
    slot_move(s, SLOT_CONNECTING);
    connector_start(&s->connector);
}

void slot_init(slot *s, lane *l) {
    *s = (slot){.lane = l, .expiry.fire = on_expiry};
    list_init(&s->link);
    list_init(&s->calls);
    loop_task_init(&s->slice, on_slice);
    connector_init(&s->connector, l, &l->pool->config->options, on_dialed, s);
    watchdog_init(s);
}
