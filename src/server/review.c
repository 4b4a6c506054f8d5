#include "server/review.h"

#include <math.h>

#include "base/error.h"

/* A call that was only being described loses nothing with its connection, so it gets one more. */
static bool may_try_elsewhere(const pgev_call *call) {
    return (call->sent == 0 || call->role == ROLE_DESCRIBES) && !(call->lessons & CALL_RETRIED) &&
           !call->lease && call->context->phase != POOL_CLOSED;
}

static void drop_calls(server *s, const pgev_error *why) {
    for (pgev_call *call; (call = call_first(&s->calls));) {
        if (call->kind->ends_lease && call->sent == 0) { /* it only waited for the reset */
            server_conclude(call, NULL);
        } else if (call_is_done(call) || may_try_elsewhere(call)) {
            call_learn(call, CALL_RETRIED);
            server_requeue(call);
        } else {
            server_conclude(call, error_copy(why));
        }
    }
}

void server_close(server *s, const pgev_error *why) {
    if (s->state == SERVER_CLOSED)
        return;
    if (s->state != SERVER_CONNECTING)
        CONTEXT_COUNT(s->context, destroy_total);
    watchdog_close(s);
    stopwatch_stop(s);
    backend_let_go(s);
    lifecycle_stop(s);
    conn_close(&s->conn);
    drop_calls(s, why);
    copy_mode_end(s);
    if (s->state == SERVER_LEASED)
        s->set->events->lose_lease(s, why);
    pending_free(&s->pending);
    session_forget(s);
    server_move(s, SERVER_CLOSED);
}

void server_retire(server *s) {
    CONTEXT_COUNT(s->context, eviction_total);
    server_close(s, NULL);
}

/* The one path by which a connection returns to the pool. */
static void release(server *s) {
    if (watchdog_has_stray_cancel(s))
        server_close_when_done(s);
    if (!s->close_needed && session_reset(s)) {
        if (s->state != SERVER_RESETTING)
            server_move(s, SERVER_RESETTING);
        return;
    }
    drop_calls(s, NULL);
    bool on_target = dialed_on_target(&s->conn.link);
    if (!on_target) /* its server has changed role, so the other connections are likely wrong too */
        server_set_doubt(s->set, INFINITY);
    if (on_target && !s->close_needed)
        server_move(s, SERVER_IDLE);
    else
        server_retire(s);
}

static bool has_work(const server *s) {
    return s->call || s->pending.segments || s->watchdog.cancel;
}

/* After a blocking call, nothing may run its loop for a long time. A rollback or a reset that needs
 * the loop would keep its locks that long, where closing frees them at once. */
static bool would_keep_locks(const server *s) {
    const session *state = &s->session;
    if (!s->set->blocking || s->state != SERVER_EXCLUSIVE || s->awaited)
        return false;
    if (has_work(s))
        return state->in_transaction || state->dirty;
    return state->in_transaction && state->dirty; /* which takes two steps to undo */
}

void server_review(server *s) {
    if (!server_is_busy(s))
        return;
    if (s->state == SERVER_LEASED)
        s->set->events->run_lease(s);
    if (would_keep_locks(s))
        server_retire(s);
    else if (s->state != SERVER_LEASED && !has_work(s))
        release(s);
    watchdog_review(s);
    stopwatch_review(s);
}

void server_ping(server *s) {
    server_move(s, SERVER_RESETTING);
    pending_command(s, "");
    pending_sync(s, close_on_error, 0);
    conn_flush(&s->conn);
    watchdog_expect_prompt_answer(s);
}

void server_set_doubt(server_set *set, double since) {
    LIST_EACH (node, &set->idle)
        if (OWNER(node, server, link)->heard < since)
            server_ping(OWNER(node, server, link));
}
