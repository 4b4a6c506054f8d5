#include "pool/execute.h"

#include <inttypes.h>

#include "base/error.h"
#include "codec/encode.h"
#include "pool/outcome.h"
#include "pool/pool.h"
#include "pool/settings.h"

enum {
    /* libpq's buffers never shrink, so a connection that carried this much at once is replaced. */
    BLOATING_BYTES = 8 << 20
};

/* Comes before each parameter's bytes and NUL. */
typedef struct field {
    int length; /* -1 for NULL */
    int format;
} field;

void execute_refresh_stale(pgev_call *call, double now) {
    for (part *p = call->parts; p < call->parts + call->count; p++) {
        stmt *old = p->stmt;
        if (!old->stale)
            continue;
        pgev_error_free(cache_get(&call->lane->pool->cache, old->sql, old->style, now, &p->stmt));
        if (p->stmt != old)
            stmt_release(old);
    }
}

/* ---- Parameters ---- */

static pgev_error *blame_parameter(const stmt *st, size_t number, pgev_error *cause) {
    if (cause->code != PGEV_E_INVALID_PARAMETER)
        return cause;
    pgev_error *error =
        st->style == SQL_NAMED
            ? error_new(cause->code, "parameter :%s%s", st->scan.names[number], cause->message)
            : error_new(cause->code, "parameter %zu%s", number + 1, cause->message);
    pgev_error_free(cause);
    return error;
}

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

pgev_error *execute_encode(slot *s, pgev_call *call, size_t index) {
    const part *p = &call->parts[index];
    const pgev_value *value = p->params;
    size_t before = s->encoded.size;
    for (size_t i = 0; i < p->stmt->scan.count; i++) {
        const type *t = types_find(call->known, p->stmt->types[i]);
        pgev_error *error = encode_field(&s->encoded, t, i < p->given ? value : NULL);
        if (error)
            return blame_parameter(p->stmt, i, error);
        if (s->encoded.size - before > MOST_STATEMENT_BYTES)
            return execute_too_much();
        if (i + 1 < p->given)
            value = pgev_value_next(value);
    }
    return s->encoded.failed ? error_no_memory() : NULL;
}

/* Points libpq's three arrays into s->encoded. False when memory ran out. */
static bool gather(slot *s, const stmt *st, size_t *offset, conn_params *params) {
    size_t count = st->scan.count, start = *offset;
    const char **values =
        (void *)buf_reserve(&s->arguments, count * (sizeof(char *) + 2 * sizeof(int)));
    if (!values)
        return false;
    int *lengths = (int *)(void *)(values + count), *formats = lengths + count;
    for (size_t i = 0; i < count; i++) {
        field head;
        memcpy(&head, s->encoded.data + *offset, sizeof head);
        *offset += sizeof head;
        values[i] = head.length < 0 ? NULL : s->encoded.data + *offset;
        lengths[i] = head.length;
        formats[i] = head.format;
        *offset += (size_t)(head.length + 1);
    }
    *params = (conn_params){(int)count, st->types, values, lengths, formats, *offset - start};
    return true;
}

/* ---- Results ---- */

pgev_error *execute_too_large(const pgev_call *call) {
    return error_new(PGEV_E_RESULT_TOO_LARGE,
                     "the result is larger than max_result_bytes (%" PRId64 "): use a cursor",
                     call->lane->pool->config->max_result_bytes);
}

static bool failed_to_commit(const stmt *st, PGresult *result) {
    return strcmp(PQcmdStatus(result), "ROLLBACK") == 0 && !strcasestr(st->sql, "rollback") &&
           !strcasestr(st->sql, "abort");
}

static void read_rows(slot *s, const step *asked, PGresult **result) {
    pgev_call *call = asked->call;
    if (!*result || call->finished)
        return;
    if (call->sql_flags & SQL_TRANSACTION &&
        failed_to_commit(call->parts[asked->index].stmt, *result))
        outcome_rolled_back(call);
    pgev_result *kept = &call->parts[asked->index].result;
    kept->affected = result_affected(*result);
    call->affected += kept->affected;
    if (PQresultStatus(*result) != PGRES_TUPLES_OK)
        return;
    size_t bytes = result_bytes(*result);
    s->retiring |= bytes > BLOATING_BYTES && bytes / (size_t)PQntuples(*result) > BLOATING_BYTES;
    if (call->flags & PGEV_NO_ROWS)
        return;
    call->result_bytes += bytes;
    if (call->result_bytes > (size_t)s->lane->pool->config->max_result_bytes) {
        slot_fail_early(call, execute_too_large(call));
        return;
    }
    kept->bytes = bytes;
    kept->as_text = call->flags & PGEV_AS_TEXT;
    result_keep(kept, result, call->packing_room);
}

static prepared *prepared_for(const slot *s, const step *asked) {
    const stmt *st = asked->call->parts[asked->index].stmt;
    prepared *p = &s->session.prepared[st->place];
    return p->id == st->id ? p : NULL;
}

/* A prepared statement's result types cannot change, so its first result decides the format. */
static void read_first_rows(slot *s, const step *asked, PGresult **result) {
    prepared *p = prepared_for(s, asked);
    if (p && *result)
        p->form = result_allows_binary(*result, asked->call->known) ? FORM_BINARY : FORM_TEXT;
    read_rows(s, asked, result);
}

static void read_parse(slot *s, const step *asked, PGresult **result) {
    prepared *p = prepared_for(s, asked);
    if (p && *result)
        p->confirmed = true;
    else if (p)
        *p = (prepared){0};
}

/* ---- Sending ---- */

/* NULL if the part must use the unnamed statement. */
static const prepared *prepare(slot *s, pgev_call *call, size_t index) {
    const stmt *st = call->parts[index].stmt;
    const pgev_pool *pool = s->lane->pool;
    session *state = &s->session;
    if (!st->cached || !(st->scan.flags & SQL_PLANNED) || call->flags & PGEV_UNPREPARED ||
        state->pooled || state->renamed || !pool->config->statement_cache_size)
        return NULL;
    if (!state->prepared && !(state->prepared = calloc(pool->cache.capacity, sizeof(prepared))))
        return NULL;
    prepared *p = &state->prepared[st->place];
    if (!p->id) {
        *p = (prepared){.id = st->id, .segment = s->wire.synced};
        conn_prepare(&s->conn, st->name, stmt_text(st), (int)st->scan.count, st->types);
        wire_expect(s, read_parse, call, index);
    }
    /* If its Parse fails, a later segment would still run, and not find it. */
    return p->id == st->id && (p->confirmed || p->segment == s->wire.synced) ? p : NULL;
}

void execute_send(slot *s, pgev_call *call, size_t index, size_t *offset) {
    const stmt *st = call->parts[index].stmt;
    conn_params params;
    if (!gather(s, st, offset, &params)) {
        conn_break(&s->conn, error_no_memory());
        return;
    }
    s->retiring |= params.bytes > BLOATING_BYTES;
    const prepared *p = prepare(s, call, index);
    if (p) {
        bool binary = p->form == FORM_BINARY && !(call->flags & PGEV_AS_TEXT);
        conn_execute(&s->conn, st->name, &params, binary);
        wire_expect(s, p->form == FORM_UNKNOWN ? read_first_rows : read_rows, call, index);
    } else {
        if (s->wire.unnamed == st)
            conn_execute(&s->conn, "", &params, false);
        else
            conn_query(&s->conn, stmt_text(st), &params);
        wire_expect(s, read_rows, call, index);
        s->wire.unnamed = st;
    }
    session_note(s, st->scan.flags);
    settings_restore_fixed(s, st->sql, st->scan.flags);
}
