/* Writes, and whatever else needs a transaction of its own, in three forms:
 *
 *     a chain         BEGIN, call, COMMIT AND CHAIN, call, ..., COMMIT, Sync
 *     one by one      call, Sync, call, Sync, ...
 *     a group commit  BEGIN, call, call, ..., COMMIT, Sync
 *
 * In a chain each call commits by itself, but the server answers once for all. It also skips all
 * that follows a failure, so a stall costs the others one guard however many calls would have
 * stalled. */
#include "base/error.h"
#include "call/maybe_applied.h"
#include "exec/executor.h"
#include "exec/outcome.h"
#include "transaction/savepoint.h"

enum {
    /* A write that has been sent cannot be taken back, so the server is told to refuse those that
     * it reaches late. They wait at most this long, and the guards of the statements between two
     * checks. */
    DEADLINE_MS = 40,
    STATEMENTS_PER_DEADLINE = 2
};

/* A call that takes longer, as when it waits for a disk, is answered without waiting for the next.
 */
#define PROMPT_ANSWER_MS 0.25

static chain_progress *progress_of(const server *s) {
    return &s->executor->chain;
}

/* ---- Answers ---- */

/* They were answered together, so their time is shared out evenly. */
static void conclude_committed(server *s, bool timed) {
    size_t count = progress_of(s)->committed, statements = 0;
    progress_of(s)->committed = 0;
    const list *node = s->calls.next;
    for (size_t i = 0; i < count; i++, node = node->next)
        statements += OWNER(node, pgev_call, link)->count;
    double ms = count && timed ? stopwatch_read(s, call_first(&s->calls)->sent, statements) : 0;
    while (count-- > 0) {
        if (timed)
            outcome_note_run(call_first(&s->calls), ms);
        outcome_success(call_first(&s->calls));
    }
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
}

/* Any statement before the deadline may have become slow. */
static void blame_for_lateness(server *s, const segment_error *f) {
    LIST_EACH (node, &s->calls) {
        pgev_call *call = OWNER(node, pgev_call, link);
        for (size_t i = 0; i < (call == f->call ? f->index : call->count); i++)
            history_forget(&call->parts[i].stmt->history);
        if (call == f->call)
            break;
    }
    if (f->index > 0) /* a batch that is slow by itself */
        call_learn(f->call, CALL_STALLED);
    backend_doubt_clock(s);
}

/* In a group commit its error may be due to a neighbour's row, which has now been rolled back. */
static void blame(server *s, size_t segment, const segment_error *f) {
    pgev_call *culprit = f->call;
    bool stalled = outcome_hit_guard(s, f);
    stmt *st = culprit->parts[f->index == NO_PART ? 0 : f->index].stmt;
    reach *tables = reach_retain(st->proof.reach);
    if (s->carries == PIPELINE_GROUP_COMMIT && !stalled) {
        history_add_failure(&st->history);
        outcome_rerun(culprit);
    } else {
        outcome_failure(culprit, f, true);
    }
    pipeline_requeue(s, segment, stalled ? tables : NULL);
    reach_release(tables);
}

static void end_chain(server *s, size_t segment, const segment_error *f) {
    if (f->error && f->role == STEP_DEADLINE)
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

/* ---- Sending ---- */

/* What is first on its connection cannot be late. Anything else starts with a deadline. */
static void begin_segment(server *s, bool in_block, double now) {
    bool is_first = list_empty(&s->calls);
    transaction_enter(s, TIMEOUT_GUARD, in_block);
    progress_of(s)->since_deadline = is_first ? 0 : STATEMENTS_PER_DEADLINE;
    if (is_first) {
        progress_of(s)->committed = 0;
        backend_read_clock(s, now);
    }
}

static void send_call(server *s, pgev_call *call, double now) {
    chain_progress *progress = progress_of(s);
    pipeline_attach(s, call, false, now);
    execute_seek(s, call->encoded_at);
    for (size_t i = 0; i < call->count; i++, progress->since_deadline++) {
        if (progress->since_deadline == STATEMENTS_PER_DEADLINE) {
            backend_send_deadline(s, call, i, now + DEADLINE_MS);
            progress->since_deadline = 0;
        }
        execute_send(s, call, i);
    }
    maybe_applied_sent(call);
}

static void send_chain(server *s, list *calls, double now) {
    begin_segment(s, true, now);
    pipeline_verify_all(s, calls, now);
    for (pgev_call *call; (call = call_first(calls));) {
        send_call(s, call, now);
        bool is_last = list_empty(calls), prompt = !is_last && call->expected_ms > PROMPT_ANSWER_MS;
        prepared_send_own(s, is_last ? OWN_COMMIT : OWN_COMMIT_AND_CHAIN, NULL);
        pending_push(s, (step){.read = prompt ? read_prompt_commit : read_commit,
                               .call = call,
                               .index = NO_PART,
                               .tag = 1});
        if (prompt)
            conn_ask_flush(&s->conn);
    }
    pipeline_sync(s, end_chain);
}

static bool often_fails(const pgev_call *call) {
    for (size_t i = 0; i < call->count; i++)
        if (history_is_failing(&call->parts[i].stmt->history))
            return true;
    return false;
}

/* A failure in a chain costs those behind it a round trip, so calls that often fail go one by one.
 */
void write_chain_send(server *s, list *calls, double now) {
    list chained;
    list_init(&chained);
    LIST_EACH (node, calls)
        if (!often_fails(OWNER(node, pgev_call, link)))
            list_append(&chained, node);
    if (chained.next != chained.prev)
        send_chain(s, &chained, now);
    else if (!list_empty(&chained))
        list_prepend(calls, chained.next);
    if (calls->next != calls->prev)
        conn_gather(&s->conn);
    for (pgev_call *call; (call = call_first(calls));) {
        begin_segment(s, false, now);
        pipeline_verify(s, call, now);
        send_call(s, call, now);
        pipeline_sync(s, end_single);
    }
}

void group_commit_send(server *s, list *calls, double now) {
    size_t count = 0;
    begin_segment(s, true, now);
    pipeline_verify_all(s, calls, now);
    for (pgev_call *call; (call = call_first(calls)); count++) {
        send_call(s, call, now);
        CONTEXT_COUNT(s->context, group_commit_total);
    }
    prepared_send_own(s, OWN_COMMIT, NULL);
    pending_push(s, (step){.read = read_commit, .tag = count});
    pipeline_sync(s, end_chain);
}
