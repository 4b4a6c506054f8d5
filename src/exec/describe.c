#include "exec/describe.h"

#include "base/error.h"
#include "exec/executor.h"

enum {
    /* libpq 15.18 hangs up on a description of more. */
    MOST_DESCRIBED_PARAMS = 7498
};

/* ---- Types ---- */

static buf *unknown_types(const server *s) {
    return &s->executor->describer.unknown_types;
}

void describe_restart(server *s) {
    buf_reset(unknown_types(s));
}

void describer_free(describer *d) {
    buf_free(&d->unknown_types);
}

static void need_type(server *s, Oid oid) {
    buf *oids = unknown_types(s);
    if (!types_find(s->call->known, oid))
        buf_printf(oids, "%c%u", oids->size ? ',' : '{', oid);
}

static void need_column_types(server *s, const pgev_result *result) {
    if (!(s->call->flags & (PGEV_NO_ROWS | PGEV_AS_TEXT)))
        for (size_t i = 0; i < pgev_result_columns(result); i++)
            need_type(s, result_oid(result, i));
}

static void need_parameter_types(server *s, const stmt *st) {
    for (size_t i = 0; i < st->scan.count; i++)
        need_type(s, st->types[i]);
}

void describe_consider_results(server *s) {
    for (size_t i = 0; i < s->call->count; i++)
        need_column_types(s, &s->call->parts[i].result);
}

bool describe_lacks_types(const server *s) {
    return unknown_types(s)->size || unknown_types(s)->failed;
}

static void read_types(server *s, const step *asked, PGresult **result) {
    bool learned = PQnfields(*result) == TYPES_QUERY_COLUMNS && PQntuples(*result) > 0;
    for (int row = 0; learned && row < PQntuples(*result); row++) {
        const char *cells[TYPES_QUERY_COLUMNS];
        for (int i = 0; i < TYPES_QUERY_COLUMNS; i++)
            cells[i] = PQgetvalue(*result, row, i);
        learned = types_learn(asked->call->known, cells);
    }
    if (*result && !learned)
        conn_break(&s->conn, error_no_memory());
}

void describe_send_lookup(server *s) {
    buf_byte(unknown_types(s), '}');
    const char *oids = buf_string(unknown_types(s));
    if (oids)
        conn_query(&s->conn, types_query,
                   &(conn_params){.count = 1, .values = &oids, .bytes = unknown_types(s)->size});
    else
        conn_break(&s->conn, error_no_memory());
    pending_expect(s, read_types, s->call, NO_PART);
    buf_reset(unknown_types(s));
}

/* ---- Statements ---- */

static pgev_error *count_mismatch(const pgev_call *call, size_t index, size_t found) {
    pgev_error *error = error_new(
        PGEV_E_INVALID_PARAMETER,
        "the SQL has %zu placeholders, but the server sees %zu: such a statement takes none",
        call->parts[index].stmt->scan.count, found);
    return error_place(error, call->kind->numbered ? index + 1 : 0, false);
}

/* Takes oids, an array of found, which is NULL if memory ran out. */
static void keep_types(server *s, const step *asked, Oid *oids, size_t found) {
    pgev_call *call = asked->call;
    stmt *st = call->parts[asked->index].stmt;
    if (!oids || found != st->scan.count) {
        server_fail_early(call,
                          oids ? count_mismatch(call, asked->index, found) : error_no_memory());
        free(oids);
        return;
    }
    if (st->types) { /* another connection was quicker */
        free(oids);
    } else {
        stmt_describe(st, oids, pgev_now());
        if (!st->cached && !s->session.renamed)
            cache_compare(&s->context->cache, st);
    }
    need_parameter_types(s, st);
}

static void read_description(server *s, const step *asked, PGresult **result) {
    if (!*result || call_is_done(asked->call))
        return;
    int found = PQnparams(*result);
    Oid *oids = malloc(((size_t)found + 1) * sizeof *oids);
    for (int i = 0; oids && i < found; i++)
        oids[i] = PQparamtype(*result, i);
    keep_types(s, asked, oids, (size_t)found);
    need_column_types(s, &(pgev_result){.rows = *result});
}

static void read_listed_types(server *s, const step *asked, PGresult **result) {
    if (!*result || call_is_done(asked->call))
        return;
    int found = PQntuples(*result);
    Oid *oids = malloc(((size_t)found + 1) * sizeof *oids);
    for (int i = 0; oids && i < found; i++)
        oids[i] = (Oid)strtoul(PQgetvalue(*result, i, 0), NULL, 10);
    keep_types(s, asked, oids, (size_t)found);
}

static void ask_the_catalog(server *s, size_t index) {
    cache *c = &s->context->cache;
    char deallocate[sizeof "DEALLOCATE " + STMT_NAME_SIZE];
    char *name = stpcpy(deallocate, "DEALLOCATE ");
    cache_name(c, cache_spare_id(c), name);
    conn_prepare(&s->conn, name, stmt_text(s->call->parts[index].stmt), 0, NULL);
    pending_expect(s, NULL, s->call, index);
    conn_query(&s->conn,
               "SELECT pg_catalog.unnest(parameter_types)::pg_catalog.oid"
               " FROM pg_catalog.pg_prepared_statements WHERE name = $1",
               &(conn_params){.count = 1, .values = &(const char *){name}});
    pending_expect(s, read_listed_types, s->call, index);
    conn_query(&s->conn, deallocate, NULL);
    pending_expect(s, NULL, s->call, NO_PART);
}

void describe_send(server *s, const describe_batch *batch) {
    for (const size_t *index = batch->parts; index < batch->parts + batch->count; index++) {
        const stmt *st = s->call->parts[*index].stmt;
        if (st->scan.count > MOST_DESCRIBED_PARAMS) {
            ask_the_catalog(s, *index);
            continue;
        }
        conn_prepare(&s->conn, "", stmt_text(st), 0, NULL);
        pending_expect(s, NULL, s->call, *index);
        conn_describe(&s->conn, "");
        pending_expect(s, read_description, s->call, *index);
    }
}

static bool same_text(const stmt *a, const stmt *b) {
    return a == b || (a->style == b->style && strcmp(a->sql, b->sql) == 0);
}

/* After a change of names, what other sessions found does not hold here, nor the reverse. */
static pgev_error *choose_stmt(server *s, size_t first, size_t index) {
    part *p = &s->call->parts[index];
    const stmt *old = p->stmt;
    bool private = s->call->lessons & CALL_FRESH || s->session.renamed;
    if (!private && !old->stale)
        return NULL;
    stmt *chosen = NULL;
    pgev_error *error = NULL;
    if (index > first && same_text(p[-1].stmt, old))
        chosen = stmt_retain(p[-1].stmt);
    else if (private)
        error = stmt_new(old->sql, old->style, &chosen);
    else
        error = cache_get(&s->context->cache, old->sql, old->style, pgev_now(), &chosen);
    if (!error)
        part_set_statement(p, chosen);
    return error;
}

pgev_error *describe_consider(server *s, size_t first, size_t index, describe_batch *batch) {
    const part *parts = s->call->parts;
    pgev_error *error = choose_stmt(s, first, index);
    const stmt *st = parts[index].stmt;
    if (error || (index > first && parts[index - 1].stmt == st))
        return error;
    if (stmt_described(st)) {
        need_parameter_types(s, st);
        return NULL;
    }
    for (size_t i = 0; i < batch->count; i++)
        if (parts[batch->parts[i]].stmt == st)
            return NULL;
    batch->parts[batch->count++] = index;
    return NULL;
}
