#include "transaction/savepoint.h"

#include <stdio.h>

#include "base/error.h"
#include "call/maybe_applied.h"
#include "server/overlay.h"
#include "transaction/lease.h"

static savepoints *savepoints_of(const server *s) {
    return &s->transaction->savepoints;
}

static void send_for_depth(server *s, const char *command, int depth) {
    char sql[64];
    (void)snprintf(sql, sizeof sql, "%s pgev_%d", command, depth);
    pending_command(s, sql);
}

/* ---- Opening ---- */

static void read_begin(server *s, const step *asked, PGresult **result) {
    (void)asked;
    savepoints_of(s)->commit_failed &= !*result;
}

static void write_begin(buf *sql, const pgev_transaction *options) {
    static const char *const isolations[] = {"", " ISOLATION LEVEL READ COMMITTED",
                                             " ISOLATION LEVEL REPEATABLE READ",
                                             " ISOLATION LEVEL SERIALIZABLE"};
    buf_text(sql, "BEGIN");
    buf_text(sql, isolations[options->isolation]);
    buf_text(sql, options->read_only ? " READ ONLY" : "");
    buf_text(sql, options->deferrable ? " DEFERRABLE" : "");
}

static void send_begin(server *s, const pgev_transaction *options) {
    buf sql = {0};
    write_begin(&sql, options);
    if (buf_string(&sql))
        prepared_send_text(s, sql.data, NULL);
    else
        conn_break(&s->conn, error_no_memory());
    pending_expect(s, read_begin, NULL, 0);
    buf_free(&sql);
    savepoints_of(s)->sent_depth = 1;
}

static void send_savepoints(server *s, const pgev_lease *transaction) {
    for (const pgev_lease *lease = transaction->child; lease; lease = lease->child) {
        if (savepoint_was_sent(s, lease->depth))
            continue;
        send_for_depth(s, "SAVEPOINT", lease->depth);
        savepoints_of(s)->sent_depth = lease->depth;
    }
}

void transaction_enter(server *s, int timeout, bool wrap) {
    const pgev_lease *transaction = lease_transaction(s);
    if (!s->session.in_transaction) {
        int usual = transaction ? session_timeout(transaction->options.timeout_ms) : timeout;
        session_prepare(s, usual);
        if (transaction)
            send_begin(s, &transaction->options);
        else if (wrap)
            prepared_command(s, OWN_BEGIN);
        if (transaction || wrap)
            session_begin(s, usual, transaction ? &transaction->options : NULL);
        if (transaction)
            overlay_send(s, transaction->settings, s->session.overlay, NULL);
    }
    if (transaction)
        send_savepoints(s, transaction);
    session_limit_statement(s, timeout);
}

bool transaction_may_enter_inline(const server *s) {
    const pgev_lease *transaction = lease_transaction(s);
    return transaction && !transaction->child && !transaction->settings &&
           !s->session.in_transaction && !s->pending.count && !savepoints_of(s)->commit_failed &&
           server_may(s, MAY_KEEP_SESSION) && !prepared_sweep_is_due(s) &&
           s->session.timeout == session_timeout(transaction->options.timeout_ms);
}

void transaction_enter_inline(server *s, int timeout, buf *sql) {
    const pgev_transaction *options = &lease_transaction(s)->options;
    session_prepare(s, s->session.timeout);
    write_begin(sql, options);
    buf_byte(sql, ';');
    savepoints_of(s)->sent_depth = 1;
    session_begin(s, s->session.timeout, options);
    if (session_write_limit(s, timeout, sql))
        buf_byte(sql, ';');
}

bool transaction_survives(server *s, pgev_call *call, const segment_error *f) {
    const pgev_lease *transaction = lease_transaction(s);
    /* This BEGIN followed a COMMIT that was stopped before it began. So the earlier transaction is
     * still open, and nothing of this one has run. */
    if (transaction && !transaction->error && savepoints_of(s)->commit_failed &&
        !call_is_done(call) && error_is(f->error, "25P02")) {
        savepoint_undo_later(s, 1);
        server_requeue(call);
        return true;
    }
    lease_fail_transaction(s, f->error);
    return false;
}

