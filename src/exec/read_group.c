/* Plain reads share one transaction and one Sync, since the server commits and flushes at each
 * Sync. Calls of one statement travel as one merged statement where they can. */
#include "base/error.h"
#include "exec/execute.h"
#include "exec/merge.h"
#include "exec/outcome.h"
#include "exec/pipeline.h"
#include "transaction/savepoint.h"

/* A merged run counts as slower only by this margin, since a busy machine delays any run. */
#define SLOWER_FACTOR 2
#define SLOWER_MS 0.25

/* ---- Answers ---- */

/* The server answers a segment all at once, so its time is shared out by what each call was
 * expected to take. */
static void note_runs(server *s, size_t segment) {
    double expected = 0, unmerged = 0;
    size_t count = 0;
    for (list *node = s->calls.next; node != &s->calls; node = node->next, count++) {
        const pgev_call *call = OWNER(node, pgev_call, link);
        if (call->segment != segment)
            break;
        expected += call->expected_ms;
        unmerged += call->parts[0].stmt->history.ms;
    }
    double ms = count ? stopwatch_read(s, call_first(&s->calls)->sent, count) * (double)count : 0;
    bool slower = ms > SLOWER_FACTOR * unmerged + SLOWER_MS;
    const stmt *last_merged = NULL;
    for (list *node = s->calls.next; count > 0; node = node->next, count--) {
        const pgev_call *call = OWNER(node, pgev_call, link);
        stmt *st = call->parts[0].stmt;
        double share = ms * call->expected_ms / expected;
        if (!call->merged)
            outcome_note_run(call, share);
        else if (st != last_merged)
            merge_note_run(call, share, slower, s->heard);
        last_merged = call->merged ? st : NULL;
    }
}

/* The calls before it have their results, which stand. */
static void conclude_until(server *s, size_t segment, const pgev_call *culprit, bool late) {
    for (pgev_call *call; (call = pipeline_first_of(s, segment)) && call != culprit;) {
        if (late)
            history_forget(&call->parts[0].stmt->history);
        if (!call->merged)
            outcome_success(call);
        else if (call->parts[0].result.shared)
            server_conclude(call, NULL);
        else /* its rows could not be dealt out */
            server_requeue(call);
    }
}

static void blame(server *s, size_t segment, const segment_error *f) {
    pgev_call *culprit = f->call;
    stmt *st = culprit->parts[0].stmt;
    bool stalled = outcome_hit_guard(s, f);
    reach *tables = reach_retain(st->proof.reach);
    /* More than one guard's time has gone, so it was no single statement's doing. */
    bool late = stalled && s->heard - culprit->sent > s->set->round_trip + 1.2 * GUARD_MS;
    conclude_until(s, segment, culprit, late);
    if (late)
        history_forget(&st->history);
    if (f->role == STEP_MERGED)
        merge_failed(s, f);
    else if (error_is(f->error, "40")) /* a conflict with recovery may be a neighbour's */
        outcome_rerun(culprit);
    else
        outcome_failure(culprit, f, true);
    pipeline_requeue(s, segment, stalled ? tables : NULL);
    reach_release(tables);
}

static void end_group(server *s, size_t segment, const segment_error *f) {
    if (!f->error) {
        note_runs(s, segment);
        conclude_until(s, segment, NULL, false);
    } else if (!pipeline_failed_by_itself(s, segment, f)) {
        blame(s, segment, f);
    }
    pipeline_check_target(s);
}

/* ---- Sending ---- */

void read_group_send(server *s, list *calls, double now) {
    transaction_enter(s, TIMEOUT_GUARD, s->backend.behind_pooler);
    pipeline_verify_all(s, calls, now);
    for (pgev_call *call; (call = call_first(calls));) {
        if (merge_send(s, calls, now))
            continue;
        pipeline_attach(s, call, false, now);
        execute_seek(s, call->encoded_at);
        execute_send(s, call, 0);
    }
    if (s->backend.behind_pooler)
        prepared_command(s, OWN_COMMIT);
    pipeline_sync(s, end_group);
}
