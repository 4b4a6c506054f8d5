#include "transaction/lease.h"

#include "base/error.h"
#include "server/review.h"

/* ---- The chain ---- */

pgev_lease *lease_transaction(const server *s) {
    pgev_lease *outermost = s->transaction->outermost;
    return outermost && outermost->depth == 0 ? outermost->child : outermost;
}

static pgev_lease *innermost(const server *s) {
    pgev_lease *lease = s->transaction->outermost;
    while (lease->child)
        lease = lease->child;
    return lease;
}

/* Only one call is given a transaction's failure as its own, or a caller that retries would never
 * stop. A bare connection fails only by being lost, which is as true of each later call. */
static pgev_error *error_for_next_call(const pgev_lease *lease) {
    if (!lease->error_told)
        return error_copy(lease->error);
    return error_like(
        &(pgev_error){.code = PGEV_E_TRANSACTION_ROLLED_BACK, .cause = lease->error},
        "the transaction had already failed, so this call was not run; the first error: %s",
        lease->error->message);
}

/* The next of the lease's calls that were sent together, and that still has no outcome; or NULL. */
static pgev_call *in_convoy(const pgev_lease *lease) {
    const server *s = lease->server;
    if (s)
        LIST_EACH (node, &s->calls)
            if (OWNER(node, pgev_call, link)->lease == lease &&
                OWNER(node, pgev_call, link) != s->call)
                return OWNER(node, pgev_call, link);
    return NULL;
}

static void set_error(pgev_lease *lease, const pgev_error *error) {
    if (lease->error)
        return;
    pgev_error first = *error;
    first.maybe_applied = false;
    lease->error = error_copy(&first);
    for (pgev_call *call; (call = in_convoy(lease));)
        call_finish(call, error_for_next_call(lease));
    LIST_EACH (node, &lease->waiting.calls)
        if (!OWNER(node, pgev_call, link)->kind->ends_lease)
            call_finish(OWNER(node, pgev_call, link), error_for_next_call(lease));
}

static void fail_from(pgev_lease *lease, const pgev_error *error) {
    for (; lease; lease = lease->child)
        set_error(lease, error);
}

void lease_fail_transaction(const server *s, const pgev_error *error) {
    fail_from(lease_transaction(s), error);
}

void pgev_lease_fail(pgev_lease *lease, const pgev_error *error) {
    if (lease->depth == 0)
        return;
    lease->error_told = true;
    set_error(lease, error);
}

void lease_note_failure(pgev_lease *lease, const pgev_call *call) {
    if (call->kind->continues_copy && lease->server)
        copy_mode_note_refused_piece(lease->server);
    if (call->error->code != PGEV_E_MISUSE)
        pgev_lease_fail(lease, call->error);
}

const pgev_error *pgev_lease_error(const pgev_lease *lease) {
    return lease->error;
}

/* Takes it and all inside it off the connection. What they had begun is rolled back. */
static void detach(pgev_lease *outer, const pgev_error *why) {
    server *s = outer->server;
    if (savepoint_was_sent(s, outer->depth))
        savepoint_undo_later(s, outer->depth);
    else if (outer->depth == 0)
        savepoint_close(s, 1);
    *(outer->parent ? &outer->parent->child : &s->transaction->outermost) = NULL;
    fail_from(outer->child, why);
    for (pgev_lease *lease = outer, *inner; lease; lease = inner) {
        pgev_call *running = s->call && s->call->lease == lease ? s->call : NULL;
        if (running) {
            call_finish(running, error_copy(why));
            running->kind->resume(running, s);
        }
        for (pgev_call *call; (call = in_convoy(lease));)
            call_finish(call, error_copy(why));
        queue_fail(&lease->waiting, lease->error ? lease->error : why);
        loop_timer_stop(s->loop, &lease->idle);
        inner = lease->child;
        lease->server = NULL;
        lease->parent = lease->child = NULL;
    }
    turn_pass(outer->turn);
    outer->turn = NULL;
    if (s->copy.depth >= outer->depth)
        copy_mode_abort(s);
    if (!s->transaction->outermost)
        server_move(s, SERVER_EXCLUSIVE);
}

