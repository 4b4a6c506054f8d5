#include "server/lifecycle.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/random.h"
#include "server/decode_keys.h"
#include "server/review.h"

enum {
    MOST_EXCESS_BYTES = 256 << 20 /* past max_result_bytes, for the sake of a call's neighbours */
};

static void fail_connect(server *s, const pgev_error *why, bool permanent) {
    pgev_error failure = *why;
    if (failure.code != PGEV_E_AUTH_FAILED)
        failure.code = PGEV_E_CONNECTION_FAILED;
    failure.position = 0;
    server_close(s, NULL);
    s->set->events->connect_failed(s, error_copy(&failure), permanent);
}

/* ---- The connection's events ---- */

static void end_segment(server *s, answered_segment *done) {
    server_note_heard(s);
    if (s->pending.count == 0) {
        session_observe(s);
        prepared_note_quiet(s);
    }
    watchdog_note_error(s, done->failure.error);
    done->end(s, done->index, &done->failure);
    if (done->failure.error)
        pgev_error_free(done->failure.error);
    watchdog_note_answer(s);
}

static void on_result(conn *c, PGresult *result) {
    server *s = OWNER(c, server, conn);
    answered_segment done;
    bool ended = pending_take(s, result, &done);
    if (ended)
        end_segment(s, &done);
    if (ended || c->mode != CONN_PIPELINE) /* else a COPY may have begun */
        server_review(s);
}

pgev_error *result_too_large_error(const context *ctx) {
    return error_new(PGEV_E_RESULT_TOO_LARGE,
                     "the result is larger than max_result_bytes (%" PRId64 "): use a cursor",
                     ctx->config->max_result_bytes);
}

/* The error is for that call and its twins alone. */
static void close_for_size(server *s, pgev_call *call, const pgev_error *error) {
    for (pgev_call *each = call; each; each = call_next_twin(call, each))
        if (!call_is_done(each))
            call_finish(each, error_copy(error));
    server_close(
        s,
        &(pgev_error){.code = PGEV_E_CONNECTION_LOST,
                      .message = "the connection was closed to stop a result that was too large"});
}

static void on_lost(conn *c, pgev_error *why) {
    server *s = OWNER(c, server, conn);
    if (s->state == SERVER_CONNECTING) {
        fail_connect(s, why, false);
    } else if (why->code == PGEV_E_RESULT_TOO_LARGE) {
        close_for_size(s, pending_next_call(s), why);
    } else {
        CONTEXT_COUNT(s->context, health_check_failures_total);
        context_count_connection_failure(s->context);
        if (s->awaited || s->state == SERVER_LEASED)
            log_warn(&s->set->logger, LOG_LOSS, "lost a connection that was in use: %s",
                     why->message);
        server_close(s, why);
        server_set_doubt(s->set, INFINITY);
    }
    pgev_error_free(why);
}

static void resume(server *s) {
    if (s->call)
        s->call->kind->resume(s->call, s);
    else
        copy_mode_discard_rows(s);
    server_review(s);
}

static void on_progress(conn *c) {
    resume(OWNER(c, server, conn));
}

static void on_slice(loop_task *task) {
    resume(OWNER(task, server, lifecycle.slice));
}

void server_resume_soon(server *s) {
    loop_defer(s->loop, &s->lifecycle.slice);
}

void server_fail_early(pgev_call *call, pgev_error *error) {
    call_finish(call, error);
    server_resume_soon(call->server);
}

/* libpq keeps all of a result until its end, so only closing stops the growth. That would fail
 * other callers too, so it waits for the guard, or for them to be withdrawn. That takes a second
 * connection, which the pool may not have. */
static void on_receiving(conn *c, size_t bytes) {
    server *s = OWNER(c, server, conn);
    pgev_call *call = pending_next_call(s);
    if (!call || s->guarded)
        return;
    bool has_neighbours = s->state == SERVER_PIPELINED && s->carries == PIPELINE_FENCED &&
                          s->awaited > !call_is_done(call);
    if (bytes > PIPELINE_BYTES)
        watchdog_note_long_answer(s);
    if (bytes + call->result_bytes <=
        (size_t)s->context->config->max_result_bytes + (has_neighbours ? MOST_EXCESS_BYTES : 0u))
        return;
    pgev_error *error = result_too_large_error(s->context);
    close_for_size(s, call, error);
    pgev_error_free(error);
}

