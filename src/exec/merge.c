#include "exec/merge.h"

#include <endian.h>

#include "base/error.h"
#include "codec/type.h"
#include "exec/execute.h"
#include "exec/outcome.h"
#include "exec/pipeline.h"
#include "sql/merge.h"

enum {
    /* Among other statements, fewer calls do not repay a second plan in the backend's caches. */
    LEAST_MERGED_IN_COMPANY = 4
};

typedef struct members {
    stmt *stmt;
    size_t count;
    pgev_call *calls[PIPELINE_STATEMENTS];
    uint32_t binary, text; /* a bit for each parameter that some call needs in that format */
} members;

static pgev_call *next_call(const pgev_call *call) {
    return OWNER(call->link.next, pgev_call, link);
}

/* ---- Answers ---- */

static void leave_unmerged(pgev_call *first, size_t count) {
    for (pgev_call *call = first; count > 0; count--, call = next_call(call)) {
        call_learn(call, CALL_UNMERGED);
        for (pgev_call *twin = call; (twin = call_next_twin(call, twin));)
            call_learn(twin, CALL_UNMERGED);
    }
}

/* NULL leaves each call to learn a type, or to meet max_result_bytes, in a run of its own. */
static shared_rows *share_rows(server *s, const step *asked, PGresult **result, int columns) {
    size_t bytes = result_bytes(*result);
    execute_note_format(asked, *result);
    execute_note_size(s, bytes, *result);
    return bytes <= (size_t)s->context->config->max_result_bytes
               ? shared_rows_new(result, columns, bytes, asked->call->known)
               : NULL;
}

static void give_rows(pgev_call *leader, shared_rows *shared, int first, int end) {
    pgev_call *each = leader;
    do
        if (!call_is_done(each))
            call_keep_shared_rows(each, shared, first, end - first);
    while ((each = call_next_twin(leader, each)));
}

static void read_for_twins(server *s, const step *asked, PGresult **result) {
    if (!*result)
        return;
    shared_rows *shared = share_rows(s, asked, result, PQnfields(*result));
    if (shared)
        give_rows(asked->call, shared, 0, PQntuples(shared->rows));
    else
        leave_unmerged(asked->call, 1);
    shared_rows_release(shared);
}

static size_t call_number(const shared_rows *shared, int row) {
    const char *bytes = PQgetvalue(shared->rows, row, shared->columns);
    uint64_t number;
    if (!shared->binary)
        return strtoul(bytes, NULL, 10);
    memcpy(&number, bytes, sizeof number);
    return be64toh(number);
}

/* Sets where each call's rows end. False if the server has not kept them together and in order. */
static bool find_ends(const shared_rows *shared, size_t count, int ends[PIPELINE_STATEMENTS]) {
    int row = 0, rows = PQntuples(shared->rows);
    for (size_t i = 0; i < count; ends[i++] = row)
        while (row < rows && call_number(shared, row) == i + 1)
            row++;
    return row == rows;
}

static void read_merged(server *s, const step *asked, PGresult **result) {
    pgev_call *call = asked->call;
    stmt *st = call->parts[0].stmt;
    if (!*result)
        return;
    shared_rows *shared = share_rows(s, asked, result, PQnfields(*result) - 1);
    int ends[PIPELINE_STATEMENTS];
    if (shared && find_ends(shared, asked->index, ends)) {
        for (size_t i = 0; i < asked->index; i++, call = next_call(call))
            give_rows(call, shared, i ? ends[i - 1] : 0, ends[i]);
    } else {
        leave_unmerged(call, asked->index);
        merged_pause(&st->merged, "a merged result could not be dealt out", s->heard);
    }
    shared_rows_release(shared);
}

void merge_note_run(const pgev_call *call, double ms, bool slower, double now) {
    stmt *st = call->parts[0].stmt;
    history_add_merged(&st->history, ms, call->result_bytes);
    merged_note_run(&st->merged, slower, now);
}

void merge_failed(server *s, const segment_error *f) {
    stmt *st = f->call->parts[0].stmt;
    leave_unmerged(f->call, f->index);
    merged_pause(&st->merged, "a merged run has failed", s->heard);
    if (f->replanned || error_is(f->error, "26000"))
        cache_drop(&s->context->cache, st);
    /* As for sum(?), which is ambiguous once rewritten. A missing privilege may be one role's. */
    else if ((error_is(f->error, "42") || error_is(f->error, "0A")) && f->error->position)
        merged_give_up(&st->merged, "the server refuses its merged form");
}

/* ---- Whether the server plans it for each call's values ---- */

static void read_plan(server *s, const step *asked, PGresult **result) {
    (void)s;
    if (PQntuples(*result) == 1)
        merged_note_generic_plan(&asked->call->parts[0].stmt->merged);
}

static void ask_about_plan(server *s, pgev_call *call, double now) {
    stmt *st = call->parts[0].stmt;
    const prepared *p = prepared_find(s, st->id);
    merged_pause(&st->merged, NULL, now);
    if (!p)
        return;
    conn_query(
        &s->conn,
        "SELECT FROM pg_catalog.pg_prepared_statements WHERE name = $1 AND generic_plans > 0",
        &(conn_params){.count = 1, .values = &(const char *){p->name}});
    pending_push(s, (step){.read = read_plan, .call = call, .role = STEP_CHECK});
}

/* ---- Sending ---- */

static void put_int(buf *out, uint32_t number) {
    number = htobe32(number);
    buf_append(out, &number, sizeof number);
}

