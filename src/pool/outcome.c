#include "pool/outcome.h"

#include "base/error.h"
#include "pool/pool.h"

/* ---- Timing ---- */

double outcome_ms(slot *s, const pgev_call *call, size_t statements) {
    lane *l = s->lane;
    /* Only a new connection may raise it, or steady slow work would pass for distance. */
    if (s->heard - call->sent < l->round_trip)
        l->round_trip = s->heard - call->sent;
    double began = call->sent + l->round_trip;
    if (s->heard_before > began)
        began = s->heard_before;
    double ms = s->heard > began && statements ? (s->heard - began) / (double)statements : 0;
    /* Under the guard, anything more was the commit's time or this process's. */
    return s->guarded && ms > GUARD_MS ? GUARD_MS : ms;
}

void outcome_note_run(const pgev_call *call, double ms) {
    for (size_t i = 0; i < call->count && i < TRIP_STATEMENTS; i++)
        history_add(&call->parts[i].stmt->history, ms, call->result_bytes / call->count);
}

/* ---- Success ---- */

void outcome_success(pgev_call *call) {
    pgev_error *error = NULL;
    bool resolved = true;
    call->executed = true;
    for (size_t i = 0; resolved && i < call->count && !call->finished; i++) {
        pgev_result *result = &call->parts[i].result;
        result->applied = call->at_risk;
        resolved = result_resolve(result, call->known, &error);
    }
    if (resolved || error)
        slot_conclude(call, error);
    else
        slot_requeue(call); /* to learn the types */
}

/* ---- Failure ---- */

void outcome_rerun(pgev_call *call) {
    call->lane->pool->totals.rerun_total += !call->finished;
    call->alone = true;
    slot_requeue(call);
}

void outcome_rolled_back(pgev_call *call) {
    call->at_risk = false;
    call->verdict = error_new(PGEV_E_TRANSACTION_ROLLED_BACK,
                              "the transaction had failed, so COMMIT rolled it back");
}

bool outcome_hit_guard(const slot *s, const fault *f) {
    return f->error && error_is(f->error, "57014") &&
           (s->guarded || s->session.timeout == TIMEOUT_UNKNOWN);
}

static bool described_earlier(const pgev_call *call, const stmt *st) {
    return st->types && st->described < call->started;
}

static bool types_may_be_stale(const pgev_error *error) {
    if (error_is(error, "22"))
        return strstr(error_outer_context(error), " $"); /* at Bind, which names the parameter */
    return error_is(error, "42") && !error_is(error, "42501") && !error->context;
}

static bool plan_is_stale(const fault *f) {
    return !f->error->context && (f->replanned || error_is(f->error, "26000"));
}

static stmt *stmt_at_fault(const pgev_call *call, const fault *f) {
    return f->call == call && f->index != NO_PART ? call->parts[f->index].stmt : NULL;
}

/* A fresh run replaces the cached entry only if it finds other types, so that bad input from one
 * caller does not cost the others their prepared statement. */
static bool wants_fresh_run(pgev_call *call, const fault *f, bool may_rerun) {
    stmt *st = stmt_at_fault(call, f);
    if (!st || call->fresh)
        return false;
    bool stale_plan = st->id && plan_is_stale(f);
    if (!stale_plan && !(described_earlier(call, st) && types_may_be_stale(f->error)))
        return false;
    if (stale_plan || !may_rerun)
        cache_drop(&call->lane->pool->cache, st);
    call->fresh = true;
    return may_rerun;
}

static bool wants_another_server(slot *s, const pgev_call *call, const fault *f) {
    if (call->lease || s->session.dirty || !error_is(f->error, "25006") ||
        dialed_on_target(&s->conn.link))
        return false;
    s->retiring = true;
    return true;
}

bool outcome_is_unknown(const pgev_error *error) {
    return error_is(error, "08") || error_is(error, "40003");
}

/* A COMMIT, and some utility commands, commit before the Sync, and a cancel can come after that. */
static bool may_have_committed(const pgev_call *call, const fault *f) {
    bool planned = call->sql_flags & (SQL_PLANNED | SQL_SHAREABLE);
    return call->executed || (call->sql_flags & SQL_COMMITS && call->count <= 1) ||
           (f->at_sync && !planned && error_is(f->error, "57014")) || outcome_is_unknown(f->error);
}

static pgev_error *place_error(const pgev_call *call, const fault *f) {
    const stmt *st = stmt_at_fault(call, f);
    pgev_error error = *f->error;
    error.index = st && call->numbered ? f->index + 1 : 0;
    if (st && error_is(&error, "42601") && strstr(error.message, "multiple commands"))
        error.message = "a call takes one statement: for multiple commands use script or batch";
    if (error.position && st)
        error.position = sql_source_position(st->sql, st->style, error.position);
    else if (call->count)
        error.position = 0;
    return error_copy(&error);
}

void outcome_failure(pgev_call *call, const fault *f, bool may_rerun) {
    slot *s = call->slot;
    call->at_risk &= may_have_committed(call, f);
    may_rerun &= !call->finished && (call->executed || !call->at_risk);
    bool stalled = may_rerun && outcome_hit_guard(s, f);
    call->stalled |= stalled;
    if (outcome_hit_guard(s, f) && stmt_at_fault(call, f))
        history_add_stall(&stmt_at_fault(call, f)->history, s->heard);
    if (stalled || wants_fresh_run(call, f, may_rerun) ||
        (may_rerun && wants_another_server(s, call, f))) {
        outcome_rerun(call);
        return;
    }
    slot_conclude(call, place_error(call, f));
}

void outcome_unfit(pgev_call *call, size_t index, pgev_error *error, bool may_rerun) {
    if (may_rerun && !call->fresh && described_earlier(call, call->parts[index].stmt)) {
        pgev_error_free(error);
        call->fresh = call->alone = true;
        slot_requeue(call);
        return;
    }
    slot_conclude(call, error_place(error, call->numbered ? index + 1 : 0, false));
}
