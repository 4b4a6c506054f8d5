/* The connections of one loop, and the calls that wait for them. A pool has one subpool for its
 * loop, and one for blocking calls. */
#ifndef PGEV_POOL_SUBPOOL_H
#define PGEV_POOL_SUBPOOL_H

#include "exec/executor.h"
#include "pool/arrivals.h"
#include "pool/growth.h"
#include "pool/send_mode.h"
#include "transaction/lease.h"

/* A connection, with what each layer keeps for it. */
typedef struct member {
    server server;
    transaction_state transaction;
    executor executor;
} member;

struct subpool {
    call_owner owner;
    context *context;
    pgev_loop *loop;
    unsigned generation; /* the loop's */
    server_set servers;
    member *members;
    size_t size;
    growth growth;

    /* Calls that may run under the guard, those whose statement is stalling, those that need a
     * connection to themselves, and those that ask for a lease. */
    queue guarded, stalling, unguarded, leases;
    size_t unfinished; /* calls, wherever they are */
    arrivals arrivals;

    loop_task dispatcher;
    loop_timer alarm;
};

#define EACH_SERVER(s, sub)                                                                 \
    for (server *s = &(sub)->members->server; (member *)(s) < (sub)->members + (sub)->size; \
         (s) = &((member *)(s) + 1)->server)

bool subpool_init(subpool *sub, context *ctx, pgev_loop *loop, bool blocking,
                  void (*dispatch)(loop_task *task));
/* Fails all its work, and returns how much that was. */
size_t subpool_close(subpool *sub, const pgev_error *why);
void subpool_free(subpool *sub);
bool subpool_drained(const subpool *sub, bool of_leases);
/* In the child of a fork, drops the parent's connections and calls. */
void subpool_check_fork(subpool *sub);

/* Makes a new call its own. */
void subpool_adopt(subpool *sub, pgev_call *call);
void subpool_submit(pgev_call *call, double budget_ms);
/* What is known of a statement may change while its calls wait. This moves calls that may no longer
 * be guarded to their queues, and gives the first that stays, with its mode and cost; or NULL. */
pgev_call *subpool_first_guarded(subpool *sub, double now, send_mode *mode, load *cost);
void subpool_wake_at(subpool *sub, double at);

static inline subpool *subpool_of(const pgev_call *call) {
    return OWNER(call->owner, subpool, owner);
}

static inline void subpool_wake(subpool *sub) {
    loop_defer_late(sub->loop, &sub->dispatcher);
}

static inline size_t subpool_waiting(const subpool *sub) {
    return sub->guarded.size + sub->stalling.size + sub->unguarded.size + sub->leases.size;
}

#endif
