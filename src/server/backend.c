#include "server/backend.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>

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

void backend_send_deadline(server *s, pgev_call *call, size_t index, double latest) {
    uint64_t at = htobe64((uint64_t)(int64_t)((latest + s->backend.clock_offset_ms) * 1e3));
    prepared_send_own(s, OWN_DEADLINE,
                      &(conn_params){.count = 1,
                                     .values = &(const char *){(const char *)&at},
                                     .lengths = &(int){sizeof at},
                                     .formats = &(int){1}});
    pending_push(s, (step){.call = call, .index = index, .role = STEP_DEADLINE});
}

/* ---- Orphans ---- */

/* Closing a socket stops nothing on the server. A backend that waits for a standby, or whose
 * network has gone, would keep its locks and its place among max_connections. */
void backend_let_go(server *s) {
    bool at_work = s->pending.segments || s->session.in_transaction;
    if (at_work && s->backend.identity.pid && !s->backend.behind_pooler &&
        !conn_inherited(&s->conn))
        server_set_add_orphan(s->set, &s->backend.identity);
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
    config_pooler pooler = s->context->config->pooler;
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
    b->behind_pooler = pooler == POOLER_YES || (pooler == POOLER_AUTO && !is_direct);
    const char *isolation = config_setting(s->context->config, "default_transaction_isolation");
    context_note_server(
        s->context, b->behind_pooler,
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
        " pg_catalog.current_setting('default_transaction_isolation'), " TRANSACTION_BEGAN,
        NULL);
    pending_expect(s, read_probe, NULL, 0);
}
