/* A call: plain data going down, results coming up, and the one way that it ends. */
#ifndef PGEV_POOL_CALL_H
#define PGEV_POOL_CALL_H

#include "base/buf.h"
#include "loop/loop.h"
#include "pool/cache.h"
#include "pool/result.h"

typedef struct lane lane;
typedef struct slot slot;

typedef struct call_kind {
    /* It has a connection, or its turn on a lease has come. */
    void (*start)(pgev_call *call, slot *s);
    /* While it is the slot's own call: there may be progress to make, or its caller has left. */
    void (*resume)(pgev_call *call, slot *s);
    /* In place of executing its parts, once they are described. */
    void (*send)(pgev_call *call, slot *s);
    /* In place of the usual timeout. */
    void (*expire)(pgev_call *call);
    /* Frees a product that nobody took. */
    void (*discard)(void *product);
    bool leases, ends_lease, commits;
    bool continues_copy;
} call_kind;

/* One statement of a call. */
typedef struct part {
    stmt *stmt;
    const pgev_value *params; /* the first `given`, in order; the others are NULL */
    size_t given;
    pgev_result result;
} part;

typedef struct queue {
    list calls;
    size_t size;
} queue;

struct pgev_call {
    list link; /* on a queue, or on its slot */
    queue *queue;
    slot *slot; /* which keeps it in memory, even once it is freed */
    lane *lane;
    pgev_lease *lease;
    const call_kind *kind;

    pgev_loop *loop;
    loop_timer timer;
    loop_task delivery;
    pgev_callback *done;
    void *data;
    bool *awaited;

    double submitted, started, sent, ended, deadline;
    int server_ms; /* its statement_timeout; 0 is none */
    unsigned flags, sql_flags;
    bool holds_loop, finished, delivered, freed;
    bool numbered; /* a batch: errors name the statement */
    bool at_risk;  /* it may have committed */
    bool executed; /* only its result types are still to learn */
    bool alone;    /* shares no trip */
    bool stalled;  /* has hit the guard */
    bool fresh;    /* trusts no cached description */
    bool retried;  /* after a failure that was not its own */

    pgev_error *error;
    pgev_error *verdict; /* its outcome, whatever the server says */
    int64_t affected;
    size_t param_bytes, result_bytes;
    packed *packing_room; /* for the result of a call with one part; may be NULL */
    types *known;
    void *product; /* a lease or a subscription */
    buf bytes;     /* what a COPY or a script sends, or has received */
    size_t count;
    part parts[];
};

/* With room for count parts, and for extra bytes after them. */
pgev_call *call_new(pgev_loop *loop, const call_kind *kind, const pgev_options *options,
                    size_t count, size_t extra);
/* Sets its deadline, and keeps the loop running for it. Its timer fires then, or after look_ms if
 * that is sooner. Either may be PGEV_NO_LIMIT. */
void call_accept(pgev_call *call, double ms, double look_ms);
/* Gives the caller its outcome, NULL for success, and takes error. A call that is on a slot stays
 * there, to have its answer dropped. */
void call_finish(pgev_call *call, pgev_error *error);
/* call_finish from outside the slot's own code: it also stops the server's work. */
void call_abandon(pgev_call *call, pgev_error *error);
/* Frees it if both its caller and its slot have let go. */
void call_collect(pgev_call *call);
void call_clear_results(pgev_call *call);
void *call_take_product(pgev_call *call, bool of_right_kind);

void queue_init(queue *q);
void queue_push(queue *q, pgev_call *call);
void queue_push_front(queue *q, pgev_call *call);
void queue_leave(pgev_call *call);
/* Fails all of its calls, each with a copy of error. */
void queue_fail(queue *q, const pgev_error *error);

static inline pgev_call *call_first(const list *calls) {
    return list_empty(calls) ? NULL : OWNER(calls->next, pgev_call, link);
}

#endif