static void on_notice(conn *c, const char *severity, const pgev_error *notice) {
    server *s = OWNER(c, server, conn);
    pgev_call *call = s->guarded ? pending_next_call(s) : NULL;
    log_notice(&s->set->logger, call ? &call->notices : NULL, severity, notice);
}

/* ---- Growing old ---- */

static void on_expiry(loop_timer *timer) {
    server *s = OWNER(timer, server, lifecycle.expiry);
    double now = pgev_now();
    if (s->state == SERVER_CONNECTING) {
        fail_connect(s, &(pgev_error){.message = "could not connect: the server went silent"},
                     false);
        return;
    }
    bool is_spare = s->state == SERVER_IDLE && server_set_open(s->set) > s->set->least;
    double idle_until = (is_spare ? s->used : now) + s->lifecycle.idle_limit;
    double next = fmin(s->lifecycle.retire_at, idle_until);
    if (now < next)
        loop_timer_start(s->loop, timer, next);
    else if (s->state == SERVER_IDLE)
        server_retire(s);
    else
        server_close_when_done(s);
}

/* Jitter keeps connections that were opened together from closing together. */
static double jittered(int64_t limit_ms) {
    return limit_ms ? (double)limit_ms * random_between(0.85, 1) : INFINITY;
}

static void start_ageing(server *s) {
    const pgev_config *config = s->context->config;
    lifecycle *life = &s->lifecycle;
    life->idle_limit = jittered(config->idle_timeout_ms);
    life->retire_at = s->heard + jittered(config->max_lifetime_ms);
    loop_timer_stop(s->loop, &life->expiry);
    if (config->idle_timeout_ms || config->max_lifetime_ms)
        loop_timer_start(s->loop, &life->expiry,
                         fmin(life->retire_at, s->heard + life->idle_limit));
}

/* ---- Connecting ---- */

static void end_set_up(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (f->error && error_is(f->error, "08P01") &&
        conn_options_get(&s->context->config->options, "replication")) {
        pgev_error why = *f->error;
        why.message = "a replication connection cannot run statements with parameters: leave out "
                      "the key 'replication', and read changes with db:changes";
        fail_connect(s, &why, true);
        return;
    }
    if (f->error) {
        fail_connect(s, f->error, !pgev_code_retryable(f->error->code));
        return;
    }
    server_note_opened(s, s->lifecycle.asked);
    start_ageing(s);
    s->set->events->connected(s);
    server_move(s, SERVER_RESETTING);
}

/* Behind a pooler the session is not ours, so each transaction gets the settings instead. */
static void end_probe(server *s, size_t index, const segment_error *f) {
    if (f->error) {
        end_set_up(s, index, f);
        return;
    }
    s->lifecycle.asked = s->heard;
    if (server_may(s, MAY_KEEP_SESSION))
        session_set_up(s);
    else
        backend_read_pooler_settings(s);
    pending_sync(s, end_set_up, 0);
    conn_flush(&s->conn);
}

static void on_dialed(void *data, dialed *connection, dial_failure *failure) {
    static const conn_events events = {.result = on_result,
                                       .lost = on_lost,
                                       .progress = on_progress,
                                       .receiving = on_receiving,
                                       .notice = on_notice};
    server *s = data;
    lifecycle *life = &s->lifecycle;
    if (failure) {
        fail_connect(s, failure->error, failure->permanent);
        pgev_error_free(failure->error);
        return;
    }
    conn_open(&s->conn, s->loop, connection, &events);
    life->asked = pgev_now();
    loop_timer_start(s->loop, &life->expiry,
                     life->asked + (double)s->context->config->connect_timeout_ms);
    decode_keys_check(s);
    backend_probe(s);
    pending_sync(s, end_probe, 0);
    conn_flush(&s->conn);
}

void lifecycle_connect(server *s) {
    server_move(s, SERVER_CONNECTING);
    connector_start(&s->lifecycle.connector);
}

void lifecycle_stop(server *s) {
    connector_stop(&s->lifecycle.connector);
    loop_task_stop(&s->lifecycle.slice);
    loop_timer_stop(s->loop, &s->lifecycle.expiry);
}

void lifecycle_init(server *s) {
    prepared_init(s);
    lifecycle *life = &s->lifecycle;
    life->expiry = (loop_timer){.fire = on_expiry};
    loop_task_init(&life->slice, on_slice);
    connector_init(&life->connector, s->context, s->loop, &s->context->config->options, on_dialed,
                   s);
    watchdog_init(s);
    stopwatch_init(s);
}
