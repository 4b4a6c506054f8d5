#include "pool/lease.h"

#include <stdio.h>

#include "base/error.h"
#include "pool/pool.h"

/* ---- The chain ---- */

pgev_lease *lease_transaction(const slot *s) {
    return s->lease && s->lease->depth == 0 ? s->lease->child : s->lease;
}

static pgev_lease *innermost(const slot *s) {
    pgev_lease *lease = s->lease;
    while (lease->child)
        lease = lease->child;
    return lease;
}

static void set_error(pgev_lease *lease, const pgev_error *error) {
    if (lease->error)
        return;
    pgev_error first = *error;
    first.maybe_applied = false;
    lease->error = error_copy(&first);
    LIST_EACH (node, &lease->waiting.calls)
        if (!OWNER(node, pgev_call, link)->kind->ends_lease)
            call_finish(OWNER(node, pgev_call, link), error_copy(lease->error));
}

static void fail_from(pgev_lease *lease, const pgev_error *error) {
    for (; lease; lease = lease->child)
        set_error(lease, error);
}

void pgev_lease_fail(pgev_lease *lease, const pgev_error *error) {
    if (lease->depth > 0)
        set_error(lease, error);
}

void lease_note_failure(pgev_lease *lease, const pgev_call *call) {
    if (call->kind->continues_copy && lease->slot)
        lease->slot->copy.incomplete = true;
    if (call->error->code != PGEV_E_MISUSE)
        pgev_lease_fail(lease, call->error);
}

const pgev_error *pgev_lease_error(const pgev_lease *lease) {
    return lease->error;
}

/* Takes it and all inside it off the slot. What they had begun is rolled back. */
static void detach(pgev_lease *outer, const pgev_error *why) {
    slot *s = outer->slot;
    if (outer->opened && (!s->undo_depth || outer->depth < s->undo_depth))
        s->undo_depth = outer->depth;
    *(outer->parent ? &outer->parent->child : &s->lease) = NULL;
    fail_from(outer->child, why);
    for (pgev_lease *lease = outer, *inner; lease; lease = inner) {
        pgev_call *running = s->call && s->call->lease == lease ? s->call : NULL;
        if (running) {
            call_finish(running, error_copy(why));
            running->kind->resume(running, s);
        }
        queue_fail(&lease->waiting, lease->error ? lease->error : why);
        loop_timer_stop(s->lane->loop, &lease->idle);
        inner = lease->child;
        lease->slot = NULL;
        lease->parent = lease->child = NULL;
    }
    if (s->copy.depth >= outer->depth)
        copy_abort(s);
    if (!s->lease && (lane_waiting(s->lane) || s->lane->pool->closing))
        lane_wake(s->lane);
}

static void end(pgev_lease *lease) {
    detach(lease, &(pgev_error){.code = PGEV_E_TRANSACTION_CLOSED,
                                .message = "the transaction has ended"});
}

void lease_lose(slot *s, const pgev_error *why) {
    fail_from(s->lease, why);
    detach(s->lease, why);
}

void pgev_lease_free(pgev_lease *lease) {
    if (!lease)
        return;
    slot *s = lease->slot;
    if (s) {
        detach(lease,
               &(pgev_error){.code = PGEV_E_CANCELLED,
                             .message = "the call's transaction or connection was given up"});
        slot_review(s);
    }
    pgev_error_free(lease->error);
    free(lease);
}

/* ---- The cap on idle time ---- */

static int idle_limit(const pgev_lease *transaction) {
    int given = transaction->options.idle_ms;
    return given ? given : config_call_budget(transaction->slot->lane->pool->config);
}

static void on_idle(loop_timer *timer) {
    pgev_lease *transaction = OWNER(timer, pgev_lease, idle);
    slot *s = transaction->slot;
    pgev_error *why =
        error_new(PGEV_E_TIMEOUT, "a transaction was idle for %d ms (idle_ms), and was rolled back",
                  idle_limit(transaction));
    log_warn(s->lane, LOG_LEASE, "%s", why->message);
    fail_from(transaction, why);
    detach(transaction, why);
    pgev_error_free(why);
    slot_review(s);
}

static void watch_idleness(slot *s, bool idle) {
    pgev_lease *transaction = lease_transaction(s);
    if (!transaction)
        return;
    if (!idle)
        loop_timer_stop(s->lane->loop, &transaction->idle);
    else if (transaction->idle.at == 0 && idle_limit(transaction) > 0)
        loop_timer_start(s->lane->loop, &transaction->idle, pgev_now() + idle_limit(transaction));
}