static void put_quoted(buf *out, const encoded_value *value) {
    buf_byte(out, '"');
    for (int i = 0; i < value->length; i++) {
        if (value->bytes[i] == '"' || value->bytes[i] == '\\')
            buf_byte(out, '\\');
        buf_byte(out, value->bytes[i]);
    }
    buf_byte(out, '"');
}

/* Takes the next value of each call. Each element then meets the same input function as it would
 * have alone. */
static void put_array(const server *s, buf *out, const members *m, size_t param, size_t *offsets) {
    Oid element = m->stmt->types[param];
    bool binary = !(m->text >> param & 1);
    const uint32_t head[] = {1, 1, element, (uint32_t)m->count, 1}; /* one dimension, from 1 */
    for (size_t i = 0; binary && i < sizeof head / sizeof *head; i++)
        put_int(out, head[i]);
    for (size_t i = 0; i < m->count; i++) {
        encoded_value value = execute_take_value(s, &offsets[i]);
        if (binary) {
            put_int(out, (uint32_t)value.length);
            buf_append(out, value.bytes, value.length > 0 ? (size_t)value.length : 0);
            continue;
        }
        buf_byte(out, (char)(i ? types_find(m->calls[0]->known, element)->delimiter : '{'));
        put_quoted(out, &value);
    }
    if (!binary)
        buf_append(out, "}", 2);
}

static void send_arrays(server *s, const members *m) {
    stmt *st = m->stmt;
    const char *values[MOST_MERGED_PARAMS];
    int lengths[MOST_MERGED_PARAMS], formats[MOST_MERGED_PARAMS];
    size_t offsets[PIPELINE_STATEMENTS], count = st->scan.count;
    buf arrays = {0};
    for (size_t i = 0; i < m->count; i++)
        offsets[i] = m->calls[i]->encoded_at;
    for (size_t i = 0, start = 0; i < count; start = arrays.size, i++) {
        put_array(s, &arrays, m, i, offsets);
        lengths[i] = (int)(arrays.size - start);
        formats[i] = !(m->text >> i & 1);
    }
    if (arrays.failed)
        conn_break(&s->conn, error_no_memory());
    for (size_t i = 0, start = 0; i < count && !arrays.failed; start += (size_t)lengths[i++])
        values[i] = arrays.data + start;
    conn_params params = {(int)count, st->merged.types, values, lengths, formats, arrays.size};
    step work = {.call = m->calls[0], .index = m->count, .role = STEP_MERGED};
    prepared *p = prepared_get(s, st, true, work);
    if (p)
        conn_execute(&s->conn, p->name, &params, p->format == FORMAT_BINARY);
    else
        conn_query(&s->conn, st->merged.text, &params);
    work.read = read_merged;
    work.subject = p && p->format == FORMAT_UNKNOWN ? p : NULL;
    pending_push(s, work);
    buf_free(&arrays);
}

/* An array has one format, so a call whose value needs the other is left out. A NULL needs
 * binary, since what it means in text depends on array_nulls. */
static void consider(const server *s, members *m, pgev_call *call) {
    if (call->parts[0].stmt != m->stmt || call->lessons & CALL_UNMERGED ||
        call->role == ROLE_DESCRIBES || call->flags & (PGEV_AS_TEXT | PGEV_UNPREPARED) ||
        (m->count && !call_settings_equal(call->settings, m->calls[0]->settings)))
        return;
    uint32_t binary = m->binary, text = m->text;
    for (size_t i = 0, offset = call->encoded_at; i < m->stmt->scan.count; i++) {
        encoded_value value = execute_take_value(s, &offset);
        *(value.binary || !value.bytes ? &binary : &text) |= (uint32_t)1 << i;
    }
    if (binary & text)
        return;
    m->binary = binary;
    m->text = text;
    m->calls[m->count++] = call;
}

static void count_as_merged(server *s, const pgev_call *leader) {
    tally *counts = cache_tally(leader->parts[0].stmt);
    for (const pgev_call *each = leader; each; each = call_next_twin(leader, each)) {
        CONTEXT_COUNT(s->context, merged_total);
        if (counts)
            counts->merged++;
    }
}

bool merge_send(server *s, list *calls, bool has_other_statements, double now) {
    members m;
    m.stmt = call_first(calls)->parts[0].stmt;
    m.count = m.binary = m.text = 0;
    if (stmt_merged_form(m.stmt)->state == MERGE_NEVER || now < m.stmt->merged.after)
        return false;
    consider(s, &m, call_first(calls));
    /* They come from one lane, so they stand together. */
    for (list *node = calls->next->next;
         m.count && node != calls && OWNER(node, pgev_call, link)->parts[0].stmt == m.stmt;
         node = node->next)
        consider(s, &m, OWNER(node, pgev_call, link));
    if (!m.count || (m.count == 1 ? !call_next_twin(m.calls[0], m.calls[0])
                                  : has_other_statements && m.count < LEAST_MERGED_IN_COMPANY))
        return false;
    if (m.stmt->merged.state == MERGE_AWAITING_GENERIC_PLAN) {
        ask_about_plan(s, m.calls[0], now);
        return false;
    }
    for (size_t i = 0; i < m.count; i++)
        count_as_merged(s, m.calls[i]);
    if (m.count == 1) /* twins alone need no merged form */
        return false;
    for (size_t i = 0; i < m.count; i++)
        pipeline_attach(s, m.calls[i], ROLE_MERGED, now);
    send_arrays(s, &m);
    return true;
}

void merge_send_for_twins(server *s, pgev_call *leader, double now) {
    pipeline_attach(s, leader, ROLE_LEADS, now);
    execute_seek(s, leader->encoded_at);
    execute_send_for(s, leader, 0, true, read_for_twins);
}
