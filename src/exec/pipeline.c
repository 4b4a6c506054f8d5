#include "exec/pipeline.h"

#include "base/error.h"
#include "call/maybe_applied.h"
#include "exec/execute.h"
#include "exec/outcome.h"
#include "transaction/savepoint.h"

enum {
    /* How long a statement stays out of groups after it has broken one. */
    UNGROUPED_MS = 1000
};

void pipeline_init(pipeline *p) {
    list_init(&p->group);
    list_init(&p->others);
    p->grouped = 0;
}

void pipeline_add(pipeline *p, pgev_call *call, bool groups) {
    list_append(groups ? &p->group : &p->others, &call->link);
    p->grouped += groups;
}

/* ---- Clearing a statement for groups ---- */

static void read_locks(server *s, const step *asked, PGresult **result) {
    (void)s;
    stmt *st = asked->call->parts[0].stmt;
    if (!*result || PQntuples(*result) != 1)
        return;
    stmt_clear_for_groups(st, *PQgetvalue(*result, 0, 0) == 't');
}

/* A view or a policy can hide anything from the scanner, but not from the locks that Parse takes.
 */
static void examine(server *s, pgev_call *call, double now) {
    stmt *st = call->parts[0].stmt;
    if (call->count != 1 || !(st->scan.flags & SQL_PURE) || st->cleared || now < st->group_after)
        return;
    stmt_keep_from_groups(st, now + UNGROUPED_MS);
    conn_prepare(&s->conn, "", stmt_text(st), (int)st->scan.count, st->types);
    pending_expect(s, NULL, NULL, 0);
    conn_query(&s->conn,
               "SELECT pg_catalog.bool_and((SELECT c.relkind IN ('r', 'i', 'm', 'p', 'I')"
               " AND NOT c.relrowsecurity FROM pg_catalog.pg_class c WHERE c.oid = l.relation))"
               " FROM pg_catalog.pg_lock_status() l WHERE l.pid = pg_catalog.pg_backend_pid()",
               NULL);
    pending_expect(s, read_locks, call, NO_PART);
    pending_sync(s, NULL, 0);
}

/* ---- Answers ---- */

/* A connection that is never idle would not otherwise notice that its server has changed role. */
static void close_if_off_target(server *s) {
    if (!dialed_on_target(&s->conn.link))
        server_close_when_done(s);
}

static void end_pipelined(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = call_first(&s->calls);
    outcome_time_run(s, call, f);
    if (f->error)
        outcome_failure(call, f, true);
    else
        outcome_success(call);
    close_if_off_target(s);
}

static void blame_in_group(server *s, pgev_call *call, const segment_error *f) {
    bool stalled = outcome_hit_guard(s, f);
    if (!stalled) /* a stall is the call's, not its statement's */
        stmt_keep_from_groups(call->parts[0].stmt, s->heard + UNGROUPED_MS);
    if (error_is(f->error, "25006") || error_is(f->error, "40"))
        outcome_rerun(call);
    else
        outcome_failure(call, f, true);
}

/* Puts back the first count calls, in their order. None of them has run. */
static void requeue_skipped(server *s, size_t count) {
    list *node = &s->calls;
    for (size_t i = 0; i < count; i++)
        node = node->next;
    while (count-- > 0) {
        list *before = node->prev;
        server_requeue(OWNER(node, pgev_call, link));
        node = before;
    }
}

static void end_group(server *s, size_t count, const segment_error *f) {
    if (f->error && !f->call) { /* nobody's fault, so nobody's result stands */
        if (!f->at_sync)
            server_close_when_done(s);
        while (count-- > 0)
            outcome_rerun(call_first(&s->calls));
        return;
    }
    double ms = count ? server_time_segment(s, call_first(&s->calls)->sent, count) : 0;
    while (count-- > 0) {
        pgev_call *call = call_first(&s->calls);
        if (call == f->call) {
            blame_in_group(s, call, f);
            requeue_skipped(s, count);
            return;
        }
        if (!f->error)
            outcome_note_run(call, ms);
        outcome_success(call);
    }
    close_if_off_target(s);
}

/* ---- Sending ---- */

/* False if a parameter did not fit, and the call has left again. */
static bool attach_and_encode(server *s, pgev_call *call) {
    server_attach(s, call);
    execute_discard_parameters(s);
    for (size_t i = 0; i < call->count; i++) {
        pgev_error *error = execute_encode(s, call, i);
        if (error) { /* by itself it can learn a missing type, or give the error */
            pgev_error_free(error);
            call_learn(call, CALL_ALONE);
            server_requeue(call);
            return false;
        }
    }
    return true;
}

static void send_parts(server *s, pgev_call *call, double now) {
    call_note_sent(call, now);
    for (size_t i = 0; i < call->count; i++)
        execute_send(s, call, i);
}

static void send_group(server *s, list *calls, double now) {
    size_t count = 0;
    prepared_send_read_only(s);
    for (pgev_call *call; (call = call_first(calls));) {
        if (attach_and_encode(s, call)) {
            send_parts(s, call, now);
            count++;
        }
    }
    pending_sync(s, end_group, count);
}

static void send_pipelined(server *s, list *calls, bool in_company, double now) {
    for (pgev_call *call; (call = call_first(calls));) {
        if (!attach_and_encode(s, call))
            continue;
        if (in_company && s->session.read_committed)
            examine(s, call, now);
        send_parts(s, call, now);
        maybe_applied_sent(call);
        pending_sync(s, end_pipelined, 0);
    }
}

void pipeline_send(pipeline *p, server *s, double now) {
    bool in_company = p->grouped || p->others.next != p->others.prev;
    server_use_for_pipeline(s);
    if (p->others.next != p->others.prev)
        conn_gather(&s->conn);
    transaction_enter(s, TIMEOUT_GUARD, false);
    if (p->grouped > 1 && s->session.read_committed)
        send_group(s, &p->group, now);
    send_pipelined(s, &p->group, false, now);
    send_pipelined(s, &p->others, in_company, now);
    conn_flush(&s->conn);
}