/* ---- The driver's own commands ---- */

static void send_for_level(slot *s, const char *command, int depth) {
    char sql[64];
    (void)snprintf(sql, sizeof sql, "%s pgev_%d", command, depth);
    wire_command(s, sql);
}

void lease_send_begin(slot *s) {
    static const char *const isolations[] = {"", " ISOLATION LEVEL READ COMMITTED",
                                             " ISOLATION LEVEL REPEATABLE READ",
                                             " ISOLATION LEVEL SERIALIZABLE"};
    pgev_lease *transaction = lease_transaction(s);
    char sql[80];
    char *tail = stpcpy(stpcpy(sql, "BEGIN"), isolations[transaction->options.isolation]);
    tail = stpcpy(tail, transaction->options.read_only ? " READ ONLY" : "");
    stpcpy(tail, transaction->options.deferrable ? " DEFERRABLE" : "");
    wire_command(s, sql);
    transaction->opened = true;
}

void lease_send_savepoints(slot *s) {
    for (pgev_lease *lease = lease_transaction(s)->child; lease; lease = lease->child) {
        if (!lease->opened)
            send_for_level(s, "SAVEPOINT", lease->depth);
        lease->opened = true;
    }
}

bool lease_survives_own_fault(slot *s, const fault *f) {
    pgev_call *call = s->call;
    pgev_lease *transaction = lease_transaction(s);
    /* The COMMIT that it followed was stopped before it began, so that transaction is still open.
     */
    if (transaction && !transaction->error && s->unended && !call->finished &&
        error_is(f->error, "25P02")) {
        for (pgev_lease *lease = transaction; lease; lease = lease->child)
            lease->opened = false;
        s->undo_depth = 1;
        slot_requeue(call);
        return true;
    }
    fail_from(transaction, f->error);
    return false;
}

static void end_own(slot *s, size_t depth, const fault *f) {
    if (!f->error)
        return;
    if (depth == 1)
        conn_break(&s->conn, error_copy(f->error));
    else
        fail_from(lease_transaction(s), f->error);
}

static void send_undo(slot *s) {
    int depth = s->undo_depth;
    s->undo_depth = 0;
    s->unended = false;
    if (!s->session.in_transaction)
        return;
    if (depth == 1) {
        wire_command(s, "ROLLBACK");
    } else {
        send_for_level(s, "ROLLBACK TO SAVEPOINT", depth);
        send_for_level(s, "RELEASE SAVEPOINT", depth);
    }
    wire_sync(s, end_own, (size_t)depth);
    conn_flush(&s->conn);
    s->barrier = true;
}

/* ---- Running its calls ---- */

static bool ready(const slot *s) {
    return !s->call && !s->cancel && !s->barrier && !s->conn.failure;
}

static pgev_error *why_not_now(const slot *s, const pgev_call *call) {
    const pgev_lease *transaction = lease_transaction(s);
    if (call->kind->ends_lease)
        return NULL;
    if (call->kind->continues_copy != (s->copy.state != COPY_NONE))
        return error_new(PGEV_E_MISUSE, call->kind->continues_copy
                                            ? "no COPY is in progress"
                                            : "the connection is busy with a COPY: other calls on "
                                              "it are forbidden until that ends");
    if (transaction && transaction->opened && !s->session.in_transaction)
        return error_new(PGEV_E_TRANSACTION_CLOSED, "the server has ended the transaction");
    return NULL;
}

void lease_pump(slot *s) {
    while (s->lease && ready(s)) {
        if (s->undo_depth) {
            send_undo(s);
            continue;
        }
        pgev_call *call = call_first(&innermost(s)->waiting.calls);
        watch_idleness(s, !call);
        if (!call)
            return;
        queue_leave(call);
        if (call->started == 0)
            call->started = call->submitted;
        pgev_error *refusal = why_not_now(s, call);
        if (refusal)
            call_finish(call, refusal);
        else
            call->kind->start(call, s);
    }
}

/* A rollback need not wait for a cancel: its caller would be late for nothing. */
static bool may_end_at_once(const pgev_lease *lease) {
    const slot *s = lease->slot;
    return !s || (lease->error && !ready(s) && !s->awaited && !lease->child);
}

static void start_commit(pgev_call *call, slot *s);

