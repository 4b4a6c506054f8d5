#include "server/watchdog.h"

#include <math.h>

#include "base/error.h"
#include "server/review.h"
#include "server/settings.h"

enum {
    LEAST_GRACE_MS = 250,
    MOST_GRACE_MS = 2000,
    GRACE_ROUND_TRIPS = 8,
    /* The server drops a cancel that comes between two statements. */
    CANCEL_AGAIN_MS = 100,
    /* A cancel that misses costs the connection, so a statement has this long to end by itself. */
    CANCEL_AFTER_MS = 10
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

/* The guard bounds each statement, but neither their sum nor a commit. */
static double overdue_at(const server *s) {
    double sent = call_first(&s->calls)->sent; /* 0 while it is being described */
    return (sent > 0 ? sent : s->used) + s->set->round_trip + OVERDUE_MS;
}

/* A cancel hits whatever is running, so all that is in flight must be fit to stop. */
static bool cancellable(const server *s) {
    if (s->watchdog.cancel || s->conn.failure || conn_inherited(&s->conn))
        return false;
    if (s->guarded || s->state == SERVER_PIPELINED)
        return !list_empty(&s->calls);
    return s->pending.segments == 1 && (!list_empty(&s->calls) || s->copy.state != COPY_NONE);
}

/* For work with no guard. After a blocking call, nothing may run the loop for a long time. */
static double unguarded_cancel_at(const server *s, double now) {
    const pgev_call *call = call_first(&s->calls);
    if (!call || s->set->blocking)
        return 0;
    double began = call->sent + s->set->round_trip;
    double own_timeout = began + settings_timeout_ms(s, call->server_ms);
    return (own_timeout < now + GUARD_MS ? own_timeout : began) + CANCEL_AFTER_MS;
}

static double cancel_at(const server *s, double now) {
    if (!cancellable(s))
        return INFINITY;
    return fmax(s->watchdog.cancel_after, s->guarded ? overdue_at(s) : unguarded_cancel_at(s, now));
}

static void give_up(server *s, const char *why) {
    conn_break(&s->conn, error_new(PGEV_E_CONNECTION_LOST, "%s", why));
}

static void on_cancelled(void *data, bool settled) {
    server *s = data;
    s->watchdog.cancel = NULL;
    s->watchdog.cancel_after = pgev_now() + CANCEL_AGAIN_MS;
    if (settled) {
        if (s->watchdog.strays)
            loop_timer_start(s->loop, &s->watchdog.quarantine, s->watchdog.cancel_after);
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
    if (!s->watchdog.cancel)
        return;
    s->watchdog.strays++;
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

/* ---- Work that is overdue ---- */

/* Reads that each stay under the guard can still hold their neighbours up. They are safe to cancel,
 * and the error shows how far the server had come. */
static bool carries_several_reads(const server *s) {
    return s->state == SERVER_PIPELINED && s->carries == PIPELINE_READS && s->guarded &&
           s->calls.next != s->calls.prev;
}

static bool may_fall_overdue(const server *s) {
    const pgev_call *call = call_first(&s->calls);
    return call && (call->sent > 0 || call->count) && s->state != SERVER_LEASED &&
           !s->set->blocking && (!s->stalled || carries_several_reads(s));
}

/* A timer that is running stays, since nearly all work ends long before it fires. */
static void watch_for_overdue(server *s, double not_before) {
    if (s->watchdog.overdue.at == 0 && may_fall_overdue(s))
        loop_timer_start(s->loop, &s->watchdog.overdue, fmax(overdue_at(s), not_before));
}

static void on_overdue(loop_timer *timer) {
    server *s = OWNER(timer, server, watchdog.overdue);
    double now = pgev_now();
    /* On a busy loop the answer may be waiting. */
    if (!may_fall_overdue(s) || now < overdue_at(s) ||
        (!s->watchdog.answer_is_long && conn_has_input(&s->conn))) {
        watch_for_overdue(s, now + LOOK_MS);
        return;
    }
    if (carries_several_reads(s) && now >= cancel_at(s, now))
        start_cancel(s, now);
    if (!s->guarded)
        call_note_stall(call_first(&s->calls));
    server_note_stalled(s);
    s->set->events->stalled(s);
    watch_for_overdue(s, now + CANCEL_AFTER_MS);
}

/* ---- Work that nobody waits for ---- */

void watchdog_review(server *s) {
    watchdog *dog = &s->watchdog;
    watch_for_overdue(s, 0);
    if (s->awaited || !(s->pending.segments || dog->cancel) || copy_is_open(&s->copy)) {
        stand_down(s);
        return;
    }
    double now = pgev_now();
    if (!dog->holds_loop)
        loop_hold(s->loop);
    dog->holds_loop = true;
    if (dog->give_up_at == 0)
        dog->give_up_at = now + patience(s);
    if (now >= cancel_at(s, now))
        start_cancel(s, now);
    loop_timer_start(s->loop, &dog->timer, fmin(dog->give_up_at, cancel_at(s, now)));
}

static void on_timer(loop_timer *timer) {
    server *s = OWNER(timer, server, watchdog.timer);
    if (s->watchdog.holds_loop && pgev_now() >= s->watchdog.give_up_at)
        give_up(s, "the server stopped answering");
    else
        watchdog_review(s);
}

/* ---- Cancels that may still arrive ---- */

static void end_quarantine(loop_timer *timer) {
    server_review(OWNER(timer, server, watchdog.quarantine));
}

/* Only its words tell a cancel from a timeout. In another language none is seen to land. */
void watchdog_note_error(server *s, const pgev_error *error) {
    watchdog *dog = &s->watchdog;
    if (dog->strays && error && error_is(error, "57014") &&
        strstr(error->message, "user request") && --dog->strays == 0)
        loop_timer_stop(s->loop, &dog->quarantine);
}

bool watchdog_has_stray_cancel(const server *s) {
    return s->watchdog.strays > 0;
}

bool watchdog_is_cancelling(const server *s) {
    return s->watchdog.cancel || s->watchdog.quarantine.at > 0;
}

void watchdog_note_long_answer(server *s) {
    s->watchdog.answer_is_long = true;
}

void watchdog_note_answer(server *s) {
    s->watchdog.answer_is_long = false;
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
        cancel_let_go(s->watchdog.cancel, !server_may(s, MAY_LEAVE_CANCEL));
    s->watchdog.cancel = NULL;
    s->watchdog.strays = 0;
    s->watchdog.answer_is_long = false;
    stand_down(s);
    loop_timer_stop(s->loop, &s->watchdog.timer);
    loop_timer_stop(s->loop, &s->watchdog.overdue);
    loop_timer_stop(s->loop, &s->watchdog.quarantine);
}

void watchdog_init(server *s) {
    s->watchdog.timer.fire = on_timer;
    s->watchdog.overdue.fire = on_overdue;
    s->watchdog.quarantine.fire = end_quarantine;
}
