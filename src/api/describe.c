/* The calls that ask the server about a statement, and do not run it. */
#include "base/error.h"
#include "pool/pool.h"
#include "server/overlay.h"

typedef struct inquiry {
    reach reach;
    PGresult *shape, *type_names;
    const char **names; /* what the description points to */
    pgev_description description;
} inquiry;

static void free_inquiry(void *detail) {
    inquiry *asked = detail;
    PQclear(asked->shape);
    PQclear(asked->type_names);
    free(asked->names);
}

/* Outside a lease, the pool's reset ends a block that has failed. */
static bool enter(server *s) {
    bool in_block = !s->call->lease;
    transaction_enter(s, s->call->server_ms, in_block);
    if (in_block)
        overlay_send(s, s->call->settings, NULL, s->call);
    return in_block;
}

static void send_parse(server *s) {
    call_note_sent(s->call, pgev_now());
    conn_prepare(&s->conn, "", stmt_text(s->call->parts[0].stmt), 0, NULL);
    pending_expect(s, NULL, s->call, 0);
}

static void finish_segment(server *s, bool in_block, segment_end *end) {
    if (in_block)
        prepared_command(s, OWN_COMMIT);
    pending_sync(s, end, 0);
    conn_flush(&s->conn);
}

/* ---- Its types ---- */

static void keep_result(server *s, const step *asked, PGresult **result) {
    (void)s;
    inquiry *answers = call_detail(asked->call);
    PGresult **kept = asked->tag ? &answers->type_names : &answers->shape;
    PQclear(*kept);
    *kept = *result;
    *result = NULL;
}

static void end_type_names(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (exclusive_stopped(s, f))
        return;
    inquiry *asked = call_detail(s->call);
    int parameters = PQnparams(asked->shape), columns = PQnfields(asked->shape);
    const char **names = asked->names =
        calloc((size_t)(parameters + 2 * columns) + 1, sizeof *names);
    for (int i = 0; names && i < parameters + columns; i++)
        names[i] = PQgetvalue(asked->type_names, i, 0);
    for (int i = 0; names && i < columns; i++)
        names[parameters + columns + i] = PQfname(asked->shape, i);
    if (names)
        asked->description = (pgev_description){.parameters = (size_t)parameters,
                                                .columns = (size_t)columns,
                                                .parameter_types = names,
                                                .column_types = names + parameters,
                                                .column_names = names + parameters + columns};
    server_conclude(s->call, names ? NULL : error_no_memory());
}

static void end_shape(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (exclusive_stopped(s, f))
        return;
    const PGresult *shape = ((inquiry *)call_detail(s->call))->shape;
    int parameters = PQnparams(shape);
    buf oids = {0};
    buf_byte(&oids, '{');
    for (int i = 0; i < parameters + PQnfields(shape); i++)
        buf_printf(&oids, "%s%u", i ? "," : "",
                   i < parameters ? PQparamtype(shape, i) : PQftype(shape, i - parameters));
    buf_byte(&oids, '}');
    if (buf_string(&oids))
        conn_query(
            &s->conn,
            "SELECT coalesce((SELECT typname || '[]' FROM pg_catalog.pg_type"
            "  WHERE oid = t.typelem AND typarray = t.oid), t.typname)"
            " FROM pg_catalog.unnest($1::pg_catalog.oid[]) WITH ORDINALITY asked (id, place)"
            " LEFT JOIN pg_catalog.pg_type t ON t.oid = id ORDER BY place",
            &(conn_params){.count = 1, .values = &(const char *){oids.data}, .bytes = oids.size});
    else
        conn_break(&s->conn, error_no_memory());
    pending_push(s, (step){.read = keep_result, .call = s->call, .index = NO_PART, .tag = true});
    finish_segment(s, false, end_type_names);
    buf_free(&oids);
}

static void start_describing(pgev_call *call, server *s) {
    exclusive_start_sent(call, s);
    bool in_block = enter(s);
    send_parse(s);
    conn_describe(&s->conn, "");
    pending_expect(s, keep_result, call, 0);
    finish_segment(s, in_block, end_shape);
}

