/* Plain reads share one transaction and one Sync, since the server commits and flushes at each
 * Sync. Calls of one statement travel as one merged statement where they can, and identical calls
 * as one. The group ends with a step that fails if anything has been written, and only then are
 * results handed out.
 *
 * Calls that need their parameters' types travel here too, since asking is as safe to stop. */
#include "base/error.h"
#include "call/report.h"
#include "catalog/queries.h"
#include "exec/describe.h"
#include "exec/execute.h"
#include "exec/merge.h"
#include "exec/outcome.h"
#include "exec/pipeline.h"
#include "server/overlay.h"
#include "transaction/savepoint.h"

#define EACH_MEMBER(call, s, segment)                                                             \
    for (pgev_call *call = pipeline_first_of(s, segment); (call) && (call)->segment == (segment); \
         (call) = (call)->link.next == &(s)->calls ? NULL                                         \
                                                   : OWNER((call)->link.next, pgev_call, link))

/* ---- Answers ---- */

/* The server answers a segment all at once, so its time is shared out by what each call was
 * expected to take. A merged run counts as slower only by a margin, since a busy machine delays any
 * run. */
static void note_runs(server *s, size_t segment) {
    double expected = 0, unmerged = 0;
    size_t count = 0;
    EACH_MEMBER (call, s, segment) {
        if (call->role == ROLE_TWIN)
            break;
        expected += call->expected_ms;
        unmerged += history_expected_ms(&call->parts[0].stmt->history, false);
        count++;
    }
    double ms = count ? stopwatch_read(s, call_first(&s->calls)->sent, count) * (double)count : 0;
    bool slower = ms > 2 * unmerged + PROMPT_ANSWER_MS;
    const stmt *last_merged = NULL;
    EACH_MEMBER (call, s, segment) {
        double share = ms * call->expected_ms / expected;
        if (call->role == ROLE_RUNS || call->role == ROLE_LEADS)
            outcome_note_run(call, share);
        else if (call->role == ROLE_MERGED && call->parts[0].stmt != last_merged)
            merge_note_run(call, share, slower, s->heard);
        last_merged = call->role == ROLE_MERGED ? call->parts[0].stmt : NULL;
    }
}

static void conclude_all(server *s, size_t segment) {
    for (pgev_call *call; (call = pipeline_first_of(s, segment));) {
        if (call->role == ROLE_RUNS)
            outcome_success(call);
        else if (call->parts[0].result.shared ||
                 (call_is_done(call) && call->role != ROLE_DESCRIBES)) /* its result is late */
            server_conclude(call, NULL);
        else /* it has been described, or its rows could not be dealt out */
            server_requeue(call);
    }
}

/* The results before the culprit's go too, since nothing has shown that they wrote nothing. */
static void blame(server *s, size_t segment, const segment_error *f) {
    pgev_call *culprit = f->call;
    if (outcome_hit_guard(s, f))
        call_note_stall(culprit);
    if (f->role == STEP_MERGED)
        merge_failed(s, f);
    /* Alone, its types can be searched for. A conflict with recovery may be a neighbour's, and so
     * may the role that refused a setting. */
    else if (!outcome_hit_guard(s, f) && (culprit->role == ROLE_DESCRIBES ||
                                          f->role == STEP_SETTINGS || error_is(f->error, "40")))
        outcome_rerun(culprit);
    else
        outcome_failure(culprit, f, true);
    pipeline_requeue(s, segment, 0);
}

/* Any of them may be the one, so each runs again in a transaction of its own. */
static void blame_for_write(server *s, size_t segment) {
    EACH_MEMBER (call, s, segment) {
        if (call->role == ROLE_DESCRIBES)
            continue;
        proof_disbelieve(call->parts[0].stmt->proof, s->heard);
        call_learn(call, CALL_UNPROVEN);
        report_rerun(call);
    }
    session_note(s, SQL_PLANNED);
    pipeline_requeue(s, segment, 0);
}

static void end_group(server *s, size_t segment, const segment_error *f) {
    if (!f->error) {
        note_runs(s, segment);
        conclude_all(s, segment);
    } else if (f->role == STEP_NO_WRITE && error_is(f->error, CHECK_SQLSTATE)) {
        blame_for_write(s, segment);
    } else if (!pipeline_failed_by_itself(s, segment, f)) {
        blame(s, segment, f);
    }
    pipeline_check_target(s);
}

/* ---- Sending ---- */

/* One description serves all the calls of a statement, and they wait in one lane. */
static void send_description(server *s, pgev_call *call, double now) {
    const pgev_call *before = list_empty(&s->calls) ? NULL : OWNER(s->calls.prev, pgev_call, link);
    bool is_asked = before && before->role == ROLE_DESCRIBES && before->count == 1 &&
                    before->segment == s->pending.synced;
    const stmt *last = is_asked ? before->parts[0].stmt : NULL;
    pipeline_attach(s, call, ROLE_DESCRIBES, now);
    for (size_t i = 0; i < call->count; last = call->parts[i++].stmt)
        if (call->parts[i].stmt != last && call_needs_description(call, i, call->trusts))
            describe_in_company(s, call, i);
}

/* Takes at least the first off the list. */
static void send_next(server *s, list *calls, bool is_mixed, double now) {
    pgev_call *call = call_first(calls);
    if (call->role == ROLE_DESCRIBES) {
        send_description(s, call, now);
    } else if (merge_send(s, calls, is_mixed, now)) {
        return;
    } else if (call_next_twin(call, call)) {
        merge_send_for_twins(s, call, now);
    } else {
        pipeline_attach(s, call, ROLE_RUNS, now);
        execute_seek(s, call->encoded_at);
        execute_send(s, call, 0, true);
    }
}

/* They go last, since the calls of a merged run must stand together. */
static void attach_twins(server *s, list *before, double now) {
    for (list *node = before, *last = s->calls.prev; node != last;) {
        pgev_call *leader = OWNER(node = node->next, pgev_call, link);
        for (pgev_call *twin = leader; (twin = call_next_twin(leader, twin));)
            pipeline_attach(s, twin, ROLE_TWIN, now);
    }
}

void read_group_send(server *s, list *calls, double now) {
    bool in_block = !server_may(s, MAY_KEEP_SESSION), runs = false;
    list *before = s->calls.prev;
    pgev_call *call = call_first(calls);
    const call_settings *in_force = call->settings;
    bool is_mixed = call->parts[0].stmt != OWNER(calls->prev, pgev_call, link)->parts[0].stmt;
    transaction_enter(s, s->guarded ? TIMEOUT_GUARD : call->server_ms, in_block);
    overlay_send(s, in_force, NULL, call);
    pipeline_add_all_proofs(s, calls);
    verify_send(s, call, STAMP_RULES, false, now);
    while ((call = call_first(calls))) {
        runs |= call->role != ROLE_DESCRIBES;
        overlay_send(s, call->settings, in_force, call);
        in_force = call->settings;
        send_next(s, calls, is_mixed, now);
    }
    attach_twins(s, before, now);
    if (runs) {
        prepared_send_own(s, OWN_NO_WRITE, NULL);
        pending_push(s, (step){.role = STEP_NO_WRITE});
    }
    if (in_block)
        prepared_command(s, OWN_COMMIT);
    pipeline_sync(s, end_group);
}
