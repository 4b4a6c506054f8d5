#include "server/pending.h"

#include "base/error.h"
#include "server/server.h"

enum {
    FIRST_STEPS = 64,
    KEPT_STEPS = 4096
};

static step *step_at(const pending *p, size_t offset) {
    return &p->ring[(p->first + offset) & (p->capacity - 1)];
}

static bool grow(pending *p) {
    size_t capacity = p->capacity ? p->capacity * 2 : FIRST_STEPS;
    step *ring = malloc(capacity * sizeof *ring);
    if (!ring)
        return false;
    for (size_t i = 0; i < p->count; i++)
        ring[i] = *step_at(p, i);
    free(p->ring);
    p->ring = ring;
    p->capacity = capacity;
    p->first = 0;
    return true;
}

void pending_push(server *s, step next) {
    pending *p = &s->pending;
    p->unnamed = NULL;
    if (p->count < p->capacity || grow(p))
        *step_at(p, p->count++) = next;
    else
        conn_break(&s->conn, error_no_memory());
}

static step pop(pending *p) {
    step head = *step_at(p, 0);
    p->first++;
    if (--p->count == 0 && p->capacity > KEPT_STEPS) {
        free(p->ring);
        p->ring = NULL;
        p->capacity = 0;
    }
    return head;
}

void pending_expect(server *s, step_reader *read, pgev_call *call, size_t index) {
    pending_push(s, (step){.read = read, .call = call, .index = index});
}

void pending_on_success(server *s, void (*then)(server *s)) {
    if (s->pending.count && !s->conn.failure)
        step_at(&s->pending, s->pending.count - 1)->on_success = then;
}

void pending_note_unnamed(server *s, const stmt *st) {
    s->pending.unnamed = st;
}

void pending_command(server *s, const char *sql) {
    conn_query(&s->conn, sql, NULL);
    pending_expect(s, NULL, NULL, 0);
}

void pending_command_from(server *s, buf *sql, step_reader *read) {
    if (buf_string(sql))
        conn_query(&s->conn, sql->data, NULL);
    else
        conn_break(&s->conn, error_no_memory());
    pending_expect(s, read, NULL, 0);
    buf_free(sql);
}

static void end_segment(server *s, step last) {
    pending_push(s, last);
    s->pending.segments++;
    s->pending.synced++;
}

static void ignore(server *s, size_t index, const segment_error *f) {
    (void)s, (void)index, (void)f;
}

void close_on_error(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (f->error)
        server_close_when_done(s);
}

void pending_sync(server *s, segment_end *end, size_t index) {
    end_segment(s, (step){.end = end ? end : ignore, .index = index});
    conn_sync(&s->conn);
}

void pending_plain(server *s, const char *sql, step_reader *read, segment_end *end) {
    end_segment(s, (step){.read = read, .end = end});
    conn_plain(&s->conn, sql);
}

static void note_error(pending *p, const PGresult *result) {
    const step *head = step_at(p, step_at(p, 0)->role == STEP_OWN_PARSE);
    const char *function = PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION);
    if (!p->failure.error)
        p->failure = (segment_error){
            .error = conn_error(result),
            .call = head->call,
            .index = head->index,
            .role = head->role,
            .subject = head->subject,
            .at_sync = head->end != NULL,
            .type_is_gone = function && strncmp(function, "getType", strlen("getType")) == 0,
            .replanned = function && strcmp(function, "RevalidateCachedQuery") == 0,
            .by_parse_message = function && strcmp(function, "exec_parse_message") == 0,
        };
}

static answered_segment finish_segment(pending *p) {
    step last = pop(p);
    answered_segment done = {last.end, last.index, p->failure};
    p->failure = (segment_error){0};
    p->segments--;
    return done;
}

bool pending_take(server *s, PGresult *result, answered_segment *done) {
    pending *p = &s->pending;
    ExecStatusType status = result ? PQresultStatus(result) : PGRES_PIPELINE_SYNC;
    bool ends = status == PGRES_PIPELINE_SYNC;
    if (p->count == 0 || (ends && !step_at(p, 0)->end)) {
        conn_break(&s->conn, error_new(PGEV_E_CONNECTION_LOST, "the server answered out of turn"));
        PQclear(result);
        return false;
    }
    if (status == PGRES_FATAL_ERROR)
        note_error(p, result);
    if (ends || status == PGRES_FATAL_ERROR || status == PGRES_PIPELINE_ABORTED) {
        PQclear(result);
        result = NULL;
    }
    if (ends) {
        *done = finish_segment(p);
        return true;
    }
    step asked = step_at(p, 0)->end ? *step_at(p, 0) : pop(p);
    bool succeeded = result;
    if (asked.read)
        asked.read(s, &asked, &result);
    if (succeeded && asked.on_success)
        asked.on_success(s);
    if (result)
        PQclear(result);
    return false;
}

/* A reader with a subject keeps the books of a prepared statement, and needs no call. */
void pending_forget_calls(server *s, const pgev_call *except) {
    for (size_t i = 0; i < s->pending.count; i++) {
        step *each = step_at(&s->pending, i);
        if (!each->call || each->call == except)
            continue;
        each->call = NULL;
        each->read = each->subject ? each->read : NULL;
    }
}

pgev_call *pending_next_call(const server *s) {
    pgev_call *call = s->pending.count ? step_at(&s->pending, 0)->call : NULL;
    return call ? call : s->call;
}

void pending_free(pending *p) {
    free(p->ring);
    pgev_error_free(p->failure.error);
    *p = (pending){0};
}
