#include "exec/outcome.h"

#include "base/error.h"
#include "call/maybe_applied.h"
#include "call/report.h"

void outcome_note_run(const pgev_call *call, double ms) {
    if (ms > PIPELINE_MS && call->count == 1 && call->parts[0].stmt->history.ms < ms / 4)
        call_note_stall(call);
    for (size_t i = 0; i < call->count && i < PIPELINE_STATEMENTS; i++)
        history_add(&call->parts[i].stmt->history, ms, call->result_bytes / call->count);
}

void outcome_time_run(server *s, const pgev_call *call, const segment_error *f) {
    if (!outcome_hit_guard(s, f))
        outcome_note_run(call, stopwatch_read(s, call->sent, call->count));
}

/* ---- Success ---- */

void outcome_success(pgev_call *call) {
    pgev_error *error = NULL;
    bool resolved = call_is_done(call) || !call_doubt_result_fields(call);
    for (size_t i = 0; resolved && i < call->count && !call_is_done(call); i++)
        resolved = result_resolve(&call->parts[i].result, call->known, call->maybe_applied, &error);
    if (resolved || error) {
        server_conclude(call, error);
        return;
    }
    call_note_resolving(call);
    server_requeue(call); /* to learn the types */
}

/* ---- Failure ---- */

void outcome_rerun(pgev_call *call) {
    if (!call_is_done(call) && call->role != ROLE_DESCRIBES)
        report_rerun(call);
    call_learn(call, CALL_ALONE);
    server_requeue(call);
}

void outcome_not_its_fault(pgev_call *call, const segment_error *f) {
    maybe_applied_failed(call, f->error, false);
    if (call->maybe_applied)
        server_conclude(call, error_copy(f->error));
    else
        outcome_rerun(call);
}

bool outcome_hit_guard(const server *s, const segment_error *f) {
    return f->error && error_is(f->error, "57014") &&
           (s->guarded || s->session.timeout == TIMEOUT_UNKNOWN);
}

static bool described_earlier(const pgev_call *call, const stmt *st) {
    return st->types && st->described < call->started;
}

/* In every language, the context of an error at Bind ends with the parameter's value, quoted. */
static bool blames_a_parameter(const pgev_error *error) {
    return error->context && *error->context && strchr(error->context, '\0')[-1] == '\'';
}

/* Each of these comes before the statement starts: at its Bind, or as it is parsed again. */
static bool types_may_be_stale(const pgev_error *error) {
    if (error_is(error, "22"))
        return blames_a_parameter(error);
    return error_is(error, "42") && error->position && !error->context;
}

static bool has_users_type(const stmt *st) {
    for (size_t i = 0; st->types && i < st->scan.count; i++)
        if (st->types[i] >= FIRST_USER_OID)
            return true;
    return false;
}

static bool plan_is_stale(const stmt *st, const segment_error *f) {
    if (error_is(f->error, "XX000")) /* at its Bind, or at its Parse if it is not prepared */
        return f->type_is_gone || (!f->error->context && has_users_type(st));
    return !f->error->context && (f->replanned || error_is(f->error, "26000"));
}

static stmt *stmt_at_fault(const pgev_call *call, const segment_error *f) {
    return f->call == call && f->index != NO_PART ? call->parts[f->index].stmt : NULL;
}

/* Verifying cannot see DDL that commits while a call waits for its lock, nor a type that is made
 * anew. A fresh run replaces the cached entry only if it finds other types, so that bad input from
 * one caller does not cost the others their prepared statement. */
static bool wants_fresh_run(pgev_call *call, const segment_error *f, bool may_rerun) {
    stmt *st = stmt_at_fault(call, f);
    if (!st || call->lessons & CALL_FRESH)
        return false;
    bool stale_plan = st->id && plan_is_stale(st, f);
    if (!stale_plan && !(described_earlier(call, st) && types_may_be_stale(f->error)))
        return false;
    if (stale_plan || !may_rerun)
        cache_drop(&call->context->cache, st);
    call_learn(call, CALL_FRESH);
    return may_rerun;
}

/* Whether nothing is left of the call's work so far, once its transaction has been rolled back. */
static bool left_no_trace(const pgev_call *call, const segment_error *f) {
    size_t started = f->call == call && f->index != NO_PART ? f->index : call->count;
    for (size_t i = 0; i < started && call->role != ROLE_DESCRIBES; i++)
        if (!call->trusts || stmt_class_of(call->parts[i].stmt) < CLASS_UNDOABLE ||
            call->flags & PGEV_ALONE)
            return false;
    return true;
}

static bool wants_another_server(server *s, const pgev_call *call, const segment_error *f) {
    if (call->lease || s->session.dirty || !error_is(f->error, "25006") || f->error->context ||
        dialed_on_target(&s->conn.link))
        return false;
    server_close_when_done(s);
    return true;
}

static pgev_error *place_error(const pgev_call *call, const segment_error *f) {
    const stmt *st = stmt_at_fault(call, f);
    pgev_error error = *f->error;
    error.index = st && call->kind->numbered ? f->index + 1 : 0;
    if (st && error_is(&error, "42601") && f->by_parse_message)
        error.message = "a call takes one statement: for multiple commands use script or batch";
    if (st && error_is(&error, "55000") && !call->lease &&
        (strstr(error.message, "lastval") || strstr(error.message, "currval")))
        return error_like(&error, "%s: calls on a pool share no session, so use RETURNING",
                          error.message);
    if (error.position && st)
        error.position = sql_source_position(st->sql, st->style, error.position);
    else if (call->count)
        error.position = 0;
    return error_copy(&error);
}

void outcome_failure(pgev_call *call, const segment_error *f, bool may_rerun) {
    server *s = call->server;
    stmt *st = stmt_at_fault(call, f);
    /* A COMMIT, and some utility commands, commit before the Sync. Planned statements commit at it.
     */
    maybe_applied_failed(call, f->error, f->at_sync && !(call->sql_flags & SQL_PLANNED));
    may_rerun &= !call_is_done(call) && (call->state == CALL_RESOLVING ||
                                         (!call->maybe_applied && left_no_trace(call, f)));
    bool stalled = may_rerun && outcome_hit_guard(s, f);
    if (stalled)
        call_learn(call, CALL_CUT);
    if (outcome_hit_guard(s, f) && st)
        history_note_stall(st, &call->context->cache);
    else if (st)
        history_add_failure(&st->history);
    if (st && st->proof && error_is(f->error, "42"))
        proof_note_unknown_name(st->proof, &st->scope->mirror, s->heard);
    if (stalled || wants_fresh_run(call, f, may_rerun) ||
        (may_rerun && wants_another_server(s, call, f))) {
        outcome_rerun(call);
        return;
    }
    server_conclude(call, place_error(call, f));
}

void outcome_unfit(pgev_call *call, size_t index, pgev_error *error, bool may_rerun) {
    if (may_rerun && !(call->lessons & CALL_FRESH) &&
        described_earlier(call, call->parts[index].stmt)) {
        pgev_error_free(error);
        call_learn(call, CALL_FRESH | CALL_ALONE);
        server_requeue(call);
        return;
    }
    server_conclude(call, error_place(error, call->kind->numbered ? index + 1 : 0, false));
}
