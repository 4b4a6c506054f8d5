#include "exec/exclusive.h"

#include "base/error.h"
#include "call/encode_hook.h"
#include "call/maybe_applied.h"
#include "exec/convoy.h"
#include "exec/executor.h"
#include "exec/outcome.h"
#include "server/overlay.h"
#include "server/settings.h"
#include "sql/token.h"
#include "transaction/lease.h"

enum {
    PARTS_PER_CLOCK_READ = 32,
    SMALL_PART_BYTES = 2048,
    FLUSH_BYTES = 64 << 10
};

static exclusive *run_of(const server *s) {
    return &s->executor->exclusive;
}

int exclusive_timeout(const server *s) {
    int timeout = s->call->server_ms;
    if (s->call->kind->untimed)
        return timeout == TIMEOUT_DEFAULT ? TIMEOUT_ROLE : 0;
    return s->guarded ? TIMEOUT_GUARD : timeout;
}

/* What was sent of a batch must not commit, so it is made to fail. */
static void spoil(server *s) {
    pending_command(s, "SELECT 'pgev: a batch was left unfinished'::pg_catalog.int4");
}

/* ---- The call's own settings ---- */

static const call_settings *settings_in_force(const server *s) {
    return s->call->lease ? s->call->lease->settings : s->session.overlay;
}

static void enter(server *s) {
    exclusive *run = run_of(s);
    transaction_enter(s, exclusive_timeout(s), run->wrapped);
    if (!run->inside) {
        overlay_send(s, s->call->settings, settings_in_force(s), s->call);
    } else if (!run->overlaid && s->call->settings != settings_in_force(s)) {
        overlay_send_revocably(s, s->call->settings, settings_in_force(s), s->call);
        run->overlaid = true;
    }
}

static void note_revoked(server *s) {
    run_of(s)->overlaid = false;
}

/* Its caller may leave at any time, so each segment ends with the transaction's own settings. */
static void wait_for(server *s, segment_end *end) {
    if (run_of(s)->overlaid && s->call->lease)
        overlay_revoke(s, s->call->settings, settings_in_force(s), note_revoked);
    else if (run_of(s)->overlaid)
        spoil(s);
    run_of(s)->waiting = true;
    pending_sync(s, end, 0);
    conn_flush(&s->conn);
}

/* ---- Slices ---- */

/* Whether to leave the rest for another turn. *until starts as 0. */
static bool slice_is_over(server *s, double *until) {
    if (run_of(s)->next % PARTS_PER_CLOCK_READ != 0 &&
        s->call->param_bytes / s->call->count < SMALL_PART_BYTES)
        return false;
    double now = pgev_now();
    if (*until == 0)
        *until = now + PGEV_SLICE_MS;
    if (now >= *until)
        server_resume_soon(s);
    return now >= *until;
}

/* ---- Ending ---- */

static void leave(server *s) {
    const exclusive *run = run_of(s);
    if (run->wrapped && s->session.in_transaction)
        savepoint_undo_later(s, 1);
    if (run->inside && !lease_transaction(s) && run->first > 0 && run->phase != PHASE_SENT) {
        spoil(s); /* the driver cannot roll back a transaction that the user's own SQL began */
        pending_sync(s, NULL, 0);
        conn_flush(&s->conn);
        server_raise_barrier(s);
    }
    execute_discard_parameters(s);
}

static void end_undone_check(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (!exclusive_stopped(s, f))
        server_requeue(s->call);
}

void exclusive_undo_check(server *s) {
    session_note_rollback(s);
    pending_command(s, "ROLLBACK TO SAVEPOINT pgev_check");
    pending_command(s, "RELEASE SAVEPOINT pgev_check");
}

/* None of its statements has run, so it starts again, and its transaction loses nothing. */
static void start_again(server *s, const segment_error *f) {
    call_learn(s->call, verify_note_failure(s, f) ? CALL_UNPROVEN : CALL_FRESH);
    if (!run_of(s)->check_in_savepoint) {
        if (run_of(s)->inside)
            savepoint_undo_later(s, 1);
        server_requeue(s->call);
        return;
    }
    maybe_applied_rolled_back(s->call);
    exclusive_undo_check(s);
    wait_for(s, end_undone_check);
}