void lease_end(pgev_lease *lease) {
    detach(lease, &(pgev_error){.code = PGEV_E_TRANSACTION_CLOSED,
                                .message = "the transaction has ended"});
}

void lease_lose(server *s, const pgev_error *why) {
    fail_from(s->transaction->outermost, why);
    detach(s->transaction->outermost, why);
}

void pgev_lease_free(pgev_lease *lease) {
    if (!lease)
        return;
    server *s = lease->server;
    if (s) {
        detach(lease,
               &(pgev_error){.code = PGEV_E_CANCELLED,
                             .message = "the call's transaction or connection was given up"});
        server_review(s);
    }
    turn_pass(lease->turn);
    pgev_error_free(lease->error);
    call_settings_release(lease->settings);
    free(lease);
}

/* ---- The cap on idle time ---- */

static int idle_limit(const pgev_lease *transaction) {
    int given = transaction->options.idle_ms;
    return given ? given : config_call_budget(transaction->server->context->config);
}

static void on_idle(loop_timer *timer) {
    pgev_lease *transaction = OWNER(timer, pgev_lease, idle);
    server *s = transaction->server;
    pgev_error *why =
        error_new(PGEV_E_TIMEOUT, "a transaction was idle for %d ms (idle_ms), and was rolled back",
                  idle_limit(transaction));
    log_warn(&s->set->logger, LOG_LEASE, "%s", why->message);
    fail_from(transaction, why);
    detach(transaction, why);
    pgev_error_free(why);
    server_review(s);
}

static void watch_idleness(server *s, bool idle) {
    pgev_lease *transaction = lease_transaction(s);
    if (!transaction)
        return;
    if (!idle)
        loop_timer_stop(s->loop, &transaction->idle);
    else if (transaction->idle.at == 0 && idle_limit(transaction) > 0)
        loop_timer_start(s->loop, &transaction->idle, pgev_now() + idle_limit(transaction));
}

void pgev_lease_touch(pgev_lease *lease) {
    const pgev_lease *transaction = lease->server ? lease_transaction(lease->server) : NULL;
    if (transaction && transaction->idle.at > 0) {
        watch_idleness(lease->server, false);
        watch_idleness(lease->server, true);
    }
}

/* ---- Running its calls ---- */

static bool lease_ready(const server *s) {
    return !s->call && !watchdog_is_cancelling(s) && !s->barrier && !s->conn.failure;
}

bool lease_may_follow(const pgev_lease *wanted, const server *s) {
    const session *state = &s->session;
    return wanted->depth == 1 && s->context->config->pipeline && s->state == SERVER_EXCLUSIVE &&
           lease_ready(s) && s->pending.segments == 1 && !state->in_transaction && !state->dirty &&
           !state->renamed && !s->transaction->savepoints.ends_with_reset;
}

pgev_error *lease_check_open(const server *s) {
    if (savepoint_was_sent(s, 1) && !s->session.in_transaction)
        return error_new(PGEV_E_TRANSACTION_CLOSED, "the server has ended the transaction");
    return NULL;
}

static pgev_error *why_not_now(const server *s, const pgev_call *call) {
    if (call->kind->ends_lease)
        return NULL;
    if (call->kind->continues_copy != (s->copy.state != COPY_NONE))
        return error_new(PGEV_E_MISUSE, call->kind->continues_copy
                                            ? "no COPY is in progress"
                                            : "the connection is busy with a COPY: other calls on "
                                              "it are forbidden until that ends");
    return lease_check_open(s);
}

void lease_run_next(server *s) {
    while (s->transaction->outermost && lease_ready(s)) {
        if (savepoint_send_undo(s))
            continue;
        pgev_call *call = call_first(&innermost(s)->waiting.calls);
        watch_idleness(s, !call);
        if (!call)
            return;
        queue_leave(call);
        call_note_started(call, call->submitted);
        pgev_error *refusal = why_not_now(s, call);
        if (refusal)
            call_finish(call, refusal);
        else
            call->kind->start(call, s);
    }
}

