/* The calls that feed, drain and end a COPY. */
#include "api/copy.h"
#include "base/error.h"
#include "call/encode_hook.h"
#include "call/maybe_applied.h"

#define PIECE_KIND(function) \
    { .start = start_piece, .resume = (function), .continues_copy = true, COPY_DETAIL }

static void fail(pgev_call *call, server *s, pgev_error *error) {
    server_conclude(call, error);
    copy_mode_abort(s);
}

/* For what the server would have refused itself: as then, the error comes once the COPY has ended,
 * so that a blocking caller keeps its connection. */
static void fail_as_server(pgev_call *call, server *s, pgev_error *error) {
    call_force_error(call, error);
    copy_mode_move(s, COPY_ENDING);
    conn_copy_end(&s->conn, "a row was refused");
}

static void start_piece(pgev_call *call, server *s) {
    server_attach_exclusive(s, call);
    call_note_sent(call, pgev_now());
    call->kind->resume(call, s);
}

/* Whether the call may go on. If not, it is waiting for the command's end, or has been ended. */
static bool may_continue(pgev_call *call, server *s, copy_state needed) {
    if (s->copy.state == COPY_ENDING)
        return false;
    if (!call_is_done(call) && s->copy.state == needed)
        return true;
    fail(call, s, error_new(PGEV_E_MISUSE, "the COPY goes the other way"));
    return false;
}

/* ---- Writing ---- */

/* Has `put` send chunk after chunk, for as long as the socket has room. */
static void feed(pgev_call *call, server *s, pgev_error *(*put)(copy_call *own, server *s)) {
    if (!may_continue(call, s, COPY_IN))
        return;
    copy_call *own = copy_call_of(call);
    double until = pgev_now() + PGEV_SLICE_MS;
    while (!s->conn.writing && !s->conn.failure) {
        bool done = own->left == 0;
        pgev_error *error = done ? NULL : put(own, s);
        if (error)
            (error->sqlstate ? fail_as_server : fail)(call, s, error);
        else if (done)
            server_conclude(call, NULL);
        else if (pgev_now() > until)
            server_resume_soon(s);
        else
            continue;
        return;
    }
}

static pgev_error *put_bytes(copy_call *own, server *s) {
    size_t size = own->left < COPY_CHUNK_BYTES ? own->left : COPY_CHUNK_BYTES;
    conn_copy_put(&s->conn, own->bytes, size);
    own->bytes += size;
    own->left -= size;
    return NULL;
}

static void resume_write(pgev_call *call, server *s) {
    feed(call, s, put_bytes);
}

pgev_call *pgev_copy_write(pgev_pool *pool, const void *bytes, size_t size,
                           const pgev_options *options) {
    static const call_kind writing = PIECE_KIND(resume_write);
    storage room;
    pgev_call *call = pool_call_new(pool, &writing, options, 0, (extent){.bytes = size}, &room);
    if (!call)
        return NULL;
    if (size)
        memcpy(room.bytes, bytes, size);
    *copy_call_of(call) = (copy_call){.bytes = room.bytes, .left = size};
    return copy_submit(call, options, NULL);
}

static pgev_error *put_rows(copy_call *own, server *s) {
    if (!s->copy.columns.count)
        return error_new(PGEV_E_MISUSE, "pgev_copy_rows needs a COPY from pgev_copy_into");
    pgev_error *error = NULL;
    for (; !error && own->left && own->chunk.size < COPY_CHUNK_BYTES; own->left--)
        error = copy_columns_encode(&s->copy.columns, &own->rows, &own->chunk);
    if (!error)
        conn_copy_put(&s->conn, own->chunk.data, own->chunk.size);
    buf_reset(&own->chunk);
    return error;
}

static void translate_rows(pgev_call *call) {
    copy_call *own = copy_call_of(call);
    translation made = encode_hook_translation(call->context);
    copy_columns_translate(&call->server->copy.columns, own->rows, own->left, &made);
    own->translation = made;
    own->rows = translation_values(&made);
}

