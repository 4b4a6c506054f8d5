#include "api/copy.h"

#include <math.h>

#include "api/screen.h"
#include "base/error.h"
#include "call/maybe_applied.h"
#include "sql/quote.h"

void copy_call_free(void *detail) {
    copy_call *own = detail;
    buf_free(&own->command);
    buf_free(&own->names);
    buf_free(&own->probe);
    buf_free(&own->chunk);
    translation_free(&own->translation);
}

pgev_call *copy_submit(pgev_call *call, const pgev_options *options, pgev_error *refusal) {
    if (!refusal && !call->lease)
        refusal = error_new(PGEV_E_MISUSE, "COPY needs a lease");
    return pool_submit(call, options_timeout(options), refusal);
}

/* ---- The command ---- */

static void read_command(server *s, const step *asked, PGresult **result) {
    (void)asked;
    ExecStatusType status = PQresultStatus(*result);
    pgev_call *call = s->call;
    if (status == PGRES_COMMAND_OK)
        copy_mode_note_tag(s, result_affected(*result));
    if (status == PGRES_TUPLES_OK && call && copy_call_of(call)->probing)
        copy_call_of(call)->outdated = !copy_columns_match(&s->copy.columns, *result);
    if (status != PGRES_COPY_IN && status != PGRES_COPY_OUT)
        return;
    bool wanted = s->copy.state == COPY_NONE && call && !call_is_done(call);
    copy_mode_move(s, status == PGRES_COPY_IN ? COPY_IN : COPY_OUT);
    if (wanted && copy_call_of(call)->outdated) {
        copy_mode_abort(s);
        return;
    }
    if (wanted) {
        static const char binary_header[19] = "PGCOPY\n\377\r\n"; /* with no flags or extension */
        if (s->copy.columns.binary)
            conn_copy_put(&s->conn, binary_header, sizeof binary_header);
        server_conclude(call, NULL);
        return;
    }
    if (call)
        server_conclude(call, error_new(PGEV_E_QUERY_FAILED, "the SQL holds more than one COPY"));
    copy_mode_abort(s);
}

/* The server tells where in the data it stopped only in the last line of the context. */
pgev_error *copy_error_with_line(const pgev_error *error) {
    const char *last = error_outer_context(error);
    return *last ? error_like(error, "%s (%s)", error->message, last) : error_copy(error);
}

/* Whether the probe, and not the COPY, may be why it failed. If so it starts again, and is
 * described. */
static bool starts_again(server *s, pgev_call *call, const pgev_error *error) {
    copy_call *own = copy_call_of(call);
    if (!own->probing || call_is_done(call) || !(own->outdated || error_is(error, "42")))
        return false;
    if (error_is(error, "42501"))
        context_note_copy_probe_refused(s->context);
    own->probing = own->outdated = false;
    cache_drop(&s->context->cache, call->parts[0].stmt);
    call_learn(call, CALL_FRESH);
    savepoint_undo_later(s, 1);
    server_requeue(call);
    return true;
}

static void end_command(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = s->call;
    int64_t affected = s->copy.affected;
    bool began = s->copy.state != COPY_NONE;
    /* Outside a transaction the tag follows the commit, and a cancel can come after both. */
    bool committed = s->copy.tagged && !s->session.in_transaction;
    bool failed = f->error && !(committed && error_is(f->error, "57014"));
    buf sql = {0};
    double ms = pgev_now() - s->copy.began;
    if (s->copy.command.data && log_counts_as_slow(s->context, ms)) {
        log_write_sql(&sql, s->copy.command.data);
        log_slow(&s->set->logger, &sql, call ? call->label : NULL, ms, 0);
    }
    copy_mode_end(s);
    if (!call)
        return;
    if (failed && starts_again(s, call, f->error))
        return;
    if (failed) {
        pgev_error error = *f->error;
        error.position = call->count ? 0 : error.position; /* else the SQL is not the user's */
        maybe_applied_failed(call, &error, false);
        server_conclude(call, copy_error_with_line(&error));
        return;
    }
    call_add_affected(call, affected);
    if (began && copy_call_of(call)->chunk.size && !call_is_done(call)) {
        /* This read gives the last rows, so one more must give the count. */
        copy_mode_begin(s, call->lease->depth);
        copy_mode_note_tag(s, affected);
        copy_mode_move(s, COPY_READ);
    }
    server_conclude(call, began ? NULL : error_new(PGEV_E_QUERY_FAILED, "no COPY began"));
}

/* Sends what is in sql, then the command, and frees sql. */
static void begin_copy(server *s, pgev_call *call, buf *sql) {
    copy_call *own = copy_call_of(call);
    buf command = {0};
    copy_mode_begin(s, call->lease->depth);
    call_note_sent(call, pgev_now());
    if (call->sql_flags & SQL_COPY_OUT) /* its query may write, and needs nothing more from here */
        maybe_applied_sent(call);
    if (call->count)
        copy_columns_init(&s->copy.columns, call->parts[0].stmt, call->known, &own->names);
    session_note(s, call->sql_flags & (SQL_RENAMES | SQL_DDL | SQL_SESSION));
    buf_text(&command, own->command.data);
    buf_text(&command, s->copy.columns.binary ? " (FORMAT binary)" : "");
    buf_append(sql, command.data, command.size);
    if (buf_string(&command) && buf_string(sql))
        pending_plain(s, sql->data, read_command, end_command);
    else
        conn_break(&s->conn, error_no_memory());
    copy_mode_keep_command(s, &command, call->submitted);
    buf_free(sql);
}