/* True if the pooler's transaction block is to blame, and the call has been told. */
static bool failed_for_pooler(server *s, const segment_error *f) {
    pgev_call *call = s->call;
    pgev_error *why = !server_may(s, MAY_KEEP_SESSION) && run_of(s)->wrapped && call->count == 1
                          ? settings_explain_failure(call->sql_flags, f->error)
                          : NULL;
    if (!why)
        return false;
    maybe_applied_rolled_back(call);
    server_conclude(call, why);
    return true;
}

bool exclusive_stopped(server *s, const segment_error *f) {
    pgev_call *call = s->call;
    run_of(s)->waiting = false;
    if (!f->error && !call_is_done(call))
        return false;
    leave(s);
    if (!f->error)
        server_requeue(call);
    else if (verify_failed(f))
        start_again(s, f);
    else if (failed_for_pooler(s, f))
        return true;
    else if (s->state != SERVER_LEASED || f->call || f->at_sync ||
             !transaction_survives(s, call, f))
        outcome_failure(call, f, !run_of(s)->inside);
    return true;
}

static void end_last_stage(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = s->call;
    if (!verify_failed(f))
        outcome_time_run(s, call, f);
    bool has_committed = f->role == STEP_RESET || (run_of(s)->wrapped && f->at_sync);
    if (f->error && !has_committed) {
        exclusive_stopped(s, f);
    } else {
        leave(s);
        outcome_success(call);
    }
}

static void end_abandoned(server *s, size_t index, const segment_error *f) {
    (void)index, (void)f;
    exclusive_stopped(s, &(segment_error){0});
}

static void abandon(server *s) {
    if (run_of(s)->phase == PHASE_SEND && run_of(s)->next > run_of(s)->first) {
        spoil(s);
        wait_for(s, end_abandoned);
    } else {
        exclusive_stopped(s, &(segment_error){0});
    }
}

/* ---- Phases. Each returns whether to go on with the next. ---- */

static void begin_phase(server *s, exclusive_phase phase) {
    run_of(s)->phase = phase;
    run_of(s)->next = run_of(s)->first;
}

static void end_step(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (!exclusive_stopped(s, f))
        exclusive_resume(s->call, s);
}

static bool learn_types(server *s) {
    if (!describe_lacks_types(s))
        return true;
    transaction_enter(s, exclusive_timeout(s), run_of(s)->wrapped);
    describe_send_lookup(s);
    wait_for(s, end_step);
    return false;
}

static void end_description(server *s, size_t index, const segment_error *f) {
    bool survives = describe_survives(s, f);
    run_of(s)->next = describe_end_batch(s);
    if (survives && s->pending.count)
        wait_for(s, end_step);
    else
        end_step(s, index, survives ? &(segment_error){0} : f);
}

static bool describe(server *s) {
    pgev_call *call = s->call;
    exclusive *run = run_of(s);
    for (double until = 0; run->next < run->end && describe_batch_size(s) < DESCRIBE_AT_ONCE;) {
        pgev_error *error = describe_consider(s, run->first, run->next++);
        if (error) {
            leave(s);
            server_conclude(call, error);
            return false;
        }
        if (!describe_batch_size(s) && run->next < run->end && slice_is_over(s, &until))
            return false;
    }
    if (describe_batch_size(s)) {
        enter(s);
        run->entered = true;
        describe_send(s);
        wait_for(s, end_description);
        return false;
    }
    if (call_doubt_parameter_fields(call, run->first, run->end)) {
        begin_phase(s, PHASE_DESCRIBE);
        return true;
    }
    if (!learn_types(s))
        return false;
    if (call->kind->send) {
        run->phase = PHASE_SENT;
        call->kind->send(call, s);
        return false;
    }
    begin_phase(s, PHASE_ENCODE);
    execute_discard_parameters(s);
    return true;
}

static void translate(pgev_call *call) {
    encode_hook_run(call, run_of(call->server)->next, run_of(call->server)->end);
}