/* A rollback need not wait for a cancel: its caller would be late for nothing. */
static bool may_end_at_once(const pgev_lease *lease) {
    const server *s = lease->server;
    return !s || (lease->error && !lease_ready(s) && !s->awaited && !lease->child);
}

static void end_at_once(pgev_call *call, pgev_lease *lease) {
    server *s = lease->server;
    call_leave_lease(call);
    call_finish(call, call->kind->commits && lease->error ? error_copy(lease->error) : NULL);
    if (s) {
        lease_end(lease);
        server_review(s);
    }
}

/* It cannot wait for its turn while it holds a connection, so its transaction must have done that.
 */
static bool is_in_order(const pgev_call *call) {
    for (const pgev_lease *lease = call->lease; call->order_key && lease; lease = lease->parent)
        if (lease->has_key && lease->key_size == call->order_key_size &&
            memcmp(lease->key, call->order_key, lease->key_size) == 0)
            return true;
    return !call->order_key;
}

static pgev_error *why_not_accepted(pgev_call *call) {
    pgev_lease *lease = call->lease;
    if (lease->closed) {
        call_leave_lease(call); /* a commit may be waiting, and this must not fail it */
        return error_new(PGEV_E_TRANSACTION_CLOSED, lease->depth ? "the transaction has ended"
                                                                 : "the connection was returned");
    }
    if (call->kind->ends_lease)
        return NULL;
    if (lease->error)
        return error_for_next_call(lease);
    if (!is_in_order(call))
        return error_new(
            PGEV_E_MISUSE,
            "an order_key is forbidden inside a transaction that lacks it: give it to the transaction");
    if (lease->waiting.size >= (size_t)call->context->config->max_pending)
        return context_overflow_error(call->context);
    return NULL;
}

void lease_submit(pgev_call *call, double budget_ms, pgev_error *refusal) {
    pgev_lease *lease = call->lease;
    /* Between blocking calls no loop runs to fire this. */
    pgev_lease *transaction = lease->server ? lease_transaction(lease->server) : NULL;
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
        end_at_once(call, lease);
        return;
    }
    call_accept(call, budget_ms, PGEV_NO_LIMIT);
    queue_push(&lease->waiting, call);
    if (call->kind->shares && call->in_transaction && !lease->blocking)
        server_resume_soon(lease->server); /* so that futures that are made together go together */
    else
        server_review(lease->server);
}

/* ---- Beginning ---- */

pgev_lease *lease_new(const pgev_transaction *transaction, const pgev_call *asker, bool blocking) {
    const pgev_lease *parent = asker->lease;
    pgev_lease *lease = malloc(sizeof *lease + asker->order_key_size);
    if (!lease)
        return NULL;
    *lease = (pgev_lease){.idle.fire = on_idle,
                          .settings = call_settings_retain(asker->settings),
                          .blocking = blocking,
                          .has_key = asker->order_key,
                          .key_size = asker->order_key_size};
    if (asker->order_key)
        memcpy(lease->key, asker->order_key, lease->key_size);
    queue_init(&lease->waiting);
    if (transaction) {
        lease->options = *transaction;
        lease->depth = parent ? parent->depth + 1 : 1;
    }
    if (parent && !lease->options.timeout_ms)
        lease->options.timeout_ms = parent->options.timeout_ms;
    return lease;
}

void lease_take_turn(pgev_lease *lease, pgev_call *call) {
    if ((lease->turn = call_take_turn(call)))
        turn_note_leased(lease->turn);
}

void lease_give_turn(pgev_lease *lease, pgev_call *call) {
    call_give_turn(call, lease->turn);
    lease->turn = NULL;
}

void lease_close_unstarted(pgev_lease *lease) {
    lease->closed = true;
}

void lease_start(pgev_lease *lease, pgev_lease *parent, server *s) {
    lease->server = s;
    lease->parent = parent;
    *(parent ? &parent->child : &s->transaction->outermost) = lease;
    if (!parent)
        server_move(s, SERVER_LEASED);
    if (lease->depth == 0)
        session_note_given_away(s);
}