bool savepoint_was_sent(const server *s, int depth) {
    return depth > 0 && depth <= savepoints_of(s)->sent_depth;
}

/* ---- Closing ---- */

void savepoint_close(server *s, int depth) {
    if (savepoint_was_sent(s, depth))
        savepoints_of(s)->sent_depth = depth - 1;
}

void savepoint_undo_later(server *s, int depth) {
    savepoints *state = savepoints_of(s);
    if (!state->undo_depth || depth < state->undo_depth)
        state->undo_depth = depth;
    savepoint_close(s, depth);
}

void savepoint_forget(server *s) {
    savepoints_of(s)->undo_depth = 0;
}

static void end_own(server *s, size_t depth, const segment_error *f) {
    if (!f->error)
        return;
    if (depth == 1)
        conn_break(&s->conn, error_copy(f->error));
    else
        lease_fail_transaction(s, f->error);
}

bool savepoint_send_undo(server *s) {
    savepoints *state = savepoints_of(s);
    int depth = state->undo_depth;
    if (!depth)
        return false;
    state->undo_depth = 0;
    state->commit_failed = false;
    session_note_rollback(s);
    if (!s->session.in_transaction)
        return true;
    if (depth == 1) {
        pending_command(s, "ROLLBACK");
    } else {
        send_for_depth(s, "ROLLBACK TO SAVEPOINT", depth);
        send_for_depth(s, "RELEASE SAVEPOINT", depth);
    }
    pending_sync(s, end_own, (size_t)depth);
    conn_flush(&s->conn);
    server_raise_barrier(s);
    return true;
}

void savepoint_send_release(server *s, int depth) {
    send_for_depth(s, "RELEASE SAVEPOINT", depth);
    pending_sync(s, end_own, (size_t)depth);
    conn_flush(&s->conn);
}

/* ---- COMMIT and ROLLBACK ---- */

bool transaction_commit_failed(const char *sql, PGresult *result) {
    return strcmp(PQcmdStatus(result), "ROLLBACK") == 0 && sql_asks_commit(sql);
}

pgev_error *transaction_rolled_back_error(void) {
    return error_new(PGEV_E_TRANSACTION_ROLLED_BACK,
                     "the transaction had failed, so COMMIT rolled it back");
}

void transaction_note_rolled_back(pgev_call *call) {
    maybe_applied_rolled_back(call);
    call_force_error(call, transaction_rolled_back_error());
}

static void read_commit(server *s, const step *asked, PGresult **result) {
    (void)s;
    if (*result && !call_is_done(asked->call) && strcmp(PQcmdStatus(*result), "COMMIT") != 0)
        transaction_note_rolled_back(asked->call);
}

static void end_ending(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = call_first(&s->calls);
    /* An error at the Sync came after the command had succeeded: a cancel that landed in the
     * commit. */
    bool failed = f->error && !f->at_sync && f->role != STEP_RESET;
    savepoints_of(s)->commit_failed = failed;
    if (!failed) {
        server_conclude(call, NULL);
        return;
    }
    maybe_applied_failed(call, f->error, false);
    if (!s->pending.count && s->session.in_transaction)
        savepoint_undo_later(s, 1);
    server_conclude(call, error_copy(f->error));
}

void transaction_send_end(server *s, pgev_call *call, bool commits) {
    server_attach(s, call);
    call_note_sent(call, pgev_now());
    if (commits)
        maybe_applied_sent(call);
    if (commits && PQtransactionStatus(s->conn.link.pq) != PQTRANS_INERROR)
        prepared_send_own(s, OWN_COMMIT, NULL);
    else
        conn_query(&s->conn, commits ? "COMMIT" : "ROLLBACK", NULL);
    pending_expect(s, commits ? read_commit : NULL, call, NO_PART);
    savepoints_of(s)->ends_with_reset = session_reset_is_due(s);
    if (savepoints_of(s)->ends_with_reset)
        session_send_reset(s);
    pending_sync(s, end_ending, 0);
    conn_flush(&s->conn);
    session_note_transaction_end(s);
    if (s->state == SERVER_LEASED) /* its holder's next call must see how this ended */
        server_raise_barrier(s);
}
