/* A call: plain data going down, results coming up, and the one way that it ends. Other modules
 * read its fields, and change them only through the functions here. */
#ifndef PGEV_CALL_CALL_H
#define PGEV_CALL_CALL_H

#include "call/part.h"
#include "call/queue.h"
#include "context/context.h"
#include "loop/loop.h"

typedef struct server server;
struct turn;

/* docs/architecture.md has the diagram. */
typedef enum call_state {
    CALL_NEW,
    CALL_QUEUED,    /* accepted; nothing of it is on a connection, so it can be withdrawn */
    CALL_ASSIGNED,  /* it has a connection, where its statements may be being described */
    CALL_SENT,      /* the server may be running it */
    CALL_RESOLVING, /* it has run, and waits only to learn its result's types */
    CALL_DONE, /* its outcome is fixed. It may still be on a connection, whose answer is dropped */
    CALL_DELIVERED /* its caller has been told, or has freed it */
} call_state;

/* What a call does, which is all that sets a query apart from a script or a COMMIT. */
typedef struct call_kind {
    /* It has a connection, or its turn on a lease has come. */
    void (*start)(pgev_call *call, server *s);
    /* In place of that, for one that waits only for its order_key's turn. */
    void (*start_at_once)(pgev_call *call);
    /* While it has the connection to itself: there may be progress to make, or its caller has left.
     */
    void (*resume)(pgev_call *call, server *s);
    /* In place of executing its parts, once they are described. */
    void (*send)(pgev_call *call, server *s);
    /* For a call with no owner: its time is up. */
    void (*expire)(pgev_call *call);
    /* Its SQL, if that is not in its parts. */
    const char *(*sql)(const pgev_call *call);
    /* Frees a product that nobody took. */
    void (*discard)(void *product);
    /* The kind's own state, which starts as zeros; see call_detail. */
    size_t detail_size;
    void (*free_detail)(void *detail);
    bool leases, ends_lease, commits;
    bool continues_copy;
    bool shares;   /* it only runs its parts, so it may go in a pipeline */
    bool untimed;  /* its budget is for each wait, so the driver gives the server none */
    bool numbered; /* a batch: errors name the statement */
} call_kind;

/* The pool, as a call sees it. */
typedef struct call_owner {
    void (*expire)(pgev_call *call);
    /* It has its outcome, and has left lease, which may be NULL. */
    void (*finished)(pgev_call *call, pgev_lease *lease);
    /* Gives it error as its outcome now, and stops its work on the server. Takes error. */
    void (*abandon)(pgev_call *call, pgev_error *error);
    /* It needs a place in a queue: it has left its connection with no outcome, or its turn has
     * come. */
    void (*requeue)(pgev_call *call);
} call_owner;

/* What an earlier attempt has taught about a call. */
enum {
    CALL_ALONE = 1,   /* it shares no pipeline */
    CALL_CUT = 2,     /* it has hit the guard, so it is slow whatever its statement is */
    CALL_HELD_UP = 4, /* it has waited behind a stall, so it travels only with its own statement */
    CALL_FRESH = 8,   /* it trusts no cached description */
    CALL_UNPROVEN = 16, /* it relies on no proof, since the server has contradicted one */
    CALL_RETRIED = 32,  /* it has lost a connection before it was sent */
    CALL_UNMERGED = 64  /* it was part of a shared run that failed */
};

/* What a call does in a pipeline. */
typedef enum call_role {
    ROLE_RUNS,
    ROLE_LEADS,    /* its run serves its twins too */
    ROLE_MERGED,   /* it gets its rows from a merged run, and so do any twins */
    ROLE_TWIN,     /* it gets the rows of an identical call, and sends nothing */
    ROLE_DESCRIBES /* it only learns its parameters' types, and then goes back to the queue */
} call_role;

struct pgev_call {
    list link; /* on a queue, or on its connection */
    call_state state;
    const call_kind *kind;
    queue *queue;
    pgev_call **lane; /* on a fair queue, where the first of its lane is kept */
    list peers;       /* a ring of its lane's calls; in a pipeline, of a call and its twins */
    server *server;   /* which keeps it in memory, even once it is freed */
    pgev_lease *lease;
    /* Both are NULL for a call that needs no connection, such as a sleep. */
    call_owner *owner;
    context *context;