/* ---- Its class ---- */

static bool has_enough(server *s, mirror *m) {
    const stmt *st = s->call->parts[0].stmt;
    reach *found = &((inquiry *)call_detail(s->call))->reach;
    bool complete = walk(m, stmt_text(st), st->scan.flags, 2, found);
    entries_free(&found->entries);
    return complete;
}

/* Its class is known while a table is locked, and a call's values may settle its types. */
static void end_parse(server *s, size_t index, const segment_error *f) {
    (void)index;
    bool may_be_valid =
        f->error && (error_is(f->error, "55P03") ||
                     (s->call->parts[0].stmt->scan.count &&
                      (error_is(f->error, "42P18") || error_is(f->error, "42725"))));
    if (may_be_valid || !exclusive_stopped(s, f))
        server_conclude(s->call, NULL);
}

static void end_walk(server *s, const pgev_error *error) {
    if (error || call_is_done(s->call)) {
        server_conclude(s->call, error ? error_copy(error) : NULL);
        return;
    }
    bool in_block = enter(s);
    pending_command(s, "SET LOCAL lock_timeout = 100");
    send_parse(s);
    finish_segment(s, in_block, end_parse);
}

static void start_classifying(pgev_call *call, server *s) {
    static const inspection_events events = {has_enough, end_walk};
    exclusive_start_sent(call, s);
    inspect_for_call(s, &events);
}

/* ---- Both ---- */

static const call_kind describing = {.start = start_describing,
                                     .resume = exclusive_resume,
                                     .detail_size = sizeof(inquiry),
                                     .free_detail = free_inquiry},
                       classifying = {.start = start_classifying,
                                      .resume = exclusive_resume,
                                      .detail_size = sizeof(inquiry)};

/* With no values to go by, a text has :names if it has no other placeholder. */
static pgev_error *make_statement(pgev_call *call, const char *sql) {
    scope *where = cache_scope(&call->context->cache, call->settings);
    stmt *st = NULL;
    pgev_error *error = where ? stmt_new(where, sql, SQL_POSITIONAL, &st) : error_no_memory();
    part_set_statement(&call->parts[0], st);
    if (!st || st->scan.count)
        return error;
    if (!(error = stmt_new(where, sql, SQL_NAMED, &st)))
        part_set_statement(&call->parts[0], st);
    return error;
}

static pgev_call *inquire(pgev_pool *pool, const call_kind *kind, const char *sql,
                          const pgev_options *options) {
    pgev_call *call = pool_call_new(pool, kind, options, 1, (extent){0}, NULL);
    if (!call)
        return NULL;
    pgev_error *refusal = make_statement(call, sql);
    if (!refusal && kind == &classifying && call->lease)
        refusal = error_new(PGEV_E_MISUSE,
                            "classify is forbidden in a transaction or on a held connection");
    if (!refusal && kind == &describing && call->parts[0].stmt->scan.count > MOST_DESCRIBED_PARAMS)
        refusal = error_new(PGEV_E_INVALID_PARAMETER, "describe takes at most %d placeholders",
                            MOST_DESCRIBED_PARAMS);
    return pool_submit(call, options_timeout(options), refusal);
}

pgev_call *pgev_describe(pgev_pool *pool, const char *sql, const pgev_options *options) {
    return inquire(pool, &describing, sql, options);
}

pgev_call *pgev_classify(pgev_pool *pool, const char *sql, const pgev_options *options) {
    return inquire(pool, &classifying, sql, options);
}

static const inquiry *answer_of(const pgev_call *call, const call_kind *kind) {
    return call->kind == kind && call_succeeded(call) ? call_detail(call) : NULL;
}

const pgev_description *pgev_call_description(const pgev_call *call) {
    const inquiry *answer = answer_of(call, &describing);
    return answer ? &answer->description : NULL;
}

const char *pgev_call_class(const pgev_call *call, const char **reason) {
    const inquiry *answer = answer_of(call, &classifying);
    if (reason)
        *reason = answer ? answer->reach.reason : NULL;
    return answer ? class_name(answer->reach.class) : NULL;
}
