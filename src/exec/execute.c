#include "exec/execute.h"

#include "base/error.h"
#include "codec/encode.h"
#include "exec/executor.h"
#include "server/settings.h"
#include "statement/explain.h"
#include "transaction/savepoint.h"

enum {
    /* libpq's buffers never shrink, so a connection that carried this much at once is replaced. */
    BLOATING_BYTES = 8 << 20
};

/* Comes before each parameter's bytes and NUL. */
typedef struct field {
    int length; /* -1 for NULL */
    int format;
} field;

static encoder *encoder_of(const server *s) {
    return &s->executor->encoder;
}

void execute_discard_parameters(server *s) {
    buf_reset(&encoder_of(s)->fields);
    encoder_of(s)->sent = 0;
}

void encoder_free(encoder *e) {
    buf_free(&e->fields);
    buf_free(&e->arguments);
}

/* ---- Parameters ---- */

static pgev_error *encode_field(buf *out, const type *t, const pgev_value *value) {
    field head = {.length = -1};
    size_t at = out->size;
    buf_append(out, &head, sizeof head);
    if (!value || value->kind == PGEV_NULL)
        return NULL;
    if (!t)
        return error_new(PGEV_E_INVALID_PARAMETER, ": its type is not known");
    bool binary = false;
    pgev_error *error = encode_param(t, value, out, &binary);
    if (error || out->failed)
        return error;
    head = (field){(int)(out->size - at - sizeof head), binary};
    memcpy(out->data + at, &head, sizeof head);
    buf_byte(out, '\0');
    return NULL;
}

pgev_error *execute_too_much(void) {
    return error_new(PGEV_E_INVALID_PARAMETER, "a statement's parameters hold at most 1000 MiB");
}

pgev_error *execute_encode(server *s, pgev_call *call, size_t index) {
    const part *p = &call->parts[index];
    const pgev_value *value = p->params;
    buf *fields = &encoder_of(s)->fields;
    size_t before = fields->size;
    for (size_t i = 0; i < p->stmt->scan.count; i++) {
        const type *t = types_find(call->known, p->stmt->types[i]);
        pgev_error *error = encode_field(fields, t, i < p->given ? value : NULL);
        if (error)
            return explain_refused_value(p->stmt, i, value, error);
        if (fields->size - before > MOST_STATEMENT_BYTES)
            return execute_too_much();
        if (i + 1 < p->given)
            value = pgev_value_next(value);
    }
    return fields->failed ? error_no_memory() : NULL;
}

size_t execute_encoded_size(const server *s) {
    return encoder_of(s)->fields.size;
}

void execute_seek(server *s, size_t offset) {
    encoder_of(s)->sent = offset;
}

encoded_value execute_take_value(const server *s, size_t *offset) {
    const char *at = encoder_of(s)->fields.data + *offset;
    field head;
    memcpy(&head, at, sizeof head);
    *offset += sizeof head + (size_t)(head.length + 1);
    return (encoded_value){head.length < 0 ? NULL : at + sizeof head, head.length, head.format};
}

/* Points libpq's three arrays at the next fields. False when memory ran out. */
static bool gather(const server *s, const stmt *st, conn_params *params) {
    encoder *e = encoder_of(s);
    size_t count = st->scan.count, start = e->sent;
    const char **values =
        (void *)buf_reserve(&e->arguments, count * (sizeof(char *) + 2 * sizeof(int)));
    if (!values)
        return false;
    int *lengths = (int *)(void *)(values + count), *formats = lengths + count;
    for (size_t i = 0; i < count; i++) {
        encoded_value value = execute_take_value(s, &e->sent);
        values[i] = value.bytes;
        lengths[i] = value.length;
        formats[i] = value.binary;
    }
    *params = (conn_params){(int)count, st->types, values, lengths, formats, e->sent - start};
    return true;
}

/* ---- Results ---- */

void execute_note_size(server *s, size_t bytes, const PGresult *result) {
    if (bytes > BLOATING_BYTES && bytes / (size_t)PQntuples(result) > BLOATING_BYTES)
        server_close_when_done(s);
}

void execute_note_format(const step *asked, const PGresult *result) {
    if (result && asked->subject && asked->call)
        prepared_note_format(asked->subject, result_allows_binary(result, asked->call->known));
}

static void read_rows(server *s, const step *asked, PGresult **result) {
    pgev_call *call = asked->call;
    execute_note_format(asked, *result);
    if (!*result || !call || call_is_done(call))
        return;
    part *p = &call->parts[asked->index];
    if (call->sql_flags & SQL_TRANSACTION && transaction_commit_failed(p->stmt->sql, *result))
        transaction_note_rolled_back(call);
    call_add_affected(call, result_keep_count(&p->result, *result));
    if (PQresultStatus(*result) != PGRES_TUPLES_OK)
        return;
    size_t bytes = result_bytes(*result);
    execute_note_size(s, bytes, *result);
    if (call->flags & PGEV_NO_ROWS)
        return;
    if (call->result_bytes + bytes > (size_t)s->context->config->max_result_bytes)
        server_fail_early(call, result_too_large_error(s->context));
    else
        call_keep_rows(call, asked->index, result, bytes);
}

/* ---- Sending ---- */

bool execute_is_clean(const pgev_call *call, size_t index, bool class_verified) {
    const stmt *st = call->parts[index].stmt;
    return class_verified && call_relies_on(call, st) &&
           !(st->proof->reach.effects & EFFECT_OPAQUE);
}

/* Once a transaction may have drawn a value of its own, it is too late to hide the others. */
static bool must_hide_sequences(const pgev_call *call, const stmt *st, bool clean) {
    if (!clean)
        return st->scan.flags & SQL_PLANNED;
    return st->proof->reach.effects & EFFECT_SEQUENCE && (call->lease || call->count > 1) &&
           call->context->cache.recalls_sequences;
}

void execute_send(server *s, pgev_call *call, size_t index, bool class_verified) {
    execute_send_for(s, call, index, class_verified, read_rows);
}

void execute_send_for(server *s, pgev_call *call, size_t index, bool class_verified,
                      step_reader *read) {
    stmt *st = call->parts[index].stmt;
    bool clean = execute_is_clean(call, index, class_verified);
    conn_params params;
    if (!gather(s, st, &params)) {
        conn_break(&s->conn, error_no_memory());
        return;
    }
    if (params.bytes > BLOATING_BYTES)
        server_close_when_done(s);
    if (must_hide_sequences(call, st, clean))
        session_hide_sequences(s);
    /* Only a proof shows that the types which it was prepared with still hold. */
    prepared *p = call->flags & PGEV_UNPREPARED || !call_relies_on(call, st)
                      ? NULL
                      : prepared_get(s, st, false, (step){.call = call, .index = index});
    if (p) {
        bool binary = p->format == FORMAT_BINARY && !(call->flags & PGEV_AS_TEXT);
        conn_execute(&s->conn, p->name, &params, binary);
        pending_push(s, (step){.read = read,
                               .call = call,
                               .index = index,
                               .subject = p->format == FORMAT_UNKNOWN ? p : NULL});
    } else {
        if (s->pending.unnamed == st)
            conn_execute(&s->conn, "", &params, false);
        else
            conn_query(&s->conn, stmt_text(st), &params);
        pending_expect(s, read, call, index);
        pending_note_unnamed(s, st);
    }
    session_note_statement(s, st, clean);
    if (!clean)
        settings_restore_fixed(s, st->sql, st->scan.flags);
}