    pgev_loop *loop;
    loop_timer timer;
    loop_task delivery;
    pgev_callback *done;
    void *data;
    bool *awaited; /* what pgev_call_wait is waiting on */

    double submitted, started, sent, ended, deadline;
    int server_ms; /* its statement_timeout, as session.h spells one */
    unsigned flags, sql_flags, lessons;
    bool in_transaction; /* it is on a lease whose COMMIT decides its fate */
    bool maybe_applied;  /* only maybe_applied.c sets this */
    bool holds_loop, freed;
    bool in_hook; /* this keeps it in memory too */
    void (*hook_work)(pgev_call *call);

    const void *order_key; /* NULL for none */
    size_t order_key_size;
    struct turn *turn; /* that key's, while it holds it */

    /* In a pipeline. */
    double expected_ms; /* of server time */
    size_t encoded_at;  /* where its parameters start */
    uint64_t segment;
    uint64_t mark; /* see server/fence.h */
    call_role role;
    bool trusts;  /* on this attempt it relies on its statements' proofs, where they have any */
    list notices; /* they are dropped if it runs again */

    call_settings *settings; /* all that it runs under besides the pool's, with its lease's */
    const char *label;

    pgev_error *error;
    pgev_error *forced_error; /* its outcome, whatever the server says */
    int64_t affected;
    size_t param_bytes, result_bytes;
    types *known;
    void *product; /* a lease or a subscription */
    size_t count;
    part parts[];
};

/* ---- Making one ---- */

/* With count parts, and room for values of extent e, which room then points to unless it is NULL.
 */
pgev_call *call_new(pgev_loop *loop, const call_kind *kind, const pgev_options *options,
                    size_t count, extent e, storage *room);
void call_set_owner(pgev_call *call, call_owner *owner, context *ctx);
void call_set_lease(pgev_call *call, pgev_lease *lease, bool in_transaction);
/* Takes the reference. */
void call_set_settings(pgev_call *call, call_settings *settings);
void call_set_server_timeout(pgev_call *call, int ms);
void call_add_sql_flags(pgev_call *call, unsigned sql_flags);
void call_set_product(pgev_call *call, void *product);
/* Sets its deadline, and keeps the loop running for it. Its timer fires then, or after look_ms if
 * that is sooner. Either may be PGEV_NO_LIMIT. */
void call_accept(pgev_call *call, double ms, double look_ms);
/* Lets ev_run return though it is pending. */
void call_release_loop(pgev_call *call);

/* ---- On its way ---- */

/* Has its timer fire again at that time, or at its deadline if that is sooner. */
void call_look_again(pgev_call *call, double at);
/* Ends its wait for a connection. False if that had ended before, on an earlier attempt. */
bool call_note_started(pgev_call *call, double now);
void call_assign(pgev_call *call, server *s);
void call_unassign(pgev_call *call);
void call_note_sent(pgev_call *call, double now);
/* It is about to go in a pipeline, and should take the server that long. */
void call_plan(pgev_call *call, call_role role, double expected_ms);
void call_join_leader(pgev_call *twin, pgev_call *leader);
void call_note_encoded(pgev_call *call, size_t at);
void call_note_segment(pgev_call *call, uint64_t segment, call_role role);
void call_note_mark(pgev_call *call, uint64_t mark);
void call_set_trust(pgev_call *call, bool trusts);
/* Its statements have run, and must not run again. */
void call_note_resolving(pgev_call *call);
/* Forgets this attempt, and hands it back to its owner. It has left its connection. */
void call_requeue(pgev_call *call);
/* It holds the turn until it has both its outcome and its answer. t may be NULL. */
void call_give_turn(pgev_call *call, struct turn *t);
struct turn *call_take_turn(pgev_call *call);
void call_learn(pgev_call *call, unsigned lessons);
/* From now on, its failure is not its lease's. */
void call_leave_lease(pgev_call *call);
/* Replaces statements that the cache has since found stale, or whose variants are now known, and
 * gives each the proof that can be had. It must be on no queue. */
