#include "pool/wire.h"

#include "base/error.h"
#include "pool/slot.h"

enum {
    FIRST_STEPS = 64,
    KEPT_STEPS = 4096
};

static step *step_at(const wire *w, size_t offset) {
    return &w->ring[(w->first + offset) & (w->capacity - 1)];
}

static bool grow(wire *w) {
    size_t capacity = w->capacity ? w->capacity * 2 : FIRST_STEPS;
    step *ring = malloc(capacity * sizeof *ring);
    if (!ring)
        return false;
    for (size_t i = 0; i < w->count; i++)
        ring[i] = *step_at(w, i);
    free(w->ring);
    w->ring = ring;
    w->capacity = capacity;
    w->first = 0;
    return true;
}

static void push(slot *s, step next) {
    wire *w = &s->wire;
    if (w->count < w->capacity || grow(w))
        *step_at(w, w->count++) = next;
    else
        conn_break(&s->conn, error_no_memory());
}

static step pop(wire *w) {
    step head = *step_at(w, 0);
    w->first++;
    if (--w->count == 0 && w->capacity > KEPT_STEPS) {
        free(w->ring);
        w->ring = NULL;
        w->capacity = 0;
    }
    return head;
}

void wire_expect(slot *s, step_reader *read, pgev_call *call, size_t index) {
    s->wire.unnamed = NULL;
    push(s, (step){.read = read, .call = call, .index = index});
}

void wire_command(slot *s, const char *sql) {
    conn_query(&s->conn, sql, NULL);
    wire_expect(s, NULL, NULL, 0);
}

void wire_command_from(slot *s, buf *sql, step_reader *read) {
    if (buf_string(sql))
        conn_query(&s->conn, sql->data, NULL);
    else
        conn_break(&s->conn, error_no_memory());
    wire_expect(s, read, NULL, 0);
    buf_free(sql);
}

static void end_segment(slot *s, step last) {
    push(s, last);
    s->wire.segments++;
    s->wire.synced++;
    s->wire.unnamed = NULL;
}

static void ignore(slot *s, size_t index, const fault *f) {
    (void)s, (void)index, (void)f;
}

void wire_retire_on_fault(slot *s, size_t index, const fault *f) {
    (void)index;
    s->retiring |= f->error != NULL;
}

void wire_sync(slot *s, segment_end *end, size_t index) {
    end_segment(s, (step){.end = end ? end : ignore, .index = index});
    conn_sync(&s->conn);
}

void wire_plain(slot *s, const char *sql, step_reader *read, segment_end *end) {
    end_segment(s, (step){.read = read, .end = end});
    conn_plain(&s->conn, sql);
}

static void note_fault(wire *w, const step *head, const PGresult *result) {
    const char *function = PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION);
    if (!w->fault.error)
        w->fault = (fault){
            .error = conn_error(result),
            .call = head->call,
            .index = head->index,
            .at_sync = head->end != NULL,
            .replanned = function && strcmp(function, "RevalidateCachedQuery") == 0,
        };
}

static void finish_segment(slot *s) {
    wire *w = &s->wire;
    step last = pop(w);
    fault f = w->fault;
    w->fault = (fault){0};
    w->segments--;
    s->heard_before = s->heard;
    s->heard = pgev_now();
    if (w->count == 0)
        session_observe(s);
    last.end(s, last.index, &f);
    if (f.error)
        pgev_error_free(f.error);
}

bool wire_take(slot *s, PGresult *result) {
    wire *w = &s->wire;
    ExecStatusType status = result ? PQresultStatus(result) : PGRES_PIPELINE_SYNC;
    bool ends = status == PGRES_PIPELINE_SYNC;
    if (w->count == 0 || (ends && !step_at(w, 0)->end)) {
        conn_break(&s->conn, error_new(PGEV_E_CONNECTION_LOST, "the server answered out of turn"));
        PQclear(result);
        return false;
    }
    if (status == PGRES_FATAL_ERROR)
        note_fault(w, step_at(w, 0), result);
    if (ends || status == PGRES_FATAL_ERROR || status == PGRES_PIPELINE_ABORTED) {
        PQclear(result);
        result = NULL;
    }
    if (ends) {
        finish_segment(s);
        return true;
    }
    step asked = step_at(w, 0)->end ? *step_at(w, 0) : pop(w);
    if (asked.read)
        asked.read(s, &asked, &result);
    if (result)
        PQclear(result);
    return false;
}

pgev_call *wire_next_call(const slot *s) {
    pgev_call *call = s->wire.count ? step_at(&s->wire, 0)->call : NULL;
    return call ? call : s->call;
}

void wire_free(wire *w) {
    free(w->ring);
    pgev_error_free(w->fault.error);
    *w = (wire){0};
}