static bool encode(server *s) {
    exclusive *run = run_of(s);
    for (double until = 0; run->next < run->end;) {
        if (encode_hook_is_due(s->call, run->next) && !s->call->forced_error) {
            hook_turn_request(s, translate);
            return false;
        }
        pgev_error *error = execute_encode(s, s->call, run->next);
        if (error) {
            leave(s);
            outcome_unfit(s->call, run->next, error, run->first == 0);
            return false;
        }
        if (++run->next < run->end && slice_is_over(s, &until))
            return false;
    }
    begin_phase(s, PHASE_SEND);
    return true;
}

/* A stage ends after DDL, since the parts that follow must be described once that has run. */
static size_t stage_end(const pgev_call *call, size_t first) {
    if (call->sql_flags & SQL_RENAMES && call->param_bytes)
        for (size_t i = first; i < call->count; i++)
            if (call->parts[i].stmt->scan.flags & SQL_RENAMES)
                return i + 1;
    return call->count;
}

static void end_sending(server *s) {
    pgev_call *call = s->call;
    exclusive *run = run_of(s);
    if (run->end < call->count) {
        run->first = run->end;
        run->end = stage_end(call, run->first);
        begin_phase(s, PHASE_DESCRIBE);
        wait_for(s, end_step);
        return;
    }
    /* A pooler gives the session to another client at the Sync. After a CALL or a DO, which may
     * commit, the block that lets a reset come before that can only be opened now. */
    bool wraps_late = !run->wrapped && !run->inside && !server_may(s, MAY_KEEP_SESSION) &&
                      !(call->sql_flags & SQL_OUTSIDE);
    if (wraps_late)
        prepared_command(s, OWN_BEGIN);
    if (run->wrapped || wraps_late)
        prepared_command(s, OWN_COMMIT);
    if ((run->wrapped || wraps_late) && session_reset_is_due(s))
        session_send_reset(s);
    maybe_applied_sent(call);
    run->phase = PHASE_SENT;
    wait_for(s, end_last_stage);
}

/* Where nothing can be prepared, a call that is not under the guard checks only its types. */
static bool verifies_class(const server *s) {
    return s->guarded || prepared_are_possible(s);
}

/* Others have just been described. The server itself sees to the rest of an unprepared statement,
 * but for the fields of its result's composites. */
bool exclusive_needs_verifying(const server *s, const pgev_call *call, const stmt *st) {
    return call_relies_on(call, st) &&
           (st->scan.count || verifies_class(s) || types_have_composites(call->known)) &&
           !session_holds_locks(s, st);
}

/* In a transaction that has work to lose, a savepoint takes the failure. */
static void verify(server *s, bool has_work, double now) {
    exclusive *run = run_of(s);
    if (PQtransactionStatus(s->conn.link.pq) != PQTRANS_INERROR)
        for (size_t i = run->first; i < run->end; i++)
            if (exclusive_needs_verifying(s, s->call, s->call->parts[i].stmt))
                verify_add(s, s->call->parts[i].stmt);
    run->check_in_savepoint =
        verify_send(s, s->call, verifies_class(s) ? STAMP_RULES : STAMP_SHAPE, has_work, now);
}

/* With a block of its own, its commit comes before the Sync, and so can its reset. */
static bool wants_block_for_reset(const server *s) {
    const pgev_call *call = s->call;
    if (call->lease || call->sql_flags & (SQL_COMMITS | SQL_SESSION) ||
        !(call->sql_flags & SQL_PLANNED))
        return false;
    for (size_t i = 0; i < call->count; i++)
        if (!execute_is_clean(call, i, verifies_class(s)))
            return true;
    return false;
}

/* In a segment of its own, since VACUUM and its kin must be the first of theirs. */
static void hide_sequences_from_utility(server *s) {
    if (s->call->sql_flags & SQL_PLANNED || s->session.in_transaction ||
        !server_may(s, MAY_SEND_AHEAD))
        return;
    session_next_caller(s);
    if (session_hide_sequences(s))
        pending_sync(s, NULL, 0);
}

static void begin_sending(server *s) {
    exclusive *run = run_of(s);
    bool has_work = run->inside && s->session.in_transaction;
    double now = pgev_now();
    call_note_sent(s->call, now);
    run->wrapped |= wants_block_for_reset(s);
    hide_sequences_from_utility(s);
    enter(s);
    verify(s, has_work, now);
}