void call_refresh_statements(pgev_call *call);
/* Whether that would do anything. */
bool call_needs_refresh(const pgev_call *call);
/* Whether its statements' proofs may be relied on now. */
bool call_may_trust(const pgev_call *call, double now);
/* Whether the server must first be asked for the part's parameter types. */
bool call_needs_description(const pgev_call *call, size_t index, bool trusts);
/* Its statements may be what holds up a connection. */
void call_note_slow(const pgev_call *call);
/* They are; see history_note_stall. */
void call_note_stall(const pgev_call *call);

/* A proof covers the fields of a statement's composite types. With none, they hold only for calls
 * that were made before they were learned. These forget them if they are too old for the parameters
 * of those parts, or for the results, and tell whether they did. */
bool call_doubt_parameter_fields(pgev_call *call, size_t first, size_t end);
bool call_doubt_result_fields(pgev_call *call);
/* It learns types for itself, since it sees DDL that other sessions do not. */
void call_use_own_types(pgev_call *call);
/* For exec/hook_turn.c. After running, call_collect is due. */
void call_set_hook_work(pgev_call *call, void (*work)(pgev_call *call));
void call_run_hook_work(pgev_call *call);

/* ---- Its outcome ---- */

void call_add_affected(pgev_call *call, int64_t affected);
/* Keeps a part's rows, whose result_bytes is given. It takes *rows, and sets that to NULL. */
void call_keep_rows(pgev_call *call, size_t index, PGresult **rows, size_t bytes);
/* Keeps count rows of a shared run, from that one on. */
void call_keep_shared_rows(pgev_call *call, shared_rows *rows, int first, int count);
/* Takes error, which may be NULL. The first one stands. */
void call_force_error(pgev_call *call, pgev_error *error);
/* Gives the caller its outcome, NULL for success, and takes error. A call that is on a connection
 * stays there, to have its answer dropped. */
void call_finish(pgev_call *call, pgev_error *error);
/* Frees it if both its caller and its connection have let go. */
void call_collect(pgev_call *call);
void *call_take_product(pgev_call *call, bool of_right_kind);
/* Its SQL as the caller wrote it; of a batch, the first. NULL for a part of a COPY. */
const char *call_sql(const pgev_call *call);

static inline bool call_is_done(const pgev_call *call) {
    return call->state >= CALL_DONE;
}

static inline bool call_relies_on(const pgev_call *call, const stmt *st) {
    return call->trusts && stmt_is_proven(st);
}

static inline bool call_often_fails(const pgev_call *call) {
    for (size_t i = 0; i < call->count; i++)
        if (history_is_failing(&call->parts[i].stmt->history))
            return true;
    return false;
}

static inline bool call_asks_for_group_commit(const pgev_call *call) {
    return call->flags & PGEV_GROUP_COMMIT ||
           (call->context->config->group_commit && !(call->flags & PGEV_OWN_COMMIT));
}

static inline bool call_awaits_turn(const pgev_call *call) {
    return call->order_key && !call->turn && !(call->flags & PGEV_IN_TURN) && !call->lease &&
           call->state == CALL_QUEUED;
}

static inline bool call_succeeded(const pgev_call *call) {
    return call_is_done(call) && !call->error;
}

/* Gives the leader's twins in turn, when `after` is first the leader; then NULL. */
static inline pgev_call *call_next_twin(const pgev_call *leader, const pgev_call *after) {
    return after->peers.next == &leader->peers ? NULL : OWNER(after->peers.next, pgev_call, peers);
}

static inline void *call_detail(const pgev_call *call) {
    return (void *)(call->parts + call->count);
}

static inline int options_timeout(const pgev_options *options) {
    return options ? options->timeout_ms : 0;
}

static inline pgev_call *call_first(const list *calls) {
    return list_empty(calls) ? NULL : OWNER(calls->next, pgev_call, link);
}

#endif
