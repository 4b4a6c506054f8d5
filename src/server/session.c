#include "server/session.h"

#include <stdlib.h>

#include "base/error.h"
#include "server/overlay.h"
#include "server/settings.h"

/* ---- Settings ---- */

int session_timeout(int timeout_ms) {
    if (timeout_ms == 0)
        return TIMEOUT_DEFAULT;
    /* A shorter one could stop the driver's own commands; the caller's timer cancels instead. */
    return timeout_ms < 0 ? 0 : timeout_ms > GUARD_MS ? timeout_ms : GUARD_MS + 1;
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
    settings_switch_timeout(s, s->session.timeout, timeout);
    pending_sync(s, end_switch, 0);
    s->session.timeout = timeout;
}

void session_prepare(server *s, int timeout) {
    session *state = &s->session;
    state->local_timeout = false;
    state->locker_count = 0;
    verify_note_new_transaction(s);
    prepared_sweep(s);
    session_next_caller(s);
    if (!server_may(s, MAY_KEEP_SESSION))
        state->sequences_left = true;
    else if (state->timeout != timeout)
        switch_timeout(s, timeout);
}

void session_begin(server *s, int timeout, const pgev_transaction *modes) {
    s->session.in_transaction = true;
    s->session.local_timeout = false;
    if (server_may(s, MAY_KEEP_SESSION))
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

/* ---- Sequences ---- */

void session_next_caller(server *s) {
    if (s->session.dirty) /* it is still its holder's */
        return;
    s->session.sequences_left |= s->session.sequences_used;
    s->session.sequences_used = false;
}

static void read_discard(server *s, const step *asked, PGresult **result) {
    (void)asked;
    s->session.sequences_left |= !*result;
}

/* This drops the session's cached values too, so it waits until something could read them. */
bool session_hide_sequences(server *s) {
    if (!s->session.sequences_left || s->session.sequences_used)
        return false;
    s->session.sequences_left = false;
    prepared_send_text(s, "DISCARD SEQUENCES", NULL);
    pending_expect(s, read_discard, NULL, 0);
    return true;
}

/* ---- Afterwards ---- */

void session_note(server *s, unsigned sql_flags) {
    session *state = &s->session;
    state->unclean = state->sequences_used = true;
    state->dirty |= (sql_flags & SQL_SESSION) != 0;
    state->renamed |= (sql_flags & SQL_RENAMES) != 0;
    state->schema_changes |= sql_flags & (SQL_DDL | SQL_HIDDEN_DDL);
    if (!(sql_flags & SQL_PLANNED)) /* it may be a ROLLBACK TO */
        session_note_rollback(s);
    if (!(sql_flags & SQL_RESETS) || !server_may(s, MAY_KEEP_SESSION))
        return;
    settings_send(s, state->timeout);
    overlay_send_for_session(s, state->overlay, NULL);
    if (s->call)
        overlay_send(s, s->call->settings, state->overlay, NULL);
}

void session_note_statement(server *s, const stmt *st, bool clean) {
    session *state = &s->session;
    if (clean)
        state->sequences_used |= (st->proof->reach.effects & EFFECT_SEQUENCE) != 0;
    else
        session_note(s, st->scan.flags);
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
    session_next_caller(s);
    s->session.dirty = true;
}

static void keep_overlay(server *s, call_settings *settings) {
    call_settings_retain(settings);
    call_settings_release(s->session.overlay);
    s->session.overlay = settings;
}

void session_note_overlay(server *s, call_settings *settings) {
    keep_overlay(s, settings);
    s->session.unclean = true;
}

void session_note_stop(server *s) {
    s->session.holds_stops = true;
}

void session_note_transaction_end(server *s) {
    s->session.in_transaction = false;
}

static void flush_after_ddl(server *s) {
    if (s->session.schema_changes & SQL_DDL)
        context_forget_schema(s->context);
    else if (s->session.schema_changes)
        context_suspect_schema(s->context);
    s->session.schema_changes = 0;
}

void session_observe(server *s) {
    session *state = &s->session;
    state->in_transaction = PQtransactionStatus(s->conn.link.pq) != PQTRANS_IDLE;
    if (state->in_transaction)
        return;
    flush_after_ddl(s);
    state->renamed &= state->dirty;
}

/* ---- Resetting ---- */

static void read_reset(server *s, const step *asked, PGresult **result) {
    (void)asked;
    s->session.unclean |= !*result;
}

static const step reset_step = {.read = read_reset, .role = STEP_RESET};

static void send_for_reset(server *s, const char *sql) {
    prepared_send_text(s, sql, NULL);
    pending_push(s, reset_step);
}

#define RESET_ROLE                                                                \
    "SELECT WHERE pg_catalog.set_config('session_authorization', NULL, false) ||" \
    " pg_catalog.set_config('role', NULL, false) IS NULL"
#define RELEASE_LOCKS "pg_catalog.pg_advisory_unlock_all() IS NULL"

static void release_locks_by(server *s, const char *sql) {
    send_for_reset(s, sql);
    s->session.holds_stops = false;
    fence_retake_stops(s);
}

void session_release_locks(server *s) {
    release_locks_by(s, "SELECT WHERE " RELEASE_LOCKS);
}

/* This is DISCARD ALL, but for prepared statements and plans, and it can be in a transaction. */
void session_send_reset(server *s) {
    s->session.unclean = false;
    keep_overlay(s, NULL);
    send_for_reset(s, "RESET ALL");
    if (s->backend.can_unlock)
        release_locks_by(s, RESET_ROLE " OR " RELEASE_LOCKS);
    else
        send_for_reset(s, RESET_ROLE);
    send_for_reset(s, "CLOSE ALL");
    send_for_reset(s, "UNLISTEN *");
    send_for_reset(s, "DISCARD TEMP");
    if (server_may(s, MAY_KEEP_SESSION))
        settings_send_after_reset(s, s->session.timeout, &reset_step);
    else if (s->backend.pooler_settings.size)
        send_for_reset(s, s->backend.pooler_settings.data);
}

void session_send_lasting_reset(server *s) {
    session_send_reset(s);
    prepared_send_own(s, OWN_COMMIT, NULL);
    pending_push(s, reset_step);
}

bool session_reset_is_due(const server *s) {
    return s->session.unclean && !(s->session.dirty && server_may(s, MAY_KEEP_SESSION));
}

static void discard_all(server *s) {
    session_forget(s);
    pending_command(s, "DISCARD ALL");
    pending_sync(s, close_on_error, 0);
    session_set_up(s);
    fence_retake_stops(s);
}

static void read_prepared_count(server *s, const step *asked, PGresult **result) {
    (void)asked;
    s->session.must_discard =
        PQntuples(*result) != 1 || strtoul(PQgetvalue(*result, 0, 0), NULL, 10) < prepared_total(s);
}

/* Preparing a service's statements again would cost far more than asking whether its holder has
 * made or dropped any. */
static void reset_after_holder(server *s) {
    session *state = &s->session;
    if (state->must_discard || !s->prepared.count || !s->backend.can_unlock) {
        discard_all(s);
        return;
    }
    state->timeout = TIMEOUT_DEFAULT;
    state->renamed = true; /* the reset's own statements may be gone */
    session_send_reset(s);
    conn_query(&s->conn,
               "SELECT pg_catalog.count(*) FROM pg_catalog.pg_prepared_statements"
               " HAVING NOT pg_catalog.bool_or(from_sql)",
               NULL);
    pending_expect(s, read_prepared_count, NULL, 0);
    state->dirty = state->renamed = state->sequences_used = false;
    state->sequences_left = true;
}

bool session_reset(server *s) {
    session *state = &s->session;
    if (!server_may(s, MAY_KEEP_SESSION))
        state->dirty = state->renamed = false;
    bool must_reset = state->unclean || (state->holds_stops && list_empty(&s->set->stopped));
    if (state->in_transaction) {
        pending_command(s, "ROLLBACK");
        if (must_reset && !state->dirty)
            session_send_reset(s);
    } else if (state->dirty || state->must_discard) {
        reset_after_holder(s);
    } else if (must_reset) {
        session_send_reset(s);
    } else {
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
    keep_overlay(s, NULL);
    s->session = (session){0};
}
