/* Writes, and whatever else needs a transaction of its own, in three forms:
 *
 *     a chain         BEGIN, call, COMMIT AND CHAIN, call, ..., COMMIT, Sync
 *     one by one      call, Sync, call, Sync, ...
 *     a group commit  BEGIN, call, call, ..., COMMIT, Sync
 *
 * In a chain each call commits by itself, but the server skips all that follows a failure. It has
 * one of two bounds. The guard rolls a stalled call back, and deadlines refuse what is reached
 * late. A fenced chain has a fence ahead of each call, and each is answered as it commits. */
#include "base/error.h"
#include "call/maybe_applied.h"
#include "exec/executor.h"
#include "exec/outcome.h"
#include "server/overlay.h"
#include "transaction/savepoint.h"

static chain_progress *progress_of(const server *s) {
    return &s->executor->chain;
}

/* ---- Answers ---- */

/* The connection's first calls were answered together, so their time is shared out evenly. */
static void time_first(server *s, size_t count) {
    size_t statements = 0;
    const list *node = s->calls.next;
    for (size_t i = 0; i < count; i++, node = node->next)
        statements += OWNER(node, pgev_call, link)->count;
    double ms = count ? stopwatch_read(s, call_first(&s->calls)->sent, statements) : 0;
    for (node = s->calls.next; count-- > 0; node = node->next)
        outcome_note_run(OWNER(node, pgev_call, link), ms);
}

static void conclude_committed(server *s, bool timed) {
    chain_progress *progress = progress_of(s);
    size_t count = progress->committed;
    if (timed && !progress->is_timed)
        time_first(s, count);
    progress->committed = 0;
    progress->is_timed = false;
    while (count-- > 0)
        outcome_success(call_first(&s->calls));
}

/* The tag is the number of calls in the transaction. */
static void read_commit(server *s, const step *asked, PGresult **result) {
    progress_of(s)->committed += *result ? asked->tag : 0;
}

static void read_prompt_commit(server *s, const step *asked, PGresult **result) {
    read_commit(s, asked, result);
    if (!*result)
        return;
    server_note_heard(s);
    conclude_committed(s, true);
    watchdog_note_answer(s);
    if (!s->awaited) /* the next may have been abandoned, and be due for a cancel */
        server_resume_soon(s);
}

/* Any statement before the deadline may have become slow, unless it has been timed by itself. */
static void blame_for_lateness(server *s, const segment_error *f) {
    backend_doubt_clock(s);
    if (!f->call)
        return;
    if (f->index > 0) /* a batch that is slow by itself */
        call_learn(f->call, CALL_CUT);
    const list *last = f->index > 0 ? &f->call->link : f->call->link.prev;
    if (last != &s->calls)
        call_note_stall(OWNER(last, pgev_call, link));
    for (list *node = s->calls.next; node != &f->call->link; node = node->next)
        call_note_slow(OWNER(node, pgev_call, link));
}

/* In a group commit its error may be due to a neighbour's row, which has now been rolled back. */
static void blame(server *s, size_t segment, const segment_error *f) {
    pgev_call *culprit = f->call;
    history *h = &culprit->parts[f->index == NO_PART ? 0 : f->index].stmt->history;
    bool stalled = outcome_hit_guard(s, f), in_group = s->carries == PIPELINE_GROUP_COMMIT;
    if (in_group)
        (stalled ? history_note_group_stall : history_add_failure)(h);
    if (in_group && !stalled) {
        outcome_rerun(culprit);
    } else {
        outcome_time_run(s, culprit, f);
        outcome_failure(culprit, f, true);
    }
    pipeline_requeue(s, segment, 0);
}

static void end_chain(server *s, size_t segment, const segment_error *f) {
    if (f->error && f->role == STEP_DEADLINE && !error_is(f->error, "25P02"))
        blame_for_lateness(s, f);
    conclude_committed(s, !f->error);
    /* An error at the Sync is a cancel that came after the last COMMIT. */
    if (f->error && !f->at_sync) {
        server_raise_barrier(s); /* the session is in a failed transaction */
        if (!pipeline_failed_by_itself(s, segment, f))
            blame(s, segment, f);
    }
    pipeline_check_target(s);
}

static void end_single(server *s, size_t segment, const segment_error *f) {
    pgev_call *call = call_first(&s->calls);
    if (f->error && f->role == STEP_DEADLINE)
        blame_for_lateness(s, f);
    if (!f->error || f->at_sync || !pipeline_failed_by_itself(s, segment, f)) {
        outcome_time_run(s, call, f);
        if (f->error)
            outcome_failure(call, f, true);
        else
            outcome_success(call);
    }
    pipeline_check_target(s);
}

void write_chain_withdraw(server *s) {
    const pgev_call *stalled = call_first(&s->calls);
    pending_forget_calls(s, stalled);
    server_raise_barrier(s);
    while (s->calls.prev != &stalled->link) {
        pgev_call *call = OWNER(s->calls.prev, pgev_call, link);
        if (!call_is_done(call))
            CONTEXT_COUNT(s->context, withdrawn_total);
        pipeline_put_back(s, call);
    }
    server_resume_soon(s); /* a cancel can now hit no one else */
}

