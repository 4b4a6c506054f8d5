#include "pool/session.h"

#include "base/error.h"
#include "pool/lease.h"
#include "pool/levels.h"
#include "pool/pool.h"
#include "pool/settings.h"

/* ---- Settings ---- */

int session_timeout(const pgev_pool *pool, int timeout_ms) {
    if (timeout_ms == 0)
        return (int)pool->config->query_timeout_ms;
    /* A shorter one could stop the driver's own commands; the caller's timer cancels instead. */
    return timeout_ms < 0 ? 0 : timeout_ms > GUARD_MS ? timeout_ms : GUARD_MS + 1;
}

static unsigned hash_reports(const slot *s) {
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

static void read_set_up(slot *s, const step *asked, PGresult **result) {
    (void)asked;
    if (!*result)
        return;
    s->session.pooled = PQntuples(*result) == 0;
    s->session.read_committed =
        !s->session.pooled &&
        strcmp(PQgetvalue(*result, 0, PQnfields(*result) - 1), "read committed") == 0;
    s->lane->pool->pooled |= s->session.pooled;
}

void session_set_up(slot *s) {
    const pgev_pool *pool = s->lane->pool;
    buf sql = {0};
    s->session.timeout = session_timeout(pool, 0);
    settings_write(&sql, pool, s->session.timeout, false);
    buf_text(&sql, ",pg_catalog.current_setting('default_transaction_isolation')");
    /* A pooler makes up a process id. Then no row is made, so nothing is set. */
    if (pool->config->pooler == POOLER_AUTO)
        buf_printf(&sql, " WHERE pg_catalog.pg_backend_pid() = %d", PQbackendPID(s->conn.link.pq));
    else if (pool->config->pooler == POOLER_YES)
        buf_text(&sql, " WHERE false");
    wire_command_from(s, &sql, read_set_up);
}

/* ---- Entering ---- */

static void end_switch(slot *s, size_t index, const fault *f) {
    (void)index;
    if (f->error)
        s->session.timeout = TIMEOUT_UNKNOWN;
}

/* In a segment of its own, or a failure of what follows would undo it. */
static void switch_timeout(slot *s, int timeout) {
    buf sql = {0};
    buf_printf(&sql, "SET statement_timeout = %d", timeout);
    wire_command_from(s, &sql, NULL);
    wire_sync(s, end_switch, 0);
    s->session.timeout = timeout;
}

/* Deallocates what the cache has dropped. */
static void sweep(slot *s) {
    const cache *c = &s->lane->pool->cache;
    bool any = false;
    s->session.swept = c->drops;
    for (size_t place = 0; s->session.prepared && place < c->capacity; place++) {
        prepared *p = &s->session.prepared[place];
        if (!p->id || (c->places[place] && c->places[place]->id == p->id))
            continue;
        if (!p->confirmed) {
            s->session.swept--; /* try again next time */
            continue;
        }
        char sql[sizeof "DEALLOCATE " + STMT_NAME_SIZE];
        cache_name(c, p->id, stpcpy(sql, "DEALLOCATE "));
        wire_command(s, sql);
        *p = (prepared){0};
        any = true;
    }
    if (any)
        wire_sync(s, wire_retire_on_fault, 0);
}

/* Behind a pooler the session is not ours, so each transaction gets the settings. */
static void set_locally(slot *s, int timeout) {
    const pgev_pool *pool = s->lane->pool;
    const pgev_call *call = s->call;
    s->session.timeout = timeout;
    if (!s->session.in_transaction && call &&
        (call->kind->send || (call->sql_flags & SQL_OUTSIDE && !pool->config->settings.size)))
        return;
    if (s->session.in_transaction && call && !(call->sql_flags & SQL_PLANNED)) {
        settings_send_one_by_one(s, timeout);
        return;
    }
    buf sql = {0};
    settings_write(&sql, pool, timeout, true);
    wire_command_from(s, &sql, NULL);
}

/* Not set_config, which would take the transaction's snapshot ahead of a LOCK TABLE. */
static void set_local_timeout(slot *s, int timeout) {
    buf sql = {0};
    buf_printf(&sql, "SET LOCAL statement_timeout = %d", timeout);
    wire_command_from(s, &sql, NULL);
    s->session.local_timeout = true;
}

void session_enter(slot *s, int timeout, bool wrap) {
    session *state = &s->session;
    const pgev_lease *transaction = s->lease ? lease_transaction(s) : NULL;
    int usual =
        transaction ? session_timeout(s->lane->pool, transaction->options.timeout_ms) : timeout;
    if (!state->in_transaction) {
        state->local_timeout = false;
        if (!state->pooled && state->timeout != usual)
            switch_timeout(s, usual);
        if (state->swept != s->lane->pool->cache.drops && !state->renamed)
            sweep(s);
        if (transaction)
            levels_send_begin(s);
        else if (wrap)
            wire_command(s, "BEGIN");
        state->in_transaction = transaction || wrap;
        if (state->pooled)
            set_locally(s, usual);
    }
    if (transaction)
        levels_send_savepoints(s);
    if (state->in_transaction && (state->timeout != timeout || state->local_timeout) &&
        PQtransactionStatus(s->conn.link.pq) != PQTRANS_INERROR)
        set_local_timeout(s, timeout);
}

void session_make_read_only(slot *s) {
    static const char sql[] = "SELECT pg_catalog.set_config('transaction_read_only','on',true)";
    const pgev_pool *pool = s->lane->pool;
    if (!pool->config->statement_cache_size) {
        wire_command(s, sql);
        return;
    }
    if (!s->session.has_read_only) {
        conn_prepare(&s->conn, pool->cache.own_name, sql, 0, NULL);
        wire_expect(s, NULL, NULL, 0);
        s->session.has_read_only = true;
    }
    conn_execute(&s->conn, pool->cache.own_name, NULL, false);
    wire_expect(s, NULL, NULL, 0);
}

/* ---- Afterwards ---- */

void session_note(slot *s, unsigned sql_flags) {
    session *state = &s->session;
    if (sql_flags & SQL_SHAREABLE)
        return;
    state->opaque = true;
    state->dirty |= (sql_flags & SQL_SESSION) != 0;
    state->renamed |= (sql_flags & SQL_RENAMES) != 0;
    state->changed_schema |= (sql_flags & SQL_DDL) != 0;
    if (sql_flags & SQL_RESETS && !state->pooled) {
        buf sql = {0};
        state->timeout = state->timeout < 0 ? 0 : state->timeout;
        settings_write(&sql, s->lane->pool, state->timeout, false);
        wire_command_from(s, &sql, NULL);
    }
}

static void flush_after_ddl(slot *s) {
    if (s->session.changed_schema)
        cache_flush(&s->lane->pool->cache);
    s->session.changed_schema = false;
}

void session_observe(slot *s) {
    session *state = &s->session;
    state->in_transaction = PQtransactionStatus(s->conn.link.pq) != PQTRANS_IDLE;
    if (state->in_transaction)
        return;
    flush_after_ddl(s);
    state->renamed &= state->dirty;
}

static void reset(slot *s) {
    session_free(s);
    wire_command(s, "DISCARD ALL");
    wire_sync(s, wire_retire_on_fault, 0);
    session_set_up(s);
}

bool session_tidy(slot *s) {
    session *state = &s->session;
    if (state->in_transaction) {
        wire_command(s, "ROLLBACK");
    } else if (state->pooled) {
        state->dirty = state->renamed = false;
        return false;
    } else if (state->dirty || (state->opaque && state->reports != hash_reports(s))) {
        reset(s);
    } else {
        state->reports = state->reports ? state->reports : hash_reports(s);
        state->opaque = false;
        return false;
    }
    wire_sync(s, wire_retire_on_fault, 0);
    conn_flush(&s->conn);
    return true;
}

void session_free(slot *s) {
    flush_after_ddl(s);
    free(s->session.prepared);
    s->session = (session){0};
}
