#include "pool/solo.h"

#include "base/error.h"
#include "pool/describe.h"
#include "pool/execute.h"
#include "pool/lease.h"
#include "pool/levels.h"
#include "pool/outcome.h"
#include "pool/pool.h"

enum {
    PARTS_PER_CLOCK_READ = 32,
    SMALL_PART_BYTES = 2048,
    FLUSH_BYTES = 64 << 10
};

static int timeout_of(const slot *s) {
    return s->guarded ? GUARD_MS : s->call->server_ms;
}

static void wait_for(slot *s, segment_end *end) {
    s->solo.waiting = true;
    wire_sync(s, end, 0);
    conn_flush(&s->conn);
}

/* Whether to leave the rest for another turn. *until starts as 0. */
static bool slice_is_over(slot *s, double *until) {
    if (s->solo.next % PARTS_PER_CLOCK_READ != 0 &&
        s->call->param_bytes / s->call->count < SMALL_PART_BYTES)
        return false;
    double now = pgev_now();
    if (*until == 0)
        *until = now + LOOP_SLICE_MS;
    if (now >= *until)
        loop_defer(s->lane->loop, &s->slice);
    return now >= *until;
}

/* ---- Ending ---- */

/* What was sent of a batch must not commit, so it is made to fail. */
static void spoil(slot *s) {
    wire_command(s, "SELECT 'pgev: a batch was left unfinished'::pg_catalog.int4");
}

static void leave(slot *s) {
    const solo *run = &s->solo;
    if (run->wrapped && s->session.in_transaction)
        s->undo_depth = 1;
    if (run->inside && !lease_transaction(s) && run->first > 0 && run->phase != SOLO_SENT) {
        spoil(s); /* the driver cannot roll back a transaction that the user's own SQL began */
        wire_sync(s, NULL, 0);
        conn_flush(&s->conn);
        s->barrier = true;
    }
    buf_reset(&s->encoded);
}

bool solo_stopped(slot *s, const fault *f) {
    pgev_call *call = s->call;
    s->solo.waiting = false;
    if (!f->error && !call->finished)
        return false;
    leave(s);
    if (!f->error)
        slot_requeue(call);
    else if (!s->lease || f->call || f->at_sync || !levels_survive_fault(s, f))
        outcome_failure(call, f, !s->solo.inside);
    return true;
}

static void end_last_stage(slot *s, size_t index, const fault *f) {
    (void)index;
    pgev_call *call = s->call;
    if (!outcome_hit_guard(s, f))
        outcome_note_run(call, outcome_ms(s, call, call->count));
    if (f->error && !(s->solo.wrapped && f->at_sync)) { /* else its COMMIT was answered first */
        solo_stopped(s, f);
    } else {
        leave(s);
        outcome_success(call);
    }
}

static void end_abandoned(slot *s, size_t index, const fault *f) {
    (void)index, (void)f;
    solo_stopped(s, &(fault){0});
}

static void abandon(slot *s) {
    if (s->solo.phase == SOLO_SEND && s->solo.next > s->solo.first) {
        spoil(s);
        wait_for(s, end_abandoned);
    } else {
        solo_stopped(s, &(fault){0});
    }
}

/* ---- Phases. Each returns whether to go on with the next. ---- */

static void begin_phase(slot *s, solo_phase phase) {
    s->solo.phase = phase;
    s->solo.next = s->solo.first;
}

static void end_step(slot *s, size_t index, const fault *f) {
    (void)index;
    if (!solo_stopped(s, f))
        solo_resume(s->call, s);
}

static bool learn_types(slot *s) {
    if (!describe_lacks_types(s))
        return true;
    session_enter(s, timeout_of(s), s->solo.wrapped);
    describe_send_lookup(s);
    wait_for(s, end_step);
    return false;
}

