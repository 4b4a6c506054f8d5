/* The fence, which lets any statement share a connection and never interrupts it. One goes ahead of
 * each call. It fails if the server comes to it late, and else takes an advisory lock, the call's
 * mark, until that commits. So when another connection, the probe, finds the last deadline past and
 * a call's mark still held, the calls behind that one have not run, and never will.
 *
 * That must hold though the server's clock is set back. So a fence also fails if it is early, and
 * the probe takes the next call's mark, a stop, which makes that fence fail whatever the time. All
 * that follows a failed fence is skipped. A commit that fails skips only its own segment, so the
 * first mark of the next segment is a stop too. */
#ifndef PGEV_SERVER_FENCE_H
#define PGEV_SERVER_FENCE_H

#include "server/pending.h"

typedef struct fence {
    uint64_t last_mark; /* 0 until the first */
    int64_t deadline;   /* the latest that was sent, by the server's clock */
    double probe_after;
    list link; /* on its set's list of those that are stopped */
    uint64_t stops[2];
    /* While it probes another connection. */
    server *target;
    uint64_t asked;
} fence;

/* Sends the fence ahead of the call. The first call on a connection cannot be late. */
void fence_send(server *s, pgev_call *call, double now);
/* Sends a step, ahead of that part, which only fails if it is late. */
void fence_send_deadline(server *s, pgev_call *call, size_t index, double now);

/* Whether calls wait behind a fenced one that is overdue. They may be asked about from probe_after
 * on. */
bool fence_holds_calls_up(const server *s);
/* Has the idle connection ask. If the calls cannot run, withdraw is given their connection. */
void fence_probe(server *idle, server *target, void (*withdraw)(server *target), double now);
/* Follows whatever has released the session's advisory locks. */
void fence_retake_stops(server *s);
/* All that it was sent has been answered, or it is closed. */
static inline void fence_lift(fence *f) {
    list_remove(&f->link);
}

#endif