static bool send(server *s) {
    exclusive *run = run_of(s);
    if (run->next == run->first)
        begin_sending(s);
    for (double until = 0; run->next < run->end;) {
        execute_send(s, s->call, run->next++, verifies_class(s));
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
static void resolve(server *s) {
    describe_consider_results(s);
    if (learn_types(s))
        outcome_success(s->call);
}

void exclusive_resume(pgev_call *call, server *s) {
    static bool (*const phases[])(server *) = {describe, encode, send};
    if (run_of(s)->waiting || run_of(s)->phase == PHASE_SENT)
        return;
    if (call_is_done(call))
        abandon(s);
    else if (call->state == CALL_RESOLVING)
        resolve(s);
    else if (run_of(s)->phase != PHASE_SEND || run_of(s)->next == run_of(s)->first ||
             !s->conn.writing)
        while (phases[run_of(s)->phase](s))
            ;
}

/* A batch needs one if it goes in stages, or if a statement could commit it halfway. Behind a
 * pooler, one carries the settings. */
static bool needs_own_block(const server *s, const pgev_call *call) {
    if (call->state == CALL_RESOLVING || call->kind->send)
        return false;
    if (call->count > 1 && (run_of(s)->end < call->count || call->sql_flags & SQL_COMMITS))
        return true;
    return !server_may(s, MAY_KEEP_SESSION) && !settings_are_needless(s, call);
}

/* They must outlast any commit that its SQL makes. */
static bool needs_session_settings(const server *s, const pgev_call *call) {
    return call->settings && !call->lease && server_may(s, MAY_KEEP_SESSION) &&
           !run_of(s)->wrapped && (call->kind->send || call->sql_flags & SQL_COMMITS);
}

void exclusive_start(pgev_call *call, server *s) {
    if (convoy_start(call, s))
        return;
    server_attach_exclusive(s, call);
    *run_of(s) = (exclusive){.end = stage_end(call, 0)};
    run_of(s)->inside = s->session.in_transaction || call->in_transaction;
    run_of(s)->wrapped = !run_of(s)->inside && needs_own_block(s, call);
    /* Under the guard it has been chosen for its class. */
    call_set_trust(call, s->guarded ||
                             (call_may_trust(call, pgev_now()) &&
                              verify_pays_alone(s->set, s->backend.allows, call->parts[0].stmt)));
    describe_restart(s);
    /* DO may or may not touch the session, and migrations need it. */
    if (!server_may(s, MAY_KEEP_SESSION) && call->sql_flags & SQL_SESSION &&
        !(call->sql_flags & SQL_COMMITS)) {
        server_conclude(call, error_new(PGEV_E_MISUSE,
                                        "behind a pooler, SQL that changes the session would reach "
                                        "other clients: use SET LOCAL or the settings option"));
    } else if (needs_session_settings(s, call)) {
        overlay_send_for_session(s, call->settings, call);
        wait_for(s, end_step);
    } else {
        exclusive_resume(call, s);
    }
}

void exclusive_start_sent(pgev_call *call, server *s) {
    server_attach_exclusive(s, call);
    *run_of(s) = (exclusive){.phase = PHASE_SENT, .end = call->count, .inside = true};
}

/* DISCARD would take the transaction's snapshot ahead of it. */
static bool may_precede_snapshot(const char *sql) {
    token first = token_read(sql);
    return token_in(&first, "lock set");
}

void exclusive_enter_plain(server *s, int timeout, bool wrap, segment_end *go) {
    run_of(s)->wrapped = wrap;
    if (!s->call->kind->untimed)
        hide_sequences_from_utility(s);
    if (!run_of(s)->entered || timeout != exclusive_timeout(s))
        transaction_enter(s, timeout, wrap);
    if (wrap)
        overlay_send(s, s->call->settings, NULL, s->call);
    if (!s->call->kind->untimed && !may_precede_snapshot(call_sql(s->call)))
        session_hide_sequences(s);
    if (s->pending.count)
        wait_for(s, go);
    else
        go(s, 0, &(segment_error){0});
}
