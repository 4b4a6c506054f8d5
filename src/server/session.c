#include "server/session.h"

#include "base/error.h"
#include "server/settings.h"

/* ---- Settings ---- */

int session_timeout(const pgev_config *config, int timeout_ms) {
    if (timeout_ms == 0)
        return (int)config->query_timeout_ms;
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

static void read_set_up(server *s, const step *asked, PGresult **result) {
    (void)asked;
    if (!*result)
        return;
    s->session.behind_pooler = PQntuples(*result) == 0;
    s->session.read_committed =
        !s->session.behind_pooler &&
        strcmp(PQgetvalue(*result, 0, PQnfields(*result) - 1), "read committed") == 0;
    if (s->session.behind_pooler)
        context_note_pooler(s->context);
}

void session_set_up(server *s) {
    const pgev_config *config = s->context->config;
    buf sql = {0};
    s->session.timeout = session_timeout(config, 0);
    settings_write(&sql, config, s->session.timeout, false);
    buf_text(&sql, ",pg_catalog.current_setting('default_transaction_isolation')");
    /* A pooler makes up a process id. Then no row is made, so nothing is set. */
    if (config->pooler == POOLER_AUTO)
        buf_printf(&sql, " WHERE pg_catalog.pg_backend_pid() = %d", PQbackendPID(s->conn.link.pq));
    else if (config->pooler == POOLER_YES)
        buf_text(&sql, " WHERE false");
    pending_command_from(s, &sql, read_set_up);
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
    buf_printf(&sql, "SET statement_timeout = %d", settings_timeout_ms(timeout));
    pending_command_from(s, &sql, NULL);
    pending_sync(s, end_switch, 0);
    s->session.timeout = timeout;
}

/* Behind a pooler the session is not ours, so each transaction gets the settings. */
static void set_locally(server *s, int timeout) {
    const pgev_config *config = s->context->config;
    const pgev_call *call = s->call;
    s->session.timeout = timeout;
    if (!s->session.in_transaction && call &&
        (call->kind->send || (call->sql_flags & SQL_OUTSIDE && !config->settings.size)))
        return;
    if (s->session.in_transaction && call && !(call->sql_flags & SQL_PLANNED)) {
        settings_send_one_by_one(s, timeout);
        return;
    }
    buf sql = {0};
    settings_write(&sql, config, timeout, true);
    pending_command_from(s, &sql, NULL);
}

void session_prepare(server *s, int timeout) {
    session *state = &s->session;
    state->local_timeout = false;
    if (!state->behind_pooler && state->timeout != timeout)
        switch_timeout(s, timeout);
    if (!state->renamed) /* else the user's own SQL may have deallocated them */
        prepared_sweep(s);
}

void session_begin(server *s, bool in_transaction, int timeout) {
    s->session.in_transaction = in_transaction;
    if (s->session.behind_pooler)
        set_locally(s, timeout);
}

void session_limit_statement(server *s, int timeout) {
    session *state = &s->session;
    if (!state->in_transaction || (state->timeout == timeout && !state->local_timeout) ||
        PQtransactionStatus(s->conn.link.pq) == PQTRANS_INERROR)
        return;
    /* Not set_config, which would take the transaction's snapshot ahead of a LOCK TABLE. */
    buf sql = {0};
    buf_printf(&sql, "SET LOCAL statement_timeout = %d", settings_timeout_ms(timeout));
    pending_command_from(s, &sql, NULL);
    state->local_timeout = true;
}

/* ---- Afterwards ---- */

void session_note(server *s, unsigned sql_flags) {
    session *state = &s->session;
    if (sql_flags & SQL_SHAREABLE)
        return;
    state->unchecked = true;
    state->dirty |= (sql_flags & SQL_SESSION) != 0;
    state->renamed |= (sql_flags & SQL_RENAMES) != 0;
    state->changed_schema |= (sql_flags & SQL_DDL) != 0;
    if (sql_flags & SQL_RESETS && !state->behind_pooler) {
        buf sql = {0};
        state->timeout = state->timeout == TIMEOUT_UNKNOWN ? 0 : state->timeout;
        settings_write(&sql, s->context->config, state->timeout, false);
        pending_command_from(s, &sql, NULL);
    }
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
    } else if (state->behind_pooler) {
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
    s->session = (session){0};
}
