#include "server/stopwatch.h"

#include <math.h>

#include "server/server.h"

/* The time between two looks at a server that has been silent for so long. */
static double between_looks(double silent_ms) {
    return fmax(LOOK_MS, silent_ms / 4);
}

/* The server begins on a segment when it arrives, or when the one before it ends. */
static double began_at(const server *s, double sent, double last_ended) {
    return fmax(sent + s->set->round_trip, last_ended);
}

static double next_look(const server *s) {
    const pgev_call *call = call_first(&s->calls);
    double began = began_at(s, call->sent, s->heard), silent_at = s->stopwatch.silent_at;
    if (silent_at > began)
        return silent_at + between_looks(silent_at - began);
    bool wary = s->stopwatch.wary_segments || !call->parts[0].stmt->history.runs;
    return began + (wary ? LOOK_MS : LATE_LOOK_MS);
}

/* A caller that blocks is watching all the time. */
static bool is_running(const server *s) {
    const pgev_call *call = call_first(&s->calls);
    return !s->set->blocking && s->pending.segments && call && call->count && call->sent > 0;
}

static void look(loop_timer *timer) {
    server *s = OWNER(timer, server, stopwatch.timer);
    if (!is_running(s))
        return;
    double now = pgev_now();
    if (now >= next_look(s) && !conn_has_input(&s->conn))
        s->stopwatch.silent_at = now;
    loop_timer_start(s->loop, timer, fmax(next_look(s), now + LOOK_MS));
}

void stopwatch_init(server *s) {
    s->stopwatch.timer.fire = look;
}

/* A timer that is due sooner stays, since nearly all segments end long before it fires. */
void stopwatch_review(server *s) {
    loop_timer *timer = &s->stopwatch.timer;
    if (is_running(s) && (timer->at == 0 || timer->at > next_look(s)))
        loop_timer_start(s->loop, timer, next_look(s));
}

void stopwatch_stop(server *s) {
    loop_timer_stop(s->loop, &s->stopwatch.timer);
}

double stopwatch_read(server *s, double sent, size_t statements) {
    stopwatch *watch = &s->stopwatch;
    server_note_answer_time(s, s->heard - sent);
    double began = began_at(s, sent, s->heard_before);
    double ms = fmax(s->heard - began, 0), silent = fmax(watch->silent_at - began, 0);
    if (ms > 2 * LOOK_MS)
        watch->wary_segments = WARY_SEGMENTS;
    else if (watch->wary_segments)
        watch->wary_segments--;
    bool missed_a_look = !s->set->blocking && ms > silent + 2 * between_looks(silent);
    return statements ? (missed_a_look ? silent : ms) / (double)statements : 0;
}
