#include "exec/describe.h"

#include "base/error.h"
#include "exec/executor.h"
#include "statement/literals.h"

/* ---- Types ---- */

static describer *describer_of(const server *s) {
    return &s->executor->describer;
}

static buf *unknown_types(const server *s) {
    return &describer_of(s)->unknown_types;
}

void describe_restart(server *s) {
    buf_reset(unknown_types(s));
    describer_of(s)->trusted = describer_of(s)->count = 0;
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
    types_note_time(asked->call->known, pgev_now());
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

/* Whether another connection has tried the part's variant since this one was sent. */
static bool trial_is_outdated(const server *s, size_t index) {
    const describer *d = describer_of(s);
    const literal_search *search = s->call->parts[index].stmt->search;
    size_t i = 0;
    while (d->parts[i] != index)
        i++;
    return search && search->trials != d->trials[i];
}

/* Has the call look its statements up again. */
static void drop(server *s, stmt *st) {
    cache_drop(&s->context->cache, st);
    describer_of(s)->trusted = 0;
}

/* Takes oids, the types of a statement that is on no trial. False when memory ran out. */
static bool settle_types(server *s, stmt *st, Oid *oids, double asked) {
    if (st->types && memcmp(st->types, oids, st->scan.count * sizeof *oids) == 0)
        stmt_confirm(st, asked);
    else if (st->types)
        drop(s, st);
    if (st->types || (!st->search && !literals_find_open(st, oids))) {
        free(oids);
        return st->types;
    }
    stmt_describe(st, oids, asked);
    if (!st->cached && !s->session.renamed)
        cache_compare(&s->context->cache, st);
    return true;
}

/* Takes oids, an array of found, which is NULL if memory ran out. */
static void keep_types(server *s, const step *asked, Oid *oids, size_t found) {
    pgev_call *call = asked->call;
    stmt *st = call->parts[asked->index].stmt;
    if (!oids || found != st->scan.count) {
        server_fail_early(call,
                          oids ? count_mismatch(call, asked->index, found) : error_no_memory());
        free(oids);
    } else if (trial_is_outdated(s, asked->index) ||
               (!st->types && st->search && literals_accepted(st))) {
        free(oids); /* the variant needs another trial */
    } else if (!settle_types(s, st, oids, describer_of(s)->asked)) {
        server_fail_early(call, error_no_memory());
    }
}

/* NULL when memory ran out. */
static Oid *parameter_types(const PGresult *description) {
    int found = PQnparams(description);
    Oid *oids = malloc(((size_t)found + 1) * sizeof *oids);
    for (int i = 0; oids && i < found; i++)
        oids[i] = PQparamtype(description, i);
    return oids;
}

static void read_description(server *s, const step *asked, PGresult **result) {
    if (!*result || call_is_done(asked->call))
        return;
    keep_types(s, asked, parameter_types(*result), (size_t)PQnparams(*result));
    need_column_types(s, &(pgev_result){.rows = *result, .columns = PQnfields(*result)});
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

static void send_parse(server *s, pgev_call *call, size_t index) {
    const stmt *st = call->parts[index].stmt;
    conn_prepare(&s->conn, "", stmt_text(st), st->search ? (int)st->scan.count : 0,
                 st->search ? st->search->declared : NULL);
    pending_expect(s, NULL, call, index);
}

bool describe_may_have_company(const stmt *st) {
    return (st->types || !st->search) && st->scan.count <= MOST_DESCRIBED_PARAMS;
}

static void read_in_company(server *s, const step *asked, PGresult **result) {
    stmt *st = asked->call->parts[asked->index].stmt;
    if (!*result)
        return;
    Oid *oids = (size_t)PQnparams(*result) == st->scan.count ? parameter_types(*result) : NULL;
    if (!oids || !settle_types(s, st, oids, asked->call->sent))
        call_learn(asked->call, CALL_ALONE);
}

void describe_in_company(server *s, pgev_call *call, size_t index) {
    send_parse(s, call, index);
    conn_describe(&s->conn, "");
    pending_expect(s, read_in_company, call, index);
}

/* By SQL's PREPARE, since a pooler may rename what the protocol prepares. */
static void ask_the_catalog(server *s, size_t index) {
    const stmt *st = s->call->parts[index].stmt;
    char name[PREPARED_NAME_SIZE];
    buf sql = {0};
    prepared_new_name(s, name);
    buf_printf(&sql, "PREPARE %s", name);
    for (size_t i = 0; st->search && i < st->scan.count; i++)
        buf_printf(&sql, "%s%s%s", i ? ", " : " (", literals_type_name(st->search->declared[i]),
                   i + 1 < st->scan.count ? "" : ")");
    buf_printf(&sql, " AS %s", stmt_text(st));
    pending_command_from(s, &sql, NULL);
    conn_query(&s->conn,
               "SELECT pg_catalog.unnest(parameter_types)::pg_catalog.oid"
               " FROM pg_catalog.pg_prepared_statements WHERE name = $1",
               &(conn_params){.count = 1, .values = &(const char *){name}});
    pending_expect(s, read_listed_types, s->call, index);
    buf_printf(&sql, "DEALLOCATE %s", name);
    pending_command_from(s, &sql, NULL);
}

static bool may_be_tried_again(const server *s) {
    const describer *d = describer_of(s);
    for (size_t i = 0; i < d->count; i++) {
        const part *p = &s->call->parts[d->parts[i]];
        if (literals_among(p->params, p->given))
            return true;
    }
    return false;
}

size_t describe_batch_size(const server *s) {
    return describer_of(s)->count;
}

void describe_send(server *s) {
    describer *d = describer_of(s);
    d->asked = pgev_now();
    /* A trial that fails must not take the transaction with it. */
    d->in_savepoint = s->session.in_transaction && may_be_tried_again(s);
    if (d->in_savepoint)
        pending_command(s, "SAVEPOINT pgev_describe");
    for (size_t i = 0; i < d->count; i++) {
        const stmt *st = s->call->parts[d->parts[i]].stmt;
        d->trials[i] = st->search ? st->search->trials : 0;
        send_parse(s, s->call, d->parts[i]);
        if (st->scan.count > MOST_DESCRIBED_PARAMS) {
            ask_the_catalog(s, d->parts[i]);
            continue;
        }
        conn_describe(&s->conn, "");
        pending_expect(s, read_description, s->call, d->parts[i]);
    }
    if (d->in_savepoint)
        pending_command(s, "RELEASE SAVEPOINT pgev_describe");
}

static bool has_another_trial(server *s, size_t index, const pgev_error *error) {
    part *p = &s->call->parts[index];
    stmt *st = p->stmt;
    if (st->types &&
        !trial_is_outdated(s, index)) { /* it could be described once, so start afresh */
        drop(s, st);
        return literals_among(p->params, p->given);
    }
    if (!st->search)
        return literals_find_open(st, NULL) && literals_need_variant(st, p->params, p->given);
    if (st->types || trial_is_outdated(s, index) || literals_refused(st, error))
        return true;
    cache_drop(&s->context->cache, st); /* so that the next call starts its search afresh */
    return false;
}

bool describe_survives(server *s, const segment_error *f) {
    if (!f->error || f->call != s->call || f->index == NO_PART || call_is_done(s->call) ||
        !literals_may_explain(f->error) || !has_another_trial(s, f->index, f->error))
        return false;
    if (describer_of(s)->in_savepoint) {
        pending_command(s, "ROLLBACK TO SAVEPOINT pgev_describe");
        pending_command(s, "RELEASE SAVEPOINT pgev_describe");
    }
    return true;
}

size_t describe_end_batch(server *s) {
    describer_of(s)->count = 0;
    return describer_of(s)->parts[0];
}

static bool same_text(const stmt *a, const stmt *b) {
    return a == b || (a->style == b->style && strcmp(a->sql, b->sql) == 0);
}

/* After a change of names, what other sessions found does not hold here, nor the reverse. */
static pgev_error *choose_stmt(server *s, size_t first, size_t index) {
    part *p = &s->call->parts[index];
    const stmt *old = p->stmt;
    bool private = s->call->lessons & CALL_FRESH || s->session.renamed;
    if (!private && !stmt_is_stale(old))
        return NULL;
    if (s->session.schema_changes && index == first)
        call_use_own_types(s->call);
    stmt *chosen = NULL;
    pgev_error *error = NULL;
    if (index > first && !p[-1].stmt->search && same_text(p[-1].stmt, old))
        chosen = stmt_retain(p[-1].stmt);
    else if (private)
        error = stmt_new(old->scope, old->sql, old->style, &chosen);
    else
        error = cache_get(&s->context->cache, old->scope, old->sql, old->style, &chosen);
    if (!error)
        part_set_statement(p, chosen);
    return error;
}

static bool has_current_types(const server *s, size_t index) {
    const stmt *st = s->call->parts[index].stmt;
    return !call_needs_description(s->call, index, s->call->trusts) ||
           (st->types && session_holds_locks(s, st));
}

pgev_error *describe_consider(server *s, size_t first, size_t index) {
    describer *d = describer_of(s);
    part *parts = s->call->parts;
    stmt *neighbour = index > first ? parts[index - 1].stmt : NULL;
    pgev_error *error = index < d->trusted ? NULL : choose_stmt(s, first, index);
    d->trusted = index < d->trusted ? d->trusted : index + 1;
    if (!error)
        error = part_choose_variant(&parts[index], &s->context->cache, neighbour);
    stmt *st = parts[index].stmt;
    if (error || st == neighbour)
        return error;
    cache_prove(&s->context->cache, st, false);
    if (has_current_types(s, index)) {
        need_parameter_types(s, st);
        return NULL;
    }
    for (size_t i = 0; i < d->count; i++)
        if (parts[d->parts[i]].stmt == st)
            return NULL;
    d->parts[d->count++] = index;
    return NULL;
}
