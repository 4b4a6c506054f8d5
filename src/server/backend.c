#include "server/backend.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "server/server.h"

enum {
    READ_CLOCK_EVERY_MS = 10000
};

/* Microseconds from PostgreSQL's epoch, which is how a timestamptz is sent in binary. */
#define MICROSECONDS(time) "(pg_catalog.date_part('epoch', " time " - '2000-01-01Z') * 1e6)::int8"
#define CLOCK MICROSECONDS("pg_catalog.statement_timestamp()")
#define TRANSACTION_BEGAN MICROSECONDS("pg_catalog.now()")
#define SERVER_STARTED MICROSECONDS("pg_catalog.pg_postmaster_start_time()")

static int64_t number_at(const PGresult *result, int column) {
    return strtoll(PQgetvalue(result, 0, column), NULL, 10);
}

static bool truth_at(const PGresult *result, int column) {
    return *PQgetvalue(result, 0, column) == 't';
}

/* ---- The clock ---- */

static void read_clock(server *s, const step *asked, PGresult **result) {
    (void)asked;
    if (PQntuples(*result) == 1)
        s->backend.clock_offset_ms = (double)number_at(*result, 0) / 1e3 - s->backend.clock_read;
}

void backend_read_clock(server *s, double now) {
    if (now - s->backend.clock_read < READ_CLOCK_EVERY_MS)
        return;
    s->backend.clock_read = now;
    conn_query(&s->conn, "SELECT " CLOCK, NULL);
    pending_expect(s, read_clock, NULL, 0);
}

void backend_doubt_clock(server *s) {
    s->backend.clock_read = -INFINITY;
}

int64_t backend_time(const server *s, double at) {
    return (int64_t)((at + s->backend.clock_offset_ms) * 1e3);
}

/* ---- Orphans ---- */

/* Closing a socket stops nothing on the server. A backend that waits for a standby, or whose
 * network has gone, would keep its locks and its place among max_connections. */
void backend_let_go(server *s) {
    bool at_work = s->pending.segments || s->session.in_transaction;
    if (at_work && s->backend.identity.pid && server_may(s, MAY_KEEP_SESSION) &&
        !conn_inherited(&s->conn))
        server_set_add_orphan(s->set, &s->backend.identity);
    buf_free(&s->backend.pooler_settings);
    s->backend = (backend){0};
}

/* The times tell it from a later backend with the same pid, and from one on another server. */
static void end_orphans(server *s) {
    for (orphan o; server_set_take_orphan(s->set, &o);) {
        buf sql = {0};
        buf_printf(
            &sql,
            "SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_get_activity(%ld)"
            " WHERE " SERVER_STARTED " = %" PRId64
            " AND " MICROSECONDS("backend_start") " <= %" PRId64,
            o.pid, o.server_started, o.seen);
        pending_command_from(s, &sql, NULL);
        pending_sync(s, NULL, 0);
    }
}

/* ---- A new connection ---- */

static void read_witness(server *s, const step *asked, PGresult **result) {
    (void)asked;
    if (PQntuples(*result) == 1)
        s->backend.probe_began = number_at(*result, 0);
}

static void read_probe(server *s, const step *asked, PGresult **result) {
    if (PQntuples(*result) != 1)
        return;
    backend *b = &s->backend;
    read_clock(s, asked, result);
    b->identity = (orphan){.seen = number_at(*result, 0),
                           .server_started = number_at(*result, 1),
                           .pid = number_at(*result, 2)};
    b->role_timeout_ms = (int)number_at(*result, 3);
    b->formats_fit = truth_at(*result, 4);
    /* Most poolers make up a process id. Pgpool-II does not, but it may commit between two
     * statements of a segment, or send them to different servers. */
    bool is_direct =
        b->identity.pid == PQbackendPID(s->conn.link.pq) && b->probe_began == number_at(*result, 6);
    b->allows = pooler_allows(s->context->config, is_direct);
    b->allows &= truth_at(*result, 7) ? ~0u : ~(unsigned)MAY_FENCE;
    b->reads_fit = truth_at(*result, 8);
    b->jit = truth_at(*result, 9);
    b->can_unlock = truth_at(*result, 10);
    const char *isolation = config_setting(s->context->config, "default_transaction_isolation");
    context_note_server(
        s->context, b->allows,
        strcasecmp(isolation ? isolation : PQgetvalue(*result, 0, 5), "read committed") == 0);
}

void backend_probe(server *s) {
    end_orphans(s);
    s->backend.clock_read = pgev_now();
    conn_query(&s->conn, "SELECT " TRANSACTION_BEGAN, NULL);
    pending_expect(s, read_witness, NULL, 0);
    conn_query(
        &s->conn,
        "SELECT " CLOCK ", " SERVER_STARTED ", pg_catalog.pg_backend_pid(),"
        " (pg_catalog.date_part('epoch', pg_catalog.current_setting('statement_timeout')::interval) * 1e3)::int,"
        " pg_catalog.current_setting('extra_float_digits')::int > 0"
        " AND pg_catalog.current_setting('bytea_output') = 'hex'"
        " AND pg_catalog.current_setting('DateStyle') LIKE 'ISO%',"
        " pg_catalog.current_setting('default_transaction_isolation'), " TRANSACTION_BEGAN
        ", (SELECT pg_catalog.count(*) = 4 FROM pg_catalog.unnest('{pg_advisory_unlock_all(),"
        " pg_try_advisory_xact_lock(int8), pg_try_advisory_xact_lock_shared(int8),"
        " pg_try_advisory_lock_shared(int8)}'::text[]) f"
        " WHERE pg_catalog.has_function_privilege(pg_catalog.to_regprocedure(f), 'EXECUTE')),"
        " pg_catalog.current_setting('standard_conforming_strings')::bool"
        " AND pg_catalog.current_setting('client_encoding') = 'UTF8',"
        " pg_catalog.current_setting('jit', true)::bool,"
        " pg_catalog.has_function_privilege("
        "pg_catalog.to_regprocedure('pg_advisory_unlock_all()'), 'EXECUTE')",
        NULL);
    pending_expect(s, read_probe, NULL, 0);
}

static void keep_pooler_settings(server *s, const step *asked, PGresult **result) {
    (void)asked;
    if (PQntuples(*result) == 1)
        buf_text(&s->backend.pooler_settings, PQgetvalue(*result, 0, 0));
    if (!buf_string(&s->backend.pooler_settings))
        conn_break(&s->conn, error_no_memory());
}

/* A pooler sets some for each client, and may have a query of its own that sets more. The user and
 * the role come last, since they may take away the right to make the others. */
void backend_read_pooler_settings(server *s) {
    conn_query(
        &s->conn,
        "SELECT 'SELECT ' || pg_catalog.string_agg(pg_catalog.format("
        "'pg_catalog.set_config(%L, %L, false)', name, pg_catalog.current_setting(name)), ', '"
        " ORDER BY place) FROM (SELECT name, 1 AS place FROM pg_catalog.pg_settings"
        " WHERE source = 'session' AND name NOT LIKE 'transaction%'"
        " UNION ALL SELECT 'session_authorization', 2 FROM"
        " pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid())"
        " WHERE pg_catalog.pg_get_userbyid(usesysid) <> session_user"
        " UNION ALL SELECT 'role', 3 WHERE pg_catalog.current_setting('role') <> 'none') names",
        NULL);
    pending_expect(s, keep_pooler_settings, NULL, 0);
}
