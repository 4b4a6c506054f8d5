#include "pool/copy.h"

#include "base/error.h"
#include "codec/encode.h"
#include "pool/lease.h"
#include "pool/outcome.h"
#include "pool/pool.h"
#include "pool/request.h"
#include "sql/quote.h"

enum {
    CHUNK_BYTES = 64 << 10
};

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

static void fail(pgev_call *call, slot *s, pgev_error *error) {
    slot_conclude(call, error);
    copy_abort(s);
}

static pgev_call *submit(pgev_call *call, const pgev_options *options, pgev_error *refusal) {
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
    return submit(call, options, refusal);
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
    return submit(call, options,
                  count ? write_commands(call, schema, table, columns, count)
                        : error_new(PGEV_E_MISUSE, "copy_rows needs at least one column"));
}

/* ---- Later calls ---- */

static void start_piece(pgev_call *call, slot *s) {
    slot_attach(s, call);
    s->call = call;
    s->solo = (solo){0};
    call->sent = pgev_now();
    call->kind->resume(call, s);
}

/* Whether the call may go on. If not, it is waiting for the command's end, or has been ended. */
static bool may_continue(pgev_call *call, slot *s, copy_state needed) {
    if (s->copy.state == COPY_ENDING)
        return false;
    if (!call->finished && s->copy.state == needed)
        return true;
    fail(call, s, error_new(PGEV_E_MISUSE, "the COPY goes the other way"));
    return false;
}

/* Sends what `next` gives, piece by piece, for as long as the socket has room. */
static void feed(pgev_call *call, slot *s, pgev_error *(*next)(pgev_call *call, slot *s)) {
    if (!may_continue(call, s, COPY_IN))
        return;
    double until = pgev_now() + LOOP_SLICE_MS;
    while (!s->conn.writing && !s->conn.failure) {
        bool done = s->solo.next == call->parts[0].given;
        pgev_error *error = done ? NULL : next(call, s);
        if (error)
            fail(call, s, error);
        else if (done)
            slot_conclude(call, NULL);
        else if (pgev_now() > until)
            loop_defer(s->lane->loop, &s->slice);
        else
            continue;
        return;
    }
}

static pgev_error *put_bytes(pgev_call *call, slot *s) {
    size_t left = call->parts[0].given - s->solo.next;
    size_t size = left < CHUNK_BYTES ? left : CHUNK_BYTES;
    conn_copy_put(&s->conn, (const char *)call->parts[0].params + s->solo.next, size);
    s->solo.next += size;
    return NULL;
}

static void resume_write(pgev_call *call, slot *s) {
    feed(call, s, put_bytes);
}

pgev_call *pgev_copy_write(pgev_pool *pool, const void *bytes, size_t size,
                           const pgev_options *options) {
    static const call_kind writing = {
        .start = start_piece, .resume = resume_write, .continues_copy = true};
    storage room;
    pgev_call *call = request_new(pool, &writing, options, 1, (extent){.bytes = size}, &room);
    if (!call)
        return NULL;
    if (size)
        memcpy(room.bytes, bytes, size);
    call->parts[0] = (part){.params = room.values, .given = size};
    return submit(call, options, NULL);
}

static pgev_error *blame_column(const copy *c, size_t column, pgev_error *cause) {
    const char *name = c->names.data;
    for (size_t i = 0; i < column; i++)
        name += strlen(name) + 1;
    pgev_error *error =
        error_new(cause->code, "row %zu, column \"%s\"%s", c->rows, name, cause->message);
    pgev_error_free(cause);
    return error;
}

/* Moves *at past the row. */
static pgev_error *encode_row(const copy *c, const pgev_value **at, buf *out) {
    const pgev_value *row = (*at)++, null = pgev_null();
    const type *const *column_types = (const void *)c->types.data;
    size_t columns = c->columns;
    if (row->kind == PGEV_UNFIT)
        return error_new(PGEV_E_INVALID_PARAMETER, "row %zu: %.*s", c->rows, (int)row->size,
                         row->as.bytes);
    if (row->kind != PGEV_LIST || row->size > columns)
        return error_new(PGEV_E_INVALID_PARAMETER,
                         "row %zu must be a list with no more values than there are columns (%zu)",
                         c->rows, columns);
    for (size_t i = 0; i < columns; i++) {
        pgev_error *error = encode_copy_field(column_types[i], i < row->size ? *at : &null, out);
        if (error)
            return blame_column(c, i, error);
        if (i < row->size)
            *at = pgev_value_next(*at);
        buf_byte(out, i + 1 < columns ? '\t' : '\n');
    }
    return out->failed ? error_no_memory() : NULL;
}

