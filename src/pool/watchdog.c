#include "pool/watchdog.h"

#include <math.h>

#include "base/error.h"
#include "pool/pool.h"

enum {
    LEAST_GRACE_MS = 250,
    MOST_GRACE_MS = 2000,
    GRACE_ROUND_TRIPS = 8,
    /* The server drops a cancel that comes between two statements. */
    CANCEL_AGAIN_MS = 100
};

static double allow_for_network(const slot *s, double ms) {
    return ms + GRACE_ROUND_TRIPS * s->lane->round_trip;
}

/* Closing costs a lease its transaction, so the lease's own commands get a whole budget. */
static double patience(const slot *s) {
    double budget = config_call_budget(s->lane->pool->config);
    double grace = fmin(fmax(budget / 4, LEAST_GRACE_MS), MOST_GRACE_MS);
    return allow_for_network(s, s->lease && list_empty(&s->calls) ? fmax(budget, grace) : grace);
}

/* A cancel hits whatever is running, so nothing else may be in flight. */
static bool cancellable(const slot *s) {
    return s->wire.segments == 1 && !s->guarded && !s->cancel && !s->conn.failure &&
           !conn_inherited(&s->conn) && (!list_empty(&s->calls) || s->copy.state != COPY_NONE);
}

static void give_up(slot *s, const char *why) {
    conn_break(&s->conn, error_new(PGEV_E_CONNECTION_LOST, "%s", why));
}

static void on_cancelled(void *data, bool settled) {
    slot *s = data;
    s->cancel = NULL;
    s->cancel_after = pgev_now() + CANCEL_AGAIN_MS;
    if (settled) {
        slot_review(s);
        return;
    }
    /* It may yet arrive, and hit another caller's statement. */
    s->retiring = s->barrier = true;
    give_up(s, "a cancel request went unanswered");
}

static void start_cancel(slot *s, double now) {
    s->cancel = cancel_start(s->lane->loop, &s->conn.link, patience(s), on_cancelled, s);
    s->cancel_after = now + CANCEL_AGAIN_MS;
    s->lane->pool->totals.cancel_total += s->cancel != NULL;
}

static void stand_down(slot *s) {
    s->give_up_at = s->cancel_after = 0;
    if (!s->holds_loop)
        return;
    s->holds_loop = false;
    loop_timer_stop(s->lane->loop, &s->watchdog);
    loop_unhold(s->lane->loop);
}

void watchdog_review(slot *s) {
    if (s->awaited || !(s->wire.segments || s->cancel) || copy_is_open(&s->copy)) {
        stand_down(s);
        return;
    }
    double now = pgev_now();
    if (!s->holds_loop)
        loop_hold(s->lane->loop);
    s->holds_loop = true;
    if (s->give_up_at == 0)
        s->give_up_at = now + patience(s);
    if (cancellable(s) && now >= s->cancel_after)
        start_cancel(s, now);
    loop_timer_start(s->lane->loop, &s->watchdog,
                     cancellable(s) ? fmin(s->give_up_at, s->cancel_after) : s->give_up_at);
}

static void on_timer(loop_timer *timer) {
    slot *s = OWNER(timer, slot, watchdog);
    if (pgev_now() < s->give_up_at)
        watchdog_review(s);
    else
        give_up(s, "the server stopped answering");
}

void watchdog_expect_prompt_answer(slot *s) {
    s->give_up_at = pgev_now() + allow_for_network(s, LEAST_GRACE_MS);
    watchdog_review(s);
}

void watchdog_close(slot *s) {
    /* Closing a socket stops nothing on the server. */
    if (s->conn.link.pq && cancellable(s))
        start_cancel(s, 0);
    if (s->cancel)
        cancel_let_go(s->cancel);
    s->cancel = NULL;
    stand_down(s);
}

void watchdog_init(slot *s) {
    s->watchdog.fire = on_timer;
}
