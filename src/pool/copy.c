#include "pool/copy.h"

#include "base/error.h"
#include "pool/lease.h"
#include "pool/outcome.h"
#include "pool/pool.h"
#include "pool/request.h"
#include "sql/quote.h"

void copy_free(copy *c) {
    buf_free(&c->types);
    if (c->known)
        types_release(c->known);
    buf_free(&c->names);
    *c = (copy){0};
}

/* ---- Stopping ---- */

void copy_discard_rows(slot *s) {
    size_t size;
    if (s->copy.state == COPY_DISCARDING)
        for (char *row; (row = conn_copy_get(&s->conn, &size));)
            PQfreemem(row);
}

void copy_abort(slot *s) {
    if (s->copy.state == COPY_READ)
        copy_free(&s->copy);
    if (!copy_is_open(&s->copy))
        return;
    if (s->copy.state == COPY_IN)
        conn_copy_end(&s->conn, "the client gave it up");
    s->copy.state = COPY_DISCARDING;
    s->barrier = true;
    copy_discard_rows(s);
}

pgev_call *copy_submit(pgev_call *call, const pgev_options *options, pgev_error *refusal) {
    if (!refusal && !call->lease)
        refusal = error_new(PGEV_E_MISUSE, "COPY needs a lease");
    return pool_submit(call, options_timeout(options), refusal);
}

/* ---- The command ---- */

static void read_command(slot *s, const step *asked, PGresult **result) {
    (void)asked;
    ExecStatusType status = PQresultStatus(*result);
    pgev_call *call = s->call;
    if (status == PGRES_COMMAND_OK) {
        s->copy.affected = result_affected(*result);
        s->copy.tagged = s->copy.state != COPY_NONE;
    }
    if (status != PGRES_COPY_IN && status != PGRES_COPY_OUT)
        return;
    bool wanted = s->copy.state == COPY_NONE && call && !call->finished;
    s->copy.state = status == PGRES_COPY_IN ? COPY_IN : COPY_OUT;
    if (wanted) {
        slot_conclude(call, NULL);
        return;
    }
    if (call)
        slot_conclude(call, error_new(PGEV_E_QUERY_FAILED, "the SQL holds more than one COPY"));
    copy_abort(s);
}

/* The server tells where in the data it stopped only in the last line of the context. */
static pgev_error *with_its_line(const pgev_error *error) {
    const char *last = error_outer_context(error);
    if (strncmp(last, "COPY ", strlen("COPY ")) != 0)
        return error_copy(error);
    pgev_error *text = error_new(error->code, "%s (%s)", error->message, last);
    pgev_error fields = *error;
    fields.message = text->message;
    pgev_error *placed = error_copy(&fields);
    pgev_error_free(text);
    return placed;
}

static void end_command(slot *s, size_t index, const fault *f) {
    (void)index;
    pgev_call *call = s->call;
    int64_t affected = s->copy.affected;
    bool began = s->copy.state != COPY_NONE;
    /* Outside a transaction the tag follows the commit, and a cancel can come after both. */
    bool committed = s->copy.tagged && !s->session.in_transaction;
    bool failed = f->error && !(committed && error_is(f->error, "57014"));
    copy_free(&s->copy);
    if (!call)
        return;
    if (failed) {
        call->at_risk &= outcome_is_unknown(f->error);
        slot_conclude(call, with_its_line(f->error));
        return;
    }
    call->affected = affected;
    if (began && call->bytes.size && !call->finished)
        s->copy = (copy){.state = COPY_READ, .affected = affected, .depth = call->lease->depth};
    slot_conclude(call, began ? NULL : error_new(PGEV_E_QUERY_FAILED, "no COPY began"));
}

static void keep_columns(copy *c, const pgev_call *call) {
    const stmt *insert = call->parts[0].stmt;
    c->columns = insert->scan.count;
    c->known = types_retain(call->known);
    buf_append(&c->names, call->parts[0].params, call->param_bytes);
    for (size_t i = 0; i < c->columns; i++) {
        const type *t = types_find(c->known, insert->types[i]);
        buf_append(&c->types, &t, sizeof(type *));
    }
}

static void go(slot *s, size_t index, const fault *f) {
    (void)index;
    pgev_call *call = s->call;
    if (solo_stopped(s, f))
        return;
    s->copy = (copy){.depth = call->lease->depth};
    call->sent = pgev_now();
    call->at_risk = s->copy.depth == 0 && call->sql_flags & SQL_COPY_OUT;
    if (call->count)
        keep_columns(&s->copy, call);
    session_note(s, call->sql_flags & (SQL_RENAMES | SQL_DDL | SQL_SESSION));
    wire_plain(s, call->bytes.data, read_command, end_command);
    buf_free(&call->bytes);
}

/* The budget is for each wait, so the server has none. */
static void send_command(pgev_call *call, slot *s) {
    (void)call;
    solo_enter_plain(s, 0, go);
}

static const call_kind starting = {
    .start = solo_start, .resume = solo_resume, .send = send_command};

static pgev_call *start(pgev_pool *pool, const char *sql, unsigned direction,
                        const pgev_options *options) {
    pgev_error *refusal;
    pgev_call *call = request_plain(pool, &starting, sql, options, &refusal);
    if (!call)
        return NULL;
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
    buf target = {0}, insert = {0};
    if (schema) {
        sql_quote_identifier(&target, schema);
        buf_byte(&target, '.');
    }
    sql_quote_identifier(&target, table);
    for (size_t i = 0; i < count; i++) {
        buf_text(&target, i ? ", " : " (");
        sql_quote_identifier(&target, columns[i]);
    }
    const char *text = buf_string(&target);
    buf_printf(&call->bytes, "COPY %s) FROM STDIN", text ? text : "");
    buf_printf(&insert, "INSERT INTO %s) OVERRIDING SYSTEM VALUE VALUES (", text ? text : "");
    for (size_t i = 1; i <= count; i++)
        buf_printf(&insert, "$%zu%c", i, i < count ? ',' : ')');
    pgev_error *error = text && buf_string(&insert) && buf_string(&call->bytes)
                            ? stmt_new(insert.data, SQL_POSITIONAL, &call->parts[0].stmt)
                            : error_no_memory();
    buf_free(&target);
    buf_free(&insert);
    return error;
}

pgev_call *pgev_copy_into(pgev_pool *pool, const char *schema, const char *table,
                          const char *const *columns, size_t count, const pgev_options *options) {
    extent e = {0};
    storage room;
    for (size_t i = 0; i < count; i++)
        e.bytes += strlen(columns[i]) + 1;
    pgev_call *call = request_new(pool, &starting, options, 1, e, &room);
    if (!call)
        return NULL;
    call->parts[0].params = room.values;
    for (size_t i = 0; i < count; i++)
        room.bytes = stpcpy(room.bytes, columns[i]) + 1;
    return copy_submit(call, options,
                       count ? write_commands(call, schema, table, columns, count)
                             : error_new(PGEV_E_MISUSE, "copy_rows needs at least one column"));
}