static bool describe(slot *s) {
    pgev_call *call = s->call;
    solo *run = &s->solo;
    describe_batch batch;
    batch.count = 0;
    for (double until = 0; run->next < run->end && batch.count < DESCRIBE_AT_ONCE;) {
        pgev_error *error = describe_consider(s, run->next++, &batch);
        if (error) {
            leave(s);
            slot_conclude(call, error);
            return false;
        }
        if (!batch.count && run->next < run->end && slice_is_over(s, &until))
            return false;
    }
    if (batch.count) {
        session_enter(s, timeout_of(s), run->wrapped);
        describe_send(s, &batch);
        wait_for(s, end_step);
        return false;
    }
    if (!learn_types(s))
        return false;
    if (call->kind->send) {
        run->phase = SOLO_SENT;
        call->kind->send(call, s);
        return false;
    }
    begin_phase(s, SOLO_ENCODE);
    buf_reset(&s->encoded);
    return true;
}

static bool encode(slot *s) {
    solo *run = &s->solo;
    for (double until = 0; run->next < run->end;) {
        pgev_error *error = execute_encode(s, s->call, run->next);
        if (error) {
            leave(s);
            outcome_unfit(s->call, run->next, error, run->first == 0);
            return false;
        }
        if (++run->next < run->end && slice_is_over(s, &until))
            return false;
    }
    begin_phase(s, SOLO_SEND);
    run->offset = 0;
    return true;
}

static size_t stage_end(const pgev_call *call, size_t first) {
    if (call->sql_flags & SQL_RENAMES && call->param_bytes)
        for (size_t i = first; i < call->count; i++)
            if (call->parts[i].stmt->scan.flags & SQL_RENAMES)
                return i + 1;
    return call->count;
}

static void end_sending(slot *s) {
    pgev_call *call = s->call;
    solo *run = &s->solo;
    if (run->end < call->count) {
        run->first = run->end;
        run->end = stage_end(call, run->first);
        begin_phase(s, SOLO_DESCRIBE);
        wait_for(s, end_step);
        return;
    }
    if (run->wrapped)
        wire_command(s, "COMMIT");
    call->at_risk = lease_commits_at_once(call);
    run->phase = SOLO_SENT;
    wait_for(s, end_last_stage);
}

static bool send(slot *s) {
    solo *run = &s->solo;
    if (run->next == run->first) {
        s->call->sent = pgev_now();
        session_enter(s, timeout_of(s), run->wrapped);
    }
    for (double until = 0; run->next < run->end;) {
        execute_send(s, s->call, run->next++, &run->offset);
        if (run->next == run->end)
            break;
        bool rests = slice_is_over(s, &until);
        if (rests || s->conn.unflushed > FLUSH_BYTES)
            conn_flush(&s->conn);
        if (rests || s->conn.writing || s->conn.failure)
            return false;
    }
    end_sending(s);
    return false;
}

/* The statements have run already, but their results have types that were not known. */
static void resolve(slot *s) {
    describe_consider_results(s);
    if (learn_types(s))
        outcome_success(s->call);
}

void solo_resume(pgev_call *call, slot *s) {
    static bool (*const phases[])(slot *) = {describe, encode, send};
    if (s->solo.waiting || s->solo.phase == SOLO_SENT)
        return;
    if (call->finished)
        abandon(s);
    else if (call->executed)
        resolve(s);
    else if (s->solo.phase != SOLO_SEND || s->solo.next == s->solo.first || !s->conn.writing)
        while (phases[s->solo.phase](s))
            ;
}

void solo_start(pgev_call *call, slot *s) {
    slot_attach(s, call);
    s->call = call;
    s->solo = (solo){.end = stage_end(call, 0)};
    s->solo.inside = s->session.in_transaction || (call->lease && call->lease->depth > 0);
    s->solo.wrapped = !s->solo.inside && !call->executed && call->count > 1 &&
                      (s->solo.end < call->count || call->sql_flags & SQL_COMMITS);
    s->unknown_types.size = 0;
    if (!call->known)
        call->known = pool_types(s->lane->pool);
    /* DO may or may not touch the session, and migrations need it. */
    if (s->session.pooled && call->sql_flags & SQL_SESSION && !(call->sql_flags & SQL_COMMITS))
        slot_conclude(call, error_new(PGEV_E_MISUSE,
                                      "behind a pooler, SQL that changes the session would reach "
                                      "other clients: use SET LOCAL or the settings option"));
    else
        solo_resume(call, s);
}

void solo_enter_plain(slot *s, int timeout, segment_end *go) {
    session_enter(s, timeout, false);
    if (s->wire.count)
        wait_for(s, go);
    else
        go(s, 0, &(fault){0});
}
