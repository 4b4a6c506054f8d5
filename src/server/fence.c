#include "server/fence.h"

#include <endian.h>
#include <math.h>

#include "base/random.h"
#include "server/server.h"

/* Takes up to three numbers in binary, as an int8 or a timestamptz is sent. */
typedef struct numbers {
    uint64_t bytes[3];
    const char *values[3];
    conn_params params;
} numbers;

static const conn_params *write_numbers(numbers *n, int count, const uint64_t *from, int given) {
    static const int lengths[] = {8, 8, 8}, formats[] = {1, 1, 1};
    for (int i = 0; i < count; i++) {
        n->bytes[i] = htobe64(from[i]);
        n->values[i] = i < given ? (const char *)&n->bytes[i] : NULL;
    }
    n->params =
        (conn_params){.count = count, .values = n->values, .lengths = lengths, .formats = formats};
    return &n->params;
}

/* ---- Fences ---- */

void fence_send(server *s, pgev_call *call, double now) {
    fence *f = &s->fence;
    if (!f->last_mark)
        f->last_mark = (uint64_t)random_bits() << 32 | random_bits();
    bool is_first = s->calls.next == &call->link;
    int64_t deadline = backend_time(s, now + DEADLINE_MS);
    f->deadline = is_first || deadline > f->deadline ? deadline : f->deadline;
    call_note_mark(call, ++f->last_mark);
    const uint64_t all[] = {call->mark, (uint64_t)backend_time(s, now - DEADLINE_MS),
                            (uint64_t)deadline};
    prepared_send_own(s, OWN_FENCE, write_numbers(&(numbers){0}, 3, all, is_first ? 1 : 3));
    pending_push(s, (step){.call = call, .role = STEP_DEADLINE});
}

void fence_send_deadline(server *s, pgev_call *call, size_t index, double now) {
    const uint64_t deadline = (uint64_t)backend_time(s, now + DEADLINE_MS);
    prepared_send_own(s, OWN_DEADLINE, write_numbers(&(numbers){0}, 1, &deadline, 1));
    pending_push(s, (step){.call = call, .index = index, .role = STEP_DEADLINE});
}

/* ---- Stops ---- */

/* Behind a pooler a session's lock could never be released, so there the clock must do. */
void fence_retake_stops(server *s) {
    if (!server_may(s, MAY_KEEP_SESSION))
        return;
    LIST_EACH (node, &s->set->stopped) {
        conn_query(&s->conn,
                   "SELECT pg_catalog.pg_try_advisory_lock_shared($1::pg_catalog.int8),"
                   " pg_catalog.pg_try_advisory_lock_shared($2::pg_catalog.int8)",
                   write_numbers(&(numbers){0}, 2, OWNER(node, fence, link)->stops, 2));
        pending_expect(s, NULL, NULL, 0);
        session_note_stop(s);
    }
}

static void choose_stops(server *s) {
    const pgev_call *stalled = call_first(&s->calls);
    s->fence.stops[0] = s->fence.stops[1] = stalled->mark + 1;
    LIST_EACH (node, &s->calls) {
        const pgev_call *call = OWNER(node, pgev_call, link);
        if (call->segment != stalled->segment) {
            s->fence.stops[1] = call->mark;
            return;
        }
    }
}

/* ---- The probe ---- */

bool fence_holds_calls_up(const server *s) {
    if (s->state != SERVER_PIPELINED || s->carries != PIPELINE_FENCED || !s->stalled ||
        list_empty(&s->calls))
        return false;
    return s->awaited > !call_is_done(call_first(&s->calls));
}

static void read_probe(server *s, const step *asked, PGresult **result) {
    server *target = s->fence.target;
    if (!fence_holds_calls_up(target) || call_first(&target->calls)->mark != s->fence.asked)
        return;
    double now = pgev_now();
    target->fence.probe_after = now + (now - call_first(&target->calls)->sent) / AVERAGED_RUNS;
    if (PQntuples(*result) == 1 && *PQgetvalue(*result, 0, 0) == 't')
        asked->then(target);
}

/* The clock is read first, and two probes cannot mislead each other, since their locks are shared.
 */
void fence_probe(server *idle, server *target, void (*withdraw)(server *target), double now) {
    fence *f = &target->fence;
    idle->fence.target = target;
    idle->fence.asked = call_first(&target->calls)->mark;
    f->probe_after = now + idle->set->round_trip + GUARD_MS;
    choose_stops(target);
    server_raise_barrier(target); /* the answer would not hold for a call that is sent later */
    list_append(&idle->set->stopped, &f->link);
    server_move(idle, SERVER_RESETTING);
    fence_retake_stops(idle);
    const uint64_t all[] = {(uint64_t)f->deadline, idle->fence.asked};
    conn_query(&idle->conn,
               "SELECT CASE WHEN pg_catalog.clock_timestamp() > $1"
               " THEN NOT pg_catalog.pg_try_advisory_xact_lock_shared($2::pg_catalog.int8) END",
               write_numbers(&(numbers){0}, 2, all, 2));
    pending_push(idle, (step){.read = read_probe, .then = withdraw});
    pending_sync(idle, NULL, 0);
    conn_flush(&idle->conn);
}