static void end_at_once(pgev_call *call) {
    pgev_lease *lease = call->lease;
    slot *s = lease->slot;
    call->lease = NULL;
    call_finish(call, call->kind->start == start_commit && lease->error ? error_copy(lease->error)
                                                                        : NULL);
    if (s) {
        end(lease);
        slot_review(s);
    }
}

static pgev_error *why_not_accepted(pgev_call *call) {
    pgev_lease *lease = call->lease;
    if (lease->closed) {
        call->lease = NULL; /* a commit may be waiting, and this must not fail it */
        return error_new(PGEV_E_TRANSACTION_CLOSED, lease->depth ? "the transaction has ended"
                                                                 : "the connection was returned");
    }
    if (call->kind->ends_lease)
        return NULL;
    if (lease->error)
        return error_copy(lease->error);
    if (lease->waiting.size >= (size_t)call->lane->pool->config->max_pending)
        return lane_overflow_error(call->lane);
    return NULL;
}

void lease_submit(pgev_call *call, double budget_ms, pgev_error *refusal) {
    pgev_lease *lease = call->lease;
    /* Between blocking calls no loop runs to fire this. */
    pgev_lease *transaction = lease->slot ? lease_transaction(lease->slot) : NULL;
    if (transaction && transaction->idle.at > 0 && transaction->idle.at <= call->submitted)
        on_idle(&transaction->idle);

    pgev_error *error = refusal && refusal->code == PGEV_E_MISUSE ? NULL : why_not_accepted(call);
    if (error || refusal) {
        pgev_error_free(error ? refusal : NULL);
        call_finish(call, error ? error : refusal);
        return;
    }
    lease->closed = call->kind->ends_lease;
    if (lease->closed && may_end_at_once(lease)) {
        end_at_once(call);
        return;
    }
    call_accept(call, budget_ms, PGEV_NO_LIMIT);
    queue_push(&lease->waiting, call);
    slot_review(lease->slot);
}

/* ---- Beginning ---- */

bool lease_may_follow(const slot *s, const pgev_call *call) {
    const session *state = &s->session;
    const pgev_lease *wanted = call->product;
    return wanted->depth == 1 && s->lane->pool->config->pipeline && !s->lease && ready(s) &&
           !s->shared && s->wire.segments == 1 && !state->in_transaction && !state->pooled &&
           !state->dirty && !state->renamed && !state->opaque;
}

static const char *why_not_begun(const pgev_lease *lease, const slot *s) {
    if (lease->depth == 0 && s->session.pooled)
        return "db:connection is forbidden behind a pooler, where a session belongs to no one: use "
               "db:transaction, or pooler = false if it pools whole sessions";
    if (lease->depth == 1 && s->session.in_transaction)
        return "this connection is already in a transaction that its own SQL began";
    return NULL;
}

static void start_lease(pgev_call *call, slot *s) {
    pgev_lease *lease = call->product;
    const char *why = why_not_begun(lease, s);
    if (why) {
        call_finish(call, error_new(PGEV_E_MISUSE, "%s", why));
        return;
    }
    lease->slot = s;
    lease->parent = call->lease;
    *(call->lease ? &call->lease->child : &s->lease) = lease;
    s->session.dirty |= lease->depth == 0;
    s->used = call->started;
    call_finish(call, NULL);
}

static void discard(void *lease) {
    pgev_lease_free(lease);
}

static pgev_call *request_lease(pgev_pool *pool, const pgev_transaction *transaction,
                                const pgev_options *options) {
    static const call_kind leasing = {.start = start_lease, .discard = discard, .leases = true};
    pgev_lease *lease = calloc(1, sizeof *lease);
    pgev_call *call = lease ? pool_call_new(pool, &leasing, options, 0, 0) : NULL;
    if (!call) {
        free(lease);
        return NULL;
    }
    const pgev_lease *parent = call->lease;
    call->product = lease;
    queue_init(&lease->waiting);
    lease->idle.fire = on_idle;
    lease->blocking = call->lane == &pool->lanes[LANE_BLOCKING];
    if (transaction) {
        lease->options = *transaction;
        lease->depth = parent ? parent->depth + 1 : 1;
    }
    if (parent && !lease->options.timeout_ms)
        lease->options.timeout_ms = parent->options.timeout_ms;
    const char *why = !transaction && parent ? "a lease has its connection already"
                      : lease->options.isolation > PGEV_SERIALIZABLE ? "unknown isolation level"
                                                                     : NULL;
    return pool_submit(call, options_timeout(options),
                       why ? error_new(PGEV_E_MISUSE, "%s", why) : NULL);
}

