/* The connections of one loop, and the calls that wait for them. A pool has one subpool for its
 * loop, and one for blocking calls. */
#ifndef PGEV_POOL_SUBPOOL_H
#define PGEV_POOL_SUBPOOL_H

#include "call/turn.h"
#include "exec/executor.h"
#include "pool/growth.h"
#include "pool/send_mode.h"
#include "transaction/lease.h"

/* A connection, with what each layer keeps for it. */
typedef struct member {
    server server;
    transaction_state transaction;
    executor executor;
} member;

/* They take turns. The first three are fair among statements. */
typedef enum queue_name {
    QUEUE_READS,
    QUEUE_WRITES,
    QUEUE_SLOW,
    QUEUE_ALONE, /* leases, and quick calls that cannot share */
    QUEUES
} queue_name;

/* The first call of each queue, and the first slow one that may have a trial. */
typedef struct lineup {
    candidate firsts[QUEUES], trial;
} lineup;

struct subpool {
    call_owner owner;
    context *context;
    pgev_loop *loop;
    unsigned generation; /* the loop's */
    server_set servers;
    member *members;
    size_t size;
    growth growth;

    queue queues[QUEUES];
    turns *turns;              /* the pool's */
    size_t unfinished;         /* calls, wherever they are */
    queue *turn_order[QUEUES]; /* the one that has gone longest without a turn is first */
    /* When a call last came that is not slow; the last of another statement than that; a read. */
    double last_short, last_other_short, last_read;
    double usual_read_ms; /* a moving average of what reads are expected to take */
    uint64_t last_short_id;
    double slow_began, trial_after;
    /* When the last inspection began, and what was then spent of their budget. */
    double inspected, inspection_debt_ms;

    loop_task dispatcher;
    loop_timer alarm;
};

#define EACH_SERVER(s, sub)                                                                 \
    for (server *s = &(sub)->members->server; (member *)(s) < (sub)->members + (sub)->size; \
         (s) = &((member *)(s) + 1)->server)

bool subpool_init(subpool *sub, context *ctx, turns *order, pgev_loop *loop, bool blocking,
                  void (*dispatch)(loop_task *task));
/* Fails all its work. */
void subpool_close(subpool *sub, const pgev_error *why);
void subpool_free(subpool *sub);
bool subpool_drained(const subpool *sub, bool of_leases);
/* In the child of a fork, drops the parent's connections and calls. */
void subpool_check_fork(subpool *sub);

/* Makes a new call its own. */
void subpool_adopt(subpool *sub, pgev_call *call);
void subpool_submit(pgev_call *call, double budget_ms);
/* What is known of a statement may change while its calls wait. This gives how the call may be sent
 * now, or else moves it to where it belongs, and gives no call. */
candidate subpool_assess(pgev_call *call, double now);
lineup subpool_line_up(subpool *sub, double now);
/* The call is about to leave its queue, which has then had its turn. */
void subpool_note_start(subpool *sub, pgev_call *call, double now);
/* When a call last came that is not slow, and is not of this one's statement. */
double subpool_last_rival(const subpool *sub, const pgev_call *call);
/* Takes a call off its queue, for a connection. */
void subpool_take(pgev_call *call, double now);
/* How many connections wait for a probe. */
size_t subpool_probes_wanted(const subpool *sub);
/* Whether a probe or an inspection waits for a connection, or for its time. */
bool subpool_has_errands(const subpool *sub);
bool subpool_is_inspecting(const subpool *sub);
/* When the next inspection may start; INFINITY if none is needed. */
double subpool_inspection_at(const subpool *sub);
void subpool_note_inspection(subpool *sub, double now);
/* Whether a proof would save the call more than verifying it costs. */
bool subpool_gains_by_proof(const pgev_call *call);
void subpool_wake_at(subpool *sub, double at);

static inline subpool *subpool_of(const pgev_call *call) {
    return OWNER(call->owner, subpool, owner);
}

static inline void subpool_wake(subpool *sub) {
    loop_defer_late(sub->loop, &sub->dispatcher);
}

static inline size_t subpool_waiting(const subpool *sub) {
    size_t count = 0;
    for (const queue *q = sub->queues; q < sub->queues + QUEUES; q++)
        count += q->size;
    return count;
}

#endif
