/* A place for one connection to the server, its state, and the calls that are on it. Other modules
 * read its fields. Each member struct is written by the module of that name, and the rest here. */
#ifndef PGEV_SERVER_SERVER_H
#define PGEV_SERVER_SERVER_H

#include "conn/conn.h"
#include "server/backend.h"
#include "server/copy_mode.h"
#include "server/fence.h"
#include "server/lifecycle.h"
#include "server/pending.h"
#include "server/prepared.h"
#include "server/session.h"
#include "server/stopwatch.h"
#include "server/verify.h"
#include "server/watchdog.h"

/* docs/architecture.md has the diagram. */
typedef enum server_state {
    SERVER_CLOSED,
    SERVER_CONNECTING,
    SERVER_IDLE,
    /* The rest are busy. */
    SERVER_EXCLUSIVE, /* it does one caller's work */
    SERVER_PIPELINED, /* it carries the statements of several callers */
    SERVER_LEASED,    /* one caller holds it from call to call */
    SERVER_RESETTING, /* it is being cleaned or pinged, or reads the catalog, and will soon be idle
                       */
    SERVER_STATES
} server_state;

/* What a pipelined connection carries. Reads never travel with writes: only they are safe to
 * cancel, and no commit can hold them up. */
typedef enum pipeline_kind {
    PIPELINE_READS,
    PIPELINE_WRITES, /* under the guard */
    PIPELINE_FENCED,
    PIPELINE_GROUP_COMMIT,
    PIPELINE_KINDS
} pipeline_kind;

/* How a connection reports to the layers above it. */
typedef struct server_events {
    void (*moved)(server *s, server_state from);
    void (*stalled)(server *s);
    void (*connected)(server *s);
    void (*connect_failed)(server *s, pgev_error *error, bool permanent); /* takes error */
    /* While it is leased: it may be ready for the lease's next call; it is closing. */
    void (*run_lease)(server *s);
    void (*lose_lease)(server *s, const pgev_error *why);
} server_events;

/* The connections that one loop runs. */
typedef struct server_set {
    const server_events *events;
    logger logger;
    bool blocking; /* its loop runs only while a caller blocks */
    size_t least;  /* min_size, in the set that the pool's calls normally use; else 0 */
    size_t in_state[SERVER_STATES];
    list idle;         /* the latest first, so that spare ones grow old and retire */
    double round_trip; /* the quickest answer since a connection was last opened */
    list stopped;      /* see fence.h */
    buf orphans;       /* backends for the next connection to end */
} server_set;

struct server {
    server_set *set;
    context *context;
    pgev_loop *loop;
    list link; /* on the set's idle list */
    server_state state;
    pipeline_kind carries; /* while it is pipelined */
    bool guarded;          /* its statements run under the guard */
    bool stalled;          /* what it runs is overdue, or known to be slow */
    bool close_needed;     /* it is closed once its work is done */
    bool barrier;          /* nothing may be sent until all is answered */

    list calls;                 /* in the order sent */
    double expected_ms;         /* the server time that they should take */
    size_t awaited;             /* those whose callers still wait */
    pgev_call *call;            /* the one that has the connection to itself, or NULL */
    double used;                /* when it last did a caller's work */
    double heard, heard_before; /* when its last two segments ended */

    conn conn;
    lifecycle lifecycle;
    pending pending;
    backend backend;
    session session;
    verifier verifier;
    prepared_table prepared;
    fence fence;
    copy_mode copy;
    watchdog watchdog;
    stopwatch stopwatch;

    /* What the layers above keep for each connection. This layer never looks inside. */
    struct transaction_state *transaction;
    struct executor *executor;
};

void server_set_init(server_set *set, context *ctx, pgev_loop *loop, const server_events *events,
                     bool blocking);
void server_set_free(server_set *set);
void server_set_add_orphan(server_set *set, const orphan *o);
/* False when there is none. */
bool server_set_take_orphan(server_set *set, orphan *o);
void server_init(server *s, server_set *set, struct transaction_state *transaction,
                 struct executor *executor);

/* Every change of state goes through here. */
void server_move(server *s, server_state to);
/* Takes an idle connection for one call, or goes on with it behind a COMMIT. */
void server_use_exclusively(server *s, bool guarded);
/* Takes an idle connection for a pipeline, or adds one to those that it carries. */
void server_use_for_pipeline(server *s, pipeline_kind kind, bool guarded);
void server_note_stalled(server *s);
void server_close_when_done(server *s);
void server_raise_barrier(server *s);

/* A connection has just been opened, with set-up commands sent at that time. */
void server_note_opened(server *s, double sent);
/* A caller has just taken it, and may send nothing for a while. */
void server_note_used(server *s, double now);
/* A segment has just ended. */
void server_note_heard(server *s);
/* A segment was answered this long after it was sent. */
void server_note_answer_time(server *s, double ms);

void server_attach(server *s, pgev_call *call);
/* Likewise, for a call that has the connection to itself. */
void server_attach_exclusive(server *s, pgev_call *call);
/* One of its calls has been given its outcome, while its answer is still to come. */
void server_note_caller_left(server *s);
/* Detaches the call with this outcome, which is dropped if its caller has left. Takes error. */
void server_conclude(pgev_call *call, pgev_error *error);
/* Detaches the call, to start again. */
void server_requeue(pgev_call *call);

/* Whether it allows that; see config/pooler.h. */
static inline bool server_may(const server *s, unsigned what) {
    return s->backend.allows & what;
}

static inline bool server_is_busy(const server *s) {
    return s->state > SERVER_IDLE;
}

static inline size_t server_set_busy(const server_set *set) {
    const size_t *in = set->in_state;
    return in[SERVER_EXCLUSIVE] + in[SERVER_PIPELINED] + in[SERVER_LEASED] + in[SERVER_RESETTING];
}

static inline size_t server_set_open(const server_set *set) {
    return set->in_state[SERVER_IDLE] + server_set_busy(set);
}

#endif
