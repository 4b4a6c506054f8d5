#include "server/watchdog.h"

#include <math.h>

#include "base/error.h"
#include "server/review.h"

enum {
    LEAST_GRACE_MS = 250,
    MOST_GRACE_MS = 2000,
    GRACE_ROUND_TRIPS = 8,
    /* The server drops a cancel that comes between two statements. */
    CANCEL_AGAIN_MS = 100,
    OVERDUE_MS = GUARD_MS + 15
};

static double allow_for_network(const server *s, double ms) {
    return ms + GRACE_ROUND_TRIPS * s->set->round_trip;
}

/* Closing costs a lease its transaction, so the lease's own commands get a whole budget. */
static double patience(const server *s) {
    double budget = config_call_budget(s->context->config);
    double grace = fmin(fmax(budget / 4, LEAST_GRACE_MS), MOST_GRACE_MS);
    return allow_for_network(
        s, s->state == SERVER_LEASED && list_empty(&s->calls) ? fmax(budget, grace) : grace);
}

/* When guarded work should long have ended. The guard bounds each statement, but neither their sum
 * nor a commit. */
static double overdue_at(const server *s) {
    return call_first(&s->calls)->sent + s->set->round_trip + OVERDUE_MS;
}

/* A cancel hits whatever is running, so all that is in flight must be fit to stop. */
static bool cancellable(const server *s) {
    if (s->watchdog.cancel || s->conn.failure || conn_inherited(&s->conn))
        return false;
    if (s->guarded)
        return !list_empty(&s->calls);
    return s->pending.segments == 1 && (!list_empty(&s->calls) || s->copy.state != COPY_NONE);
}

static double cancel_at(const server *s) {
    return !cancellable(s) ? INFINITY
                           : fmax(s->watchdog.cancel_after, s->guarded ? overdue_at(s) : 0);
}

static void give_up(server *s, const char *why) {
    conn_break(&s->conn, error_new(PGEV_E_CONNECTION_LOST, "%s", why));
}

static void on_cancelled(void *data, bool settled) {
    server *s = data;
    s->watchdog.cancel = NULL;
    s->watchdog.cancel_after = pgev_now() + CANCEL_AGAIN_MS;
    if (settled) {
        server_review(s);
        return;
    }
    /* It may yet arrive, and hit another caller's statement. */
    server_close_when_done(s);
    server_raise_barrier(s);
    if (s->awaited && s->state == SERVER_PIPELINED) /* their callers have their own deadlines */
        return;
    give_up(s, "a cancel request went unanswered");
}

static void start_cancel(server *s, double now) {
    s->watchdog.cancel = cancel_start(s->loop, &s->conn.link, patience(s), on_cancelled, s);
    s->watchdog.cancel_after = now + CANCEL_AGAIN_MS;
    if (s->watchdog.cancel)
        CONTEXT_COUNT(s->context, cancel_total);
}

static void stand_down(server *s) {
    s->watchdog.give_up_at = 0;
    if (!s->watchdog.holds_loop)
        return;
    s->watchdog.holds_loop = false;
    s->watchdog.cancel_after = 0;
    loop_timer_stop(s->loop, &s->watchdog.timer);
    loop_unhold(s->loop);
}

/* Reads that each stay under the guard can still hold their neighbours up. They are safe to cancel,
 * and the error shows how far the server had come. */
static bool carries_several_reads(const server *s) {
    return s->state == SERVER_PIPELINED && s->carries == PIPELINE_READS &&
           s->calls.next != s->calls.prev;
}

void watchdog_review(server *s) {
    watchdog *dog = &s->watchdog;
    if (s->awaited || !(s->pending.segments || dog->cancel) || copy_is_open(&s->copy)) {
        stand_down(s);
        /* A timer that is running stays, since nearly all pipelines end long before it fires. */
        if (dog->timer.at == 0 && carries_several_reads(s) && cancellable(s))
            loop_timer_start(s->loop, &dog->timer, cancel_at(s));
        return;
    }
    double now = pgev_now();
    if (!dog->holds_loop)
        loop_hold(s->loop);
    dog->holds_loop = true;
    if (dog->give_up_at == 0)
        dog->give_up_at = now + patience(s);
    if (now >= cancel_at(s))
        start_cancel(s, now);
    loop_timer_start(s->loop, &dog->timer, fmin(dog->give_up_at, cancel_at(s)));
}

static void on_timer(loop_timer *timer) {
    server *s = OWNER(timer, server, watchdog.timer);
    double now = pgev_now();
    if (s->watchdog.holds_loop && now >= s->watchdog.give_up_at) {
        give_up(s, "the server stopped answering");
        return;
    }
    if (carries_several_reads(s) && now >= cancel_at(s))
        start_cancel(s, now);
    watchdog_review(s);
}

void watchdog_note_answer(server *s) {
    s->watchdog.give_up_at = 0;
    if (s->state == SERVER_PIPELINED) /* what is next may be as slow */
        s->watchdog.cancel_after = 0;
}

void watchdog_expect_prompt_answer(server *s) {
    s->watchdog.give_up_at = pgev_now() + allow_for_network(s, LEAST_GRACE_MS);
    watchdog_review(s);
}

void watchdog_close(server *s) {
    /* Closing a socket stops nothing on the server. */
    if (s->conn.link.pq && cancellable(s))
        start_cancel(s, 0);
    if (s->watchdog.cancel)
        cancel_let_go(s->watchdog.cancel, s->backend.behind_pooler);
    s->watchdog.cancel = NULL;
    stand_down(s);
    loop_timer_stop(s->loop, &s->watchdog.timer);
}

void watchdog_init(server *s) {
    s->watchdog.timer.fire = on_timer;
}