static void resume_rows(pgev_call *call, server *s) {
    const translation *made = &copy_call_of(call)->translation;
    if (made->values.failed)
        fail(call, s, error_no_memory());
    else if (made->hook || call_is_done(call) || !copy_columns_need_translation(&s->copy.columns))
        feed(call, s, put_rows);
    else
        hook_turn_request(s, translate_rows);
}

pgev_call *pgev_copy_rows(pgev_pool *pool, const pgev_value *rows, const pgev_options *options) {
    static const call_kind writing_rows = PIECE_KIND(resume_rows);
    extent e = {0};
    storage room;
    extent_add(&e, rows);
    pgev_call *call = pool_call_new(pool, &writing_rows, options, 0, e, &room);
    if (!call)
        return NULL;
    *copy_call_of(call) = (copy_call){.rows = storage_copy(&room, rows) + 1, .left = rows->size};
    return copy_submit(call, options,
                       rows->kind == PGEV_LIST ? NULL
                                               : error_new(PGEV_E_MISUSE, "rows must be a list"));
}

static void resume_end(pgev_call *call, server *s) {
    if (s->copy.state == COPY_READ)
        copy_mode_end(s);
    if (!may_continue(call, s, COPY_IN))
        return;
    if (call->forced_error || s->copy.incomplete) {
        fail(call, s,
             error_new(PGEV_E_CANCELLED, "the COPY was aborted: part of its input was refused"));
        return;
    }
    if (s->copy.columns.binary)
        conn_copy_put(&s->conn, "\377\377", 2); /* its trailer */
    copy_mode_move(s, COPY_ENDING);
    maybe_applied_sent(call);
    conn_copy_end(&s->conn, NULL);
}

pgev_call *pgev_copy_end(pgev_pool *pool, const char *failure, const pgev_options *options) {
    static const call_kind ending = PIECE_KIND(resume_end);
    pgev_call *call = pool_call_new(pool, &ending, options, 0, (extent){0}, NULL);
    if (call && failure)
        call_force_error(call, error_new(PGEV_E_CANCELLED, "the COPY was aborted: %s", failure));
    return call ? copy_submit(call, options, NULL) : NULL;
}

/* ---- Reading ---- */

static void resume_read(pgev_call *call, server *s) {
    if (s->copy.state == COPY_READ) {
        call_add_affected(call, s->copy.affected);
        copy_mode_end(s);
        server_conclude(call, NULL);
        return;
    }
    if (!may_continue(call, s, COPY_OUT))
        return;
    buf *chunk = &copy_call_of(call)->chunk;
    size_t size;
    maybe_applied_sent(call);
    for (char *row; chunk->size < COPY_CHUNK_BYTES && (row = conn_copy_get(&s->conn, &size));) {
        buf_append(chunk, row, size);
        PQfreemem(row);
    }
    if (chunk->failed)
        call_force_error(call, error_no_memory());
    if (s->conn.mode != CONN_COPY_OUT) {
        copy_mode_move(s, COPY_ENDING);
    } else if (call->forced_error) {
        fail(call, s, NULL);
    } else if (chunk->size) {
        conn_copy_hold(&s->conn);
        server_conclude(call, NULL);
    }
}

pgev_call *pgev_copy_read(pgev_pool *pool, const pgev_options *options) {
    static const call_kind reading = PIECE_KIND(resume_read);
    pgev_call *call = pool_call_new(pool, &reading, options, 0, (extent){0}, NULL);
    return call ? copy_submit(call, options, NULL) : NULL;
}

const char *pgev_call_chunk(const pgev_call *call, size_t *size) {
    *size = call_succeeded(call) && call->kind->continues_copy ? copy_call_of(call)->chunk.size : 0;
    return *size ? copy_call_of(call)->chunk.data : "";
}
