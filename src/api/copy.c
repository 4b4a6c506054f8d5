#include "api/copy.h"

#include "api/screen.h"
#include "base/error.h"
#include "call/maybe_applied.h"
#include "sql/quote.h"

void copy_call_free(void *detail) {
    copy_call *own = detail;
    buf_free(&own->command);
    buf_free(&own->names);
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
    if (status != PGRES_COPY_IN && status != PGRES_COPY_OUT)
        return;
    bool wanted = s->copy.state == COPY_NONE && call && !call_is_done(call);
    copy_mode_move(s, status == PGRES_COPY_IN ? COPY_IN : COPY_OUT);
    if (wanted) {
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
    if (!*last)
        return error_copy(error);
    pgev_error *text = error_new(error->code, "%s (%s)", error->message, last);
    pgev_error fields = *error;
    fields.message = text->message;
    pgev_error *placed = error_copy(&fields);
    pgev_error_free(text);
    return placed;
}

static void end_command(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = s->call;
    int64_t affected = s->copy.affected;
    bool began = s->copy.state != COPY_NONE;
    /* Outside a transaction the tag follows the commit, and a cancel can come after both. */
    bool committed = s->copy.tagged && !s->session.in_transaction;
    bool failed = f->error && !(committed && error_is(f->error, "57014"));
    log_if_slow(&s->set->logger, s->copy.command.data, pgev_now() - s->copy.began, 0);
    copy_mode_end(s);
    if (!call)
        return;
    if (failed) {
        maybe_applied_failed(call, f->error, false);
        server_conclude(call, copy_error_with_line(f->error));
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

static void go(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = s->call;
    copy_call *own = copy_call_of(call);
    if (exclusive_stopped(s, f))
        return;
    copy_mode_begin(s, call->lease->depth);
    call_note_sent(call, pgev_now());
    if (call->sql_flags & SQL_COPY_OUT) /* its query may write, and needs nothing more from here */
        maybe_applied_sent(call);
    if (call->count)
        copy_columns_init(&s->copy.columns, call->parts[0].stmt, call->known, &own->names);
    session_note(s, call->sql_flags & (SQL_RENAMES | SQL_DDL | SQL_SESSION));
    pending_plain(s, own->command.data, read_command, end_command);
    copy_mode_keep_command(s, &own->command, call->submitted);
}

/* The budget is for each wait, so the driver gives the server none. */
static void send_command(pgev_call *call, server *s) {
    exclusive_enter_plain(s, call->server_ms == TIMEOUT_DEFAULT ? TIMEOUT_ROLE : 0, go);
}

static const call_kind starting = {
    .start = exclusive_start, .resume = exclusive_resume, .send = send_command, COPY_DETAIL};

static pgev_call *start(pgev_pool *pool, const char *sql, unsigned direction,
                        const pgev_options *options) {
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
    stmt *st = NULL;
    pgev_error *error =
        text && buf_string(&insert) && buf_string(&own->command) && !own->names.failed
            ? stmt_new(insert.data, SQL_POSITIONAL, &st)
            : error_no_memory();
    part_set_statement(&call->parts[0], st);
    buf_free(&target);
    buf_free(&insert);
    return error;
}

pgev_call *pgev_copy_into(pgev_pool *pool, const char *schema, const char *table,
                          const char *const *columns, size_t count, const pgev_options *options) {
    pgev_call *call = pool_call_new(pool, &starting, options, 1, (extent){0}, NULL);
    if (!call)
        return NULL;
    return copy_submit(call, options,
                       count ? write_commands(call, schema, table, columns, count)
                             : error_new(PGEV_E_MISUSE, "copy_rows needs at least one column"));
}
