#include "server/session.h"

#include "base/error.h"
#include "server/settings.h"

/* ---- Settings ---- */

int session_timeout(int timeout_ms) {
    if (timeout_ms == 0)
        return TIMEOUT_DEFAULT;
    /* A shorter one could stop the driver's own commands; the caller's timer cancels instead. */
    return timeout_ms < 0 ? 0 : timeout_ms > GUARD_MS ? timeout_ms : GUARD_MS + 1;
}

static unsigned hash_reports(const server *s) {
    static const char *const names[] = {"DateStyle",        "TimeZone",
                                        "IntervalStyle",    "client_encoding",
                                        "application_name", "session_authorization",
                                        "search_path",      "standard_conforming_strings"};
    unsigned all = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = PQparameterStatus(s->conn.link.pq, names[i]);
        for (; value && *value; value++)
            all = all * 31 + (unsigned char)*value;
    }
    return all;
}

void session_set_up(server *s) {
    s->session.timeout = TIMEOUT_DEFAULT;
    settings_send(s, TIMEOUT_DEFAULT);
}

/* ---- Entering ---- */

static void end_switch(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (f->error)
        s->session.timeout = TIMEOUT_UNKNOWN;
}

/* In a segment of its own, or a failure of what follows would undo it. */
static void switch_timeout(server *s, int timeout) {
    buf sql = {0};
    buf_printf(&sql, "SET statement_timeout = %d", settings_timeout_ms(s, timeout));
    pending_command_from(s, &sql, NULL);
    pending_sync(s, end_switch, 0);
    s->session.timeout = timeout;
}

bool session_needs_upkeep(const server *s) {
    return s->verifier.arming_due || prepared_sweep_is_due(s);
}

void session_prepare(server *s, int timeout) {
    session *state = &s->session;
    state->local_timeout = false;
    state->locker_count = 0;
    if (!s->backend.behind_pooler && state->timeout != timeout)
        switch_timeout(s, timeout);
    /* After a rename, the user's own SQL may have deallocated everything. Behind a pipeline that
     * has failed, the session is in a failed transaction. */
    if (state->renamed || !session_needs_upkeep(s) ||
        (s->state == SERVER_PIPELINED && !list_empty(&s->calls)))
        return;
    if (prepared_sweep_is_due(s))
        prepared_sweep(s);
    verify_arm(s);
}

void session_begin(server *s, int timeout, const pgev_transaction *modes) {
    s->session.in_transaction = true;
    if (!s->backend.behind_pooler)
        return;
    s->session.timeout = timeout;
    settings_send_local(s, timeout, modes);
}

bool session_write_limit(server *s, int timeout, buf *sql) {
    session *state = &s->session;
    if (!state->in_transaction || (state->timeout == timeout && !state->local_timeout) ||
        PQtransactionStatus(s->conn.link.pq) == PQTRANS_INERROR)
        return false;
    /* Not set_config, which would take the transaction's snapshot ahead of a LOCK TABLE. */
    buf_printf(sql, "SET LOCAL statement_timeout = %d", settings_timeout_ms(s, timeout));
    state->local_timeout = true;
    return true;
}

void session_limit_statement(server *s, int timeout) {
    buf sql = {0};
    if (session_write_limit(s, timeout, &sql))
        pending_command_from(s, &sql, NULL);
}

/* ---- Afterwards ---- */

void session_note(server *s, unsigned sql_flags) {
    session *state = &s->session;
    state->unchecked = true;
    state->dirty |= (sql_flags & SQL_SESSION) != 0;
    state->renamed |= (sql_flags & SQL_RENAMES) != 0;
    state->changed_schema |= (sql_flags & SQL_DDL) != 0;
    if (!(sql_flags & SQL_PLANNED)) /* it may be a ROLLBACK TO */
        session_note_rollback(s);
    if (sql_flags & SQL_RESETS && !s->backend.behind_pooler)
        settings_send(s, state->timeout);
}

void session_note_statement(server *s, const stmt *st) {
    session *state = &s->session;
    stmt_class class = stmt_class_of(st);
    if (class < CLASS_UNDOABLE)
        session_note(s, st->scan.flags | (st->proof.changes_session ? SQL_SESSION : 0u));
    if (!state->in_transaction)
        return;
    if (st->cached && st->scan.flags & SQL_PLANNED && !session_holds_locks(s, st))
        state->lockers[state->locker_count++ % REMEMBERED_LOCKERS] = st->id;
}

bool session_holds_locks(const server *s, const stmt *st) {
    const session *state = &s->session;
    for (size_t i = 0; state->in_transaction && i < state->locker_count && i < REMEMBERED_LOCKERS;
         i++)
        if (state->lockers[i] == st->id)
            return true;
    return false;
}

void session_note_rollback(server *s) {
    s->session.locker_count = 0;
}

void session_note_given_away(server *s) {
    s->session.dirty = true;
}

void session_note_transaction_end(server *s) {
    s->session.in_transaction = false;
}

static void flush_after_ddl(server *s) {
    if (s->session.changed_schema)
        context_forget_schema(s->context);
    s->session.changed_schema = false;
}

void session_observe(server *s) {
    session *state = &s->session;
    state->in_transaction = PQtransactionStatus(s->conn.link.pq) != PQTRANS_IDLE;
    if (state->in_transaction)
        return;
    flush_after_ddl(s);
    state->renamed &= state->dirty;
}

static void discard_all(server *s) {
    session_forget(s);
    pending_command(s, "DISCARD ALL");
    pending_sync(s, close_on_error, 0);
    session_set_up(s);
}

bool session_reset(server *s) {
    session *state = &s->session;
    if (state->in_transaction) {
        pending_command(s, "ROLLBACK");
    } else if (s->backend.behind_pooler) {
        state->dirty = state->renamed = false;
        return false;
    } else if (state->dirty || (state->unchecked && state->reports != hash_reports(s))) {
        discard_all(s);
    } else {
        state->reports = state->reports ? state->reports : hash_reports(s);
        state->unchecked = false;
        return false;
    }
    pending_sync(s, close_on_error, 0);
    conn_flush(&s->conn);
    return true;
}

void session_forget(server *s) {
    flush_after_ddl(s);
    prepared_forget(s);
    verify_forget(s);
    s->session = (session){0};
}