pgev_call *pgev_acquire(pgev_pool *pool, const pgev_options *options) {
    return request_lease(pool, NULL, options);
}

pgev_call *pgev_begin(pgev_pool *pool, const pgev_transaction *transaction,
                      const pgev_options *options) {
    return request_lease(pool, transaction ? transaction : &(pgev_transaction){0}, options);
}

pgev_lease *pgev_call_take_lease(pgev_call *call) {
    return call_take_product(call, call->kind->leases);
}

/* ---- Ending ---- */

static void read_commit(slot *s, const step *asked, PGresult **result) {
    (void)s;
    pgev_call *call = asked->call;
    if (*result && !call->finished && strcmp(PQcmdStatus(*result), "COMMIT") != 0) {
        call->at_risk = false;
        call->verdict = error_new(PGEV_E_TRANSACTION_ROLLED_BACK,
                                  "the server rolled the transaction back at COMMIT");
    }
}

static void end_ending(slot *s, size_t index, const fault *f) {
    (void)index;
    pgev_call *call = call_first(&s->calls);
    if (f->error && !error_is(f->error, "08") && !error_is(f->error, "40003"))
        call->at_risk = false;
    s->unended = f->error != NULL;
    if (f->error && !s->wire.segments)
        s->undo_depth = 1;
    slot_conclude(call, f->error ? error_copy(f->error) : NULL);
}

static void send_ending(pgev_call *call, slot *s, bool commits) {
    slot_attach(s, call);
    call->sent = pgev_now();
    call->at_risk = commits;
    conn_query(&s->conn, commits ? "COMMIT" : "ROLLBACK", NULL);
    wire_expect(s, commits ? read_commit : NULL, call, NO_PART);
    wire_sync(s, end_ending, 0);
    conn_flush(&s->conn);
    s->session.in_transaction = false;
    s->barrier = s->lease != NULL;
}

static pgev_error *why_not_committed(const pgev_lease *lease, const slot *s) {
    if (lease->error)
        return error_copy(lease->error);
    if (copy_is_open(&s->copy))
        return error_new(PGEV_E_TRANSACTION_ROLLED_BACK, "a COPY was left unfinished");
    if (lease->depth == 0 && s->session.in_transaction)
        return error_new(PGEV_E_TRANSACTION_ROLLED_BACK,
                         "a transaction was left open on the connection, and was rolled back");
    if (lease->opened && !s->session.in_transaction)
        return error_new(PGEV_E_TRANSACTION_CLOSED, "the server has ended the transaction");
    return NULL;
}

static void conclude(pgev_call *call, slot *s, bool commits) {
    pgev_lease *lease = call->lease;
    bool sends = lease->opened && !copy_is_open(&s->copy) && (commits || lease->depth == 1);
    call->lease = NULL;
    lease->opened &= !sends;
    end(lease);
    if (sends && lease->depth == 1) {
        send_ending(call, s, commits);
        return;
    }
    if (sends) {
        send_for_level(s, "RELEASE SAVEPOINT", lease->depth);
        wire_sync(s, end_own, (size_t)lease->depth);
        conn_flush(&s->conn);
    }
    call_finish(call, NULL);
}

static void start_commit(pgev_call *call, slot *s) {
    call->verdict = why_not_committed(call->lease, s);
    conclude(call, s, !call->verdict);
}

static void start_rollback(pgev_call *call, slot *s) {
    conclude(call, s, false);
}

static pgev_call *request_end(pgev_pool *pool, const call_kind *kind, const pgev_options *options) {
    pgev_call *call = pool_call_new(pool, kind, options, 0, 0);
    if (!call)
        return NULL;
    return pool_submit(call, options_timeout(options),
                       call->lease ? NULL : error_new(PGEV_E_MISUSE, "there is no lease to end"));
}

pgev_call *pgev_commit(pgev_pool *pool, const pgev_options *options) {
    static const call_kind committing = {.start = start_commit, .ends_lease = true};
    return request_end(pool, &committing, options);
}

pgev_call *pgev_rollback(pgev_pool *pool, const pgev_options *options) {
    static const call_kind rolling_back = {.start = start_rollback, .ends_lease = true};
    return request_end(pool, &rolling_back, options);
}
