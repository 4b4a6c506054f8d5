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

/* There is one for each send_mode, but that SEND_ALONE shares SEND_EXCLUSIVE's. */
typedef enum queue_name {
    QUEUE_SLOW,
    QUEUE_STALLING,
    QUEUE_EXCLUSIVE,
    QUEUE_READS,
    QUEUE_WRITES,
    QUEUE_GROUP_COMMITS,
    QUEUE_LEASES,
    QUEUES
} queue_name;

/* The first call of a queue, or NULL, and how it may be sent. */
typedef struct candidate {
    pgev_call *call;
    send_mode mode;
    load cost;
} candidate;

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
    turns *turns;      /* the pool's */
    size_t unfinished; /* calls, wherever they are */
    /* When a call last came that could share a pipeline; that could share one of reads. */
    double last_short, last_read;
    bool inspected_last;        /* no call has started since the last inspection */
    queue_name last_slow_queue; /* of QUEUE_SLOW and QUEUE_STALLING, the last to start a call */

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
/* What is known of a statement may change while its calls wait. This moves calls from the head of
 * the queue to where they now belong, and gives the first that stays. */
candidate subpool_first(subpool *sub, queue_name name, double now);
/* The same for all queues. */
void subpool_firsts(subpool *sub, candidate firsts[QUEUES], double now);
/* c is about to start. It has no call if an inspection is. */
void subpool_note_start(subpool *sub, const candidate *c);
/* When the oldest call of the same statement that runs alone started; INFINITY if there is none. */
double subpool_running_since(const subpool *sub, const pgev_call *call);
/* Whether a statement waits to be inspected, and none of its connections is inspecting one. */
bool subpool_may_inspect(const subpool *sub);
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
