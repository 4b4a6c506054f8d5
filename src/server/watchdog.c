#include "server/watchdog.h"

#include <math.h>

#include "base/error.h"
#include "server/review.h"

enum {
    LEAST_GRACE_MS = 250,
    MOST_GRACE_MS = 2000,
    GRACE_ROUND_TRIPS = 8,
    /* The server drops a cancel that comes between two statements. */
    CANCEL_AGAIN_MS = 100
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

/* A cancel hits whatever is running, so nothing else may be in flight. */
static bool cancellable(const server *s) {
    return s->pending.segments == 1 && !s->guarded && !s->watchdog.cancel && !s->conn.failure &&
           !conn_inherited(&s->conn) && (!list_empty(&s->calls) || s->copy.state != COPY_NONE);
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
    give_up(s, "a cancel request went unanswered");
}

static void start_cancel(server *s, double now) {
    s->watchdog.cancel = cancel_start(s->loop, &s->conn.link, patience(s), on_cancelled, s);
    s->watchdog.cancel_after = now + CANCEL_AGAIN_MS;
    if (s->watchdog.cancel)
        CONTEXT_COUNT(s->context, cancel_total);
}

static void stand_down(server *s) {
    s->watchdog.give_up_at = s->watchdog.cancel_after = 0;
    if (!s->watchdog.holds_loop)
        return;
    s->watchdog.holds_loop = false;
    loop_timer_stop(s->loop, &s->watchdog.timer);
    loop_unhold(s->loop);
}

void watchdog_review(server *s) {
    if (s->awaited || !(s->pending.segments || s->watchdog.cancel) || copy_is_open(&s->copy)) {
        stand_down(s);
        return;
    }
    double now = pgev_now();
    if (!s->watchdog.holds_loop)
        loop_hold(s->loop);
    s->watchdog.holds_loop = true;
    if (s->watchdog.give_up_at == 0)
        s->watchdog.give_up_at = now + patience(s);
    if (cancellable(s) && now >= s->watchdog.cancel_after)
        start_cancel(s, now);
    loop_timer_start(s->loop, &s->watchdog.timer,
                     cancellable(s) ? fmin(s->watchdog.give_up_at, s->watchdog.cancel_after)
                                    : s->watchdog.give_up_at);
}

static void on_timer(loop_timer *timer) {
    server *s = OWNER(timer, server, watchdog.timer);
    if (pgev_now() < s->watchdog.give_up_at)
        watchdog_review(s);
    else
        give_up(s, "the server stopped answering");
}

void watchdog_note_answer(server *s) {
    s->watchdog.give_up_at = 0;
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
        cancel_let_go(s->watchdog.cancel);
    s->watchdog.cancel = NULL;
    stand_down(s);
}

void watchdog_init(server *s) {
    s->watchdog.timer.fire = on_timer;
}