/* ---- Sending ---- */

static int usual_timeout(const server *s) {
    return s->guarded ? TIMEOUT_GUARD : TIMEOUT_DEFAULT;
}

/* What is first on its connection cannot be late. Anything else starts with a deadline. */
static void begin_segment(server *s, bool in_block, double now) {
    bool is_first = list_empty(&s->calls);
    transaction_enter(s, usual_timeout(s), in_block);
    progress_of(s)->since_deadline = is_first ? 0 : STATEMENTS_PER_DEADLINE;
    if (is_first) {
        progress_of(s)->committed = 0;
        progress_of(s)->is_timed = false;
        backend_read_clock(s, now);
    } else if (!s->guarded) { /* a commit ahead may fail, and skip its reset */
        session_release_locks(s);
    }
}

/* It is the first of its segment if proofs have been listed, and verifies them. */
static void send_call(server *s, pgev_call *call, const call_settings *in_force, double now) {
    chain_progress *progress = progress_of(s);
    pipeline_attach(s, call, ROLE_RUNS, now);
    session_next_caller(s);
    if (!s->guarded) {
        fence_send(s, call, now);
        session_limit_statement(s, call->server_ms);
    }
    overlay_send(s, call->settings, in_force, call);
    verify_send(s, call, STAMP_RULES, false, now);
    execute_seek(s, call->encoded_at);
    for (size_t i = 0; i < call->count; i++, progress->since_deadline++) {
        if (s->guarded && progress->since_deadline == STATEMENTS_PER_DEADLINE) {
            fence_send_deadline(s, call, i, now);
            progress->since_deadline = 0;
        }
        execute_send(s, call, i, true);
    }
    maybe_applied_sent(call);
}

/* A reset has a transaction to itself, so that the next call's failure does not undo it, and so
 * that this call's transaction modes are not chained on. */
static void send_commit(server *s, pgev_call *call, bool is_last) {
    bool resets = session_reset_is_due(s);
    bool prompt = !is_last && (!s->guarded || call->expected_ms > PROMPT_ANSWER_MS);
    prepared_send_own(s, is_last && !resets ? OWN_COMMIT : OWN_COMMIT_AND_CHAIN, NULL);
    pending_push(s, (step){.read = prompt ? read_prompt_commit : read_commit,
                           .call = call,
                           .index = NO_PART,
                           .tag = 1});
    if (prompt)
        conn_ask_flush(&s->conn);
    if (resets)
        session_send_lasting_reset(s);
    if (resets && !is_last)
        prepared_command(s, OWN_BEGIN);
    if (!is_last)
        session_begin(s, usual_timeout(s), NULL);
}

static void send_chain(server *s, list *calls, double now) {
    begin_segment(s, true, now);
    pipeline_add_all_proofs(s, calls);
    for (pgev_call *call; (call = call_first(calls));) {
        send_call(s, call, NULL, now);
        send_commit(s, call, list_empty(calls));
    }
    pipeline_sync(s, end_chain);
}

/* A failure in a chain costs those behind it a round trip, so calls that often fail go one by one.
 */
void write_chain_send(server *s, list *calls, double now) {
    list chained;
    list_init(&chained);
    LIST_EACH (node, calls)
        if (!s->guarded || !server_may(s, MAY_SEND_AHEAD) ||
            !call_often_fails(OWNER(node, pgev_call, link)))
            list_append(&chained, node);
    if (chained.next != chained.prev || !s->guarded || !server_may(s, MAY_SEND_AHEAD))
        send_chain(s, &chained, now);
    else if (!list_empty(&chained))
        list_prepend(calls, chained.next);
    if (calls->next != calls->prev)
        conn_gather(&s->conn);
    for (pgev_call *call; (call = call_first(calls));) {
        begin_segment(s, false, now);
        pipeline_add_proofs(s, call);
        send_call(s, call, NULL, now);
        pipeline_sync(s, end_single);
    }
}

static void time_group(server *s) {
    size_t count = 0;
    LIST_EACH (node, &s->calls)
        count += OWNER(node, pgev_call, link)->segment == call_first(&s->calls)->segment;
    server_note_heard(s);
    time_first(s, count);
    progress_of(s)->is_timed = true;
}

void group_commit_send(server *s, list *calls, double now) {
    size_t count = 0;
    const call_settings *in_force = NULL;
    begin_segment(s, true, now);
    pipeline_add_all_proofs(s, calls);
    for (pgev_call *call; (call = call_first(calls)); count++) {
        send_call(s, call, in_force, now);
        in_force = call->settings;
        CONTEXT_COUNT(s->context, group_commit_total);
    }
    /* A slow flush must not pass for slow statements, or it would shrink the groups that share it.
     */
    if (s->expected_ms > PIPELINE_MS / 2.0) {
        pending_on_success(s, time_group);
        conn_ask_flush(&s->conn);
    }
    prepared_send_own(s, OWN_COMMIT, NULL);
    pending_push(s, (step){.read = read_commit, .tag = count});
    pipeline_sync(s, end_chain);
}