static void go(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = s->call;
    if (!exclusive_stopped(s, f))
        begin_copy(s, call, &(buf){0});
}

static void send_command(pgev_call *call, server *s) {
    (void)call;
    exclusive_enter_plain(s, exclusive_timeout(s), false, go);
}

static pgev_call *start(pgev_pool *pool, const char *sql, unsigned direction,
                        const pgev_options *options) {
    static const call_kind starting = {.start = exclusive_start,
                                       .resume = exclusive_resume,
                                       .send = send_command,
                                       .untimed = true,
                                       COPY_DETAIL};
    pgev_call *call = pool_call_new(pool, &starting, options, 0, (extent){0}, NULL);
    if (!call)
        return NULL;
    pgev_error *refusal = screen_text(call, sql, &copy_call_of(call)->command);
    if (!refusal && (call->sql_flags & (SQL_COPY_IN | SQL_COPY_OUT | SQL_TRANSACTION)) != direction)
        refusal = error_new(PGEV_E_MISUSE, direction == SQL_COPY_IN
                                               ? "copy_from needs one COPY ... FROM STDIN"
                                               : "copy_to needs one COPY ... TO STDOUT");
    return copy_submit(call, options, refusal);
}

pgev_call *pgev_copy_from(pgev_pool *pool, const char *sql, const pgev_options *options) {
    return start(pool, sql, SQL_COPY_IN, options);
}

pgev_call *pgev_copy_to(pgev_pool *pool, const char *sql, const pgev_options *options) {
    return start(pool, sql, SQL_COPY_OUT, options);
}

/* ---- Rows of values ---- */

/* Whether the types of an earlier COPY may serve, once the probe has confirmed them. A composite's
 * fields are more than it can confirm. */
static bool may_probe(const pgev_call *call, const server *s) {
    const stmt *st = call->parts[0].stmt;
    bool may = st->types && !stmt_is_stale(st) && !(call->lessons & CALL_FRESH) &&
               !s->session.renamed && !s->context->copy_probe_refused &&
               transaction_may_enter_inline(s);
    const types *known = call->known ? call->known : s->context->known;
    for (size_t i = 0; may && i < st->scan.count; i++)
        may =
            types_find(known, st->types[i]) && !types_predate(known, st->types[i], false, INFINITY);
    return may;
}

static void start_rows(pgev_call *call, server *s) {
    if (!may_probe(call, s)) {
        exclusive_start(call, s);
        return;
    }
    copy_call *own = copy_call_of(call);
    buf sql = {0};
    exclusive_start_sent(call, s);
    transaction_enter_inline(s, exclusive_timeout(s), &sql);
    buf_append(&sql, own->probe.data, own->probe.size);
    own->probing = true;
    begin_copy(s, call, &sql);
}

/* An INSERT that is only described tells the types, and needs no other privilege. */
static pgev_error *write_commands(pgev_call *call, const char *schema, const char *table,
                                  const char *const *columns, size_t count) {
    copy_call *own = copy_call_of(call);
    buf target = {0}, insert = {0};
    if (schema) {
        sql_quote_identifier(&target, schema);
        buf_byte(&target, '.');
    }
    sql_quote_identifier(&target, table);
    int name_size = (int)target.size;
    for (size_t i = 0; i < count; i++) {
        buf_text(&target, i ? ", " : " (");
        sql_quote_identifier(&target, columns[i]);
        buf_append(&own->names, columns[i], strlen(columns[i]) + 1);
    }
    const char *text = buf_string(&target);
    buf_printf(&own->command, "COPY %s) FROM STDIN", text ? text : "");
    buf_printf(&insert, "INSERT INTO %s) OVERRIDING SYSTEM VALUE VALUES (", text ? text : "");
    for (size_t i = 1; i <= count; i++)
        buf_printf(&insert, "$%zu%c", i, i < count ? ',' : ')');
    if (text)
        buf_printf(&own->probe, "SELECT %s FROM ONLY %.*s WHERE false;",
                   text + name_size + strlen(" ("), name_size, text);
    stmt *st = NULL;
    pgev_error *error = text && buf_string(&insert) && buf_string(&own->command) &&
                                !own->names.failed && !own->probe.failed
                            ? pool_find_statement(call, insert.data, SQL_POSITIONAL, &st)
                            : error_no_memory();
    part_set_statement(&call->parts[0], st);
    buf_free(&target);
    buf_free(&insert);
    return error;
}

pgev_call *pgev_copy_into(pgev_pool *pool, const char *schema, const char *table,
                          const char *const *columns, size_t count, const pgev_options *options) {
    static const call_kind starting_rows = {.start = start_rows,
                                            .resume = exclusive_resume,
                                            .send = send_command,
                                            .untimed = true,
                                            COPY_DETAIL};
    pgev_call *call = pool_call_new(pool, &starting_rows, options, 1, (extent){0}, NULL);
    if (!call)
        return NULL;
    return copy_submit(call, options,
                       count ? write_commands(call, schema, table, columns, count)
                             : error_new(PGEV_E_MISUSE, "copy_rows needs at least one column"));
}
