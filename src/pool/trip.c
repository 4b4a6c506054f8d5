#include "pool/trip.h"

#include <math.h>

#include "base/error.h"
#include "pool/execute.h"
#include "pool/outcome.h"
#include "pool/pool.h"

enum {
    /* How long a statement stays out of groups after it has broken one. */
    UNGROUPED_MS = 1000
};

void trip_init(trip *t) {
    list_init(&t->group);
    list_init(&t->others);
    t->grouped = 0;
}

void trip_add(trip *t, pgev_call *call, bool groups) {
    list_append(groups ? &t->group : &t->others, &call->link);
    t->grouped += groups;
}

/* ---- Clearing a statement for groups ---- */

static void read_locks(slot *s, const step *asked, PGresult **result) {
    (void)s;
    stmt *st = asked->call->parts[0].stmt;
    if (!*result || PQntuples(*result) != 1)
        return;
    st->cleared = *PQgetvalue(*result, 0, 0) == 't';
    st->group_after = st->cleared ? 0 : INFINITY;
}

/* A view or a policy can hide anything from the scanner, but not from the locks that Parse takes.
 */
static void examine(slot *s, pgev_call *call, double now) {
    stmt *st = call->parts[0].stmt;
    if (call->count != 1 || !(st->scan.flags & SQL_PURE) || st->cleared || now < st->group_after)
        return;
    st->group_after = now + UNGROUPED_MS;
    conn_prepare(&s->conn, "", stmt_text(st), (int)st->scan.count, st->types);
    wire_expect(s, NULL, NULL, 0);
    conn_query(&s->conn,
               "SELECT pg_catalog.bool_and((SELECT c.relkind IN ('r', 'i', 'm', 'p', 'I')"
               " AND NOT c.relrowsecurity FROM pg_catalog.pg_class c WHERE c.oid = l.relation))"
               " FROM pg_catalog.pg_lock_status() l WHERE l.pid = pg_catalog.pg_backend_pid()",
               NULL);
    wire_expect(s, read_locks, call, NO_PART);
    wire_sync(s, NULL, 0);
}

/* ---- Answers ---- */

static void end_pipelined(slot *s, size_t index, const fault *f) {
    (void)index;
    pgev_call *call = call_first(&s->calls);
    if (!outcome_hit_guard(s, f))
        outcome_note_run(call, outcome_ms(s, call, call->count));
    if (f->error)
        outcome_failure(call, f, true);
    else
        outcome_success(call);
    s->retiring |= !dialed_on_target(&s->conn.link);
}

static void blame_in_group(slot *s, pgev_call *call, const fault *f) {
    bool stalled = outcome_hit_guard(s, f);
    if (!stalled) /* a stall is the call's, not its statement's */
        call->parts[0].stmt->group_after = s->heard + UNGROUPED_MS;
    if (error_is(f->error, "25006") || error_is(f->error, "40"))
        outcome_rerun(call);
    else
        outcome_failure(call, f, true);
}

/* Puts back the first count calls, in their order. None of them has run. */
static void requeue_skipped(slot *s, size_t count) {
    list *node = &s->calls;
    for (size_t i = 0; i < count; i++)
        node = node->next;
    while (count-- > 0) {
        list *before = node->prev;
        slot_requeue(OWNER(node, pgev_call, link));
        node = before;
    }
}

static void end_group(slot *s, size_t count, const fault *f) {
    if (f->error && !f->call) { /* nobody's fault, so nobody's result stands */
        s->retiring |= !f->at_sync;
        while (count-- > 0)
            outcome_rerun(call_first(&s->calls));
        return;
    }
    double ms = count ? outcome_ms(s, call_first(&s->calls), count) : 0;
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
    s->retiring |= !dialed_on_target(&s->conn.link);
}

/* ---- Sending ---- */

/* False if a parameter did not fit, and the call has left again. */
static bool board(slot *s, pgev_call *call) {
    slot_attach(s, call);
    if (!call->known)
        call->known = pool_types(s->lane->pool);
    buf_reset(&s->encoded);
    for (size_t i = 0; i < call->count; i++) {
        pgev_error *error = execute_encode(s, call, i);
        if (error) { /* by itself it can learn a missing type, or give the error */
            pgev_error_free(error);
            call->alone = true;
            slot_requeue(call);
            return false;
        }
    }
    return true;
}

static void send_parts(slot *s, pgev_call *call, double now) {
    size_t offset = 0;
    call->sent = now;
    for (size_t i = 0; i < call->count; i++)
        execute_send(s, call, i, &offset);
}

static void send_group(slot *s, list *calls, double now) {
    size_t count = 0;
    session_make_read_only(s);
    for (pgev_call *call; (call = call_first(calls));) {
        if (board(s, call)) {
            send_parts(s, call, now);
            count++;
        }
    }
    wire_sync(s, end_group, count);
}

static void send_pipelined(slot *s, list *calls, bool in_company, double now) {
    for (pgev_call *call; (call = call_first(calls));) {
        if (!board(s, call))
            continue;
        if (in_company && s->session.read_committed)
            examine(s, call, now);
        send_parts(s, call, now);
        call->at_risk = true;
        wire_sync(s, end_pipelined, 0);
    }
}

void trip_send(trip *t, slot *s, double now) {
    bool in_company = t->grouped || t->others.next != t->others.prev;
    s->guarded = s->shared = true;
    if (t->others.next != t->others.prev)
        conn_gather(&s->conn);
    session_enter(s, GUARD_MS, false);
    if (t->grouped > 1 && s->session.read_committed)
        send_group(s, &t->group, now);
    send_pipelined(s, &t->group, false, now);
    send_pipelined(s, &t->others, in_company, now);
    conn_flush(&s->conn);
}
