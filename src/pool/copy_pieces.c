/* The calls that feed, drain and end a COPY. */
#include "base/error.h"
#include "codec/encode.h"
#include "pool/pool.h"
#include "pool/request.h"

enum {
    CHUNK_BYTES = 64 << 10
};

static void fail(pgev_call *call, slot *s, pgev_error *error) {
    slot_conclude(call, error);
    copy_abort(s);
}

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
    return copy_submit(call, options, NULL);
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
    return copy_submit(call, options,
                       rows->kind == PGEV_LIST ? NULL
                                               : error_new(PGEV_E_MISUSE, "rows must be a list"));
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
    return call ? copy_submit(call, options, NULL) : NULL;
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
    return call ? copy_submit(call, options, NULL) : NULL;
}

const char *pgev_call_chunk(const pgev_call *call, size_t *size) {
    *size = call->finished && !call->error && call->kind->continues_copy ? call->bytes.size : 0;
    return *size ? call->bytes.data : "";
}
