/* The connections of one loop, and the calls that wait for them. A pool has one lane for its loop
 * and one for blocking calls. */
#ifndef PGEV_POOL_LANE_H
#define PGEV_POOL_LANE_H

#include "pool/dispatch.h"
#include "pool/log.h"
#include "pool/slot.h"

struct lane {
    pgev_pool *pool;
    pgev_loop *loop;
    unsigned generation; /* the loop's */
    slot *slots;
    size_t size, in_state[SLOT_STATES];
    list idle; /* the latest first, so that spare ones grow old */

    queue fast, suspect, slow, leases; /* see lane_queue */
    size_t pending;
    arrivals arrivals;
    double round_trip; /* the quickest answer since a connection was last opened */

    loop_task dispatcher, logger;
    loop_timer alarm;

    pgev_error *connect_error; /* of the latest connect */
    double connect_failed, connect_after, first_connected;
    unsigned connect_failures;
};

#define LANE_EACH_SLOT(s, l) for (slot *s = (l)->slots; s < (l)->slots + (l)->size; s++)

bool lane_init(lane *l, pgev_pool *pool, pgev_loop *loop);
/* Fails all its work, and returns how much that was. */
size_t lane_close(lane *l, const pgev_error *why);
void lane_free(lane *l);
bool lane_drained(const lane *l, bool of_leases);

/* In the child of a fork, drops the parent's connections and calls. */
void lane_check_fork(lane *l);
void lane_submit(pgev_call *call, double budget_ms);
/* For a call that has left its slot without an outcome. */
void lane_requeue(pgev_call *call);
void lane_expire(pgev_call *call);
/* The error for one call too many. */
pgev_error *lane_overflow_error(const lane *l);

/* Opens a connection if the waiting calls could use one. */
void lane_grow(lane *l, double now);
void lane_connected(lane *l);
/* Takes error. */
void lane_connect_failed(lane *l, pgev_error *error, bool permanent);
/* Tests the idle connections that have been silent since then. */
void lane_doubt(lane *l, double since);
void lane_wake_at(lane *l, double at);

static inline void lane_wake(lane *l) {
    loop_defer_late(l->loop, &l->dispatcher);
}

static inline queue *lane_queue(lane *l, way how) {
    return how == WAY_UNGUARDED ? &l->slow : how == WAY_SUSPECT ? &l->suspect : &l->fast;
}

static inline size_t lane_waiting(const lane *l) {
    return l->fast.size + l->suspect.size + l->slow.size + l->leases.size;
}

#endif