static pgev_error *put_rows(pgev_call *call, slot *s) {
    part *rows = &call->parts[0];
    if (!s->copy.columns)
        return error_new(PGEV_E_MISUSE, "pgev_copy_rows needs a COPY from pgev_copy_into");
    if (s->copy.types.failed || s->copy.names.failed)
        return error_no_memory();
    buf_reset(&s->encoded);
    for (; s->solo.next < rows->given && s->encoded.size < CHUNK_BYTES; s->solo.next++) {
        s->copy.rows++;
        pgev_error *error = encode_row(&s->copy, &rows->params, &s->encoded);
        if (error)
            return error_place(error, s->copy.rows, false);
    }
    conn_copy_put(&s->conn, s->encoded.data, s->encoded.size);
    return NULL;
}

static void resume_rows(pgev_call *call, slot *s) {
    feed(call, s, put_rows);
}

pgev_call *pgev_copy_rows(pgev_pool *pool, const pgev_value *rows, const pgev_options *options) {
    static const call_kind writing_rows = {
        .start = start_piece, .resume = resume_rows, .continues_copy = true};
    extent e = {0};
    storage room;
    request_measure(&e, rows);
    pgev_call *call = request_new(pool, &writing_rows, options, 1, e, &room);
    if (!call)
        return NULL;
    call->parts[0] = (part){.params = request_copy(&room, rows) + 1, .given = rows->size};
    return submit(call, options,
                  rows->kind == PGEV_LIST ? NULL : error_new(PGEV_E_MISUSE, "rows must be a list"));
}

static void resume_end(pgev_call *call, slot *s) {
    if (s->copy.state == COPY_READ)
        s->copy.state = COPY_NONE;
    if (!may_continue(call, s, COPY_IN))
        return;
    if (call->verdict || s->copy.incomplete) {
        fail(call, s,
             error_new(PGEV_E_CANCELLED, "the COPY was aborted: part of its input was refused"));
        return;
    }
    s->copy.state = COPY_ENDING;
    call->at_risk = s->copy.depth == 0;
    conn_copy_end(&s->conn, NULL);
}

pgev_call *pgev_copy_end(pgev_pool *pool, const char *failure, const pgev_options *options) {
    static const call_kind ending = {
        .start = start_piece, .resume = resume_end, .continues_copy = true};
    pgev_call *call = pool_call_new(pool, &ending, options, 0, 0);
    if (call && failure)
        call->verdict = error_new(PGEV_E_CANCELLED, "the COPY was aborted: %s", failure);
    return call ? submit(call, options, NULL) : NULL;
}

static void resume_read(pgev_call *call, slot *s) {
    if (s->copy.state == COPY_READ) {
        call->affected = s->copy.affected;
        copy_free(&s->copy);
        slot_conclude(call, NULL);
        return;
    }
    if (!may_continue(call, s, COPY_OUT))
        return;
    size_t size;
    call->at_risk = s->copy.depth == 0;
    for (char *row; call->bytes.size < CHUNK_BYTES && (row = conn_copy_get(&s->conn, &size));) {
        buf_append(&call->bytes, row, size);
        PQfreemem(row);
    }
    if (call->bytes.failed && !call->verdict)
        call->verdict = error_no_memory();
    if (s->conn.mode != CONN_COPY_OUT) {
        s->copy.state = COPY_ENDING;
    } else if (call->verdict) {
        fail(call, s, NULL);
    } else if (call->bytes.size) {
        s->conn.wants_rows = false;
        slot_conclude(call, NULL);
    }
}

pgev_call *pgev_copy_read(pgev_pool *pool, const pgev_options *options) {
    static const call_kind reading = {
        .start = start_piece, .resume = resume_read, .continues_copy = true};
    pgev_call *call = pool_call_new(pool, &reading, options, 0, 0);
    return call ? submit(call, options, NULL) : NULL;
}

const char *pgev_call_chunk(const pgev_call *call, size_t *size) {
    *size = call->finished && !call->error && call->kind->continues_copy ? call->bytes.size : 0;
    return *size ? call->bytes.data : "";
}
