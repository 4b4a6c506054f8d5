#include "exec/pipeline.h"

#include "base/error.h"
#include "catalog/queries.h"
#include "exec/execute.h"
#include "exec/outcome.h"

/* ---- Sending ---- */

/* A call whose parameters do not fit goes back. By itself it can learn a missing type, or get the
 * error. */
static void encode(server *s, pgev_call *call) {
    pgev_error *error = NULL;
    call_note_encoded(call, execute_encoded_size(s));
    if (call->role == ROLE_DESCRIBES)
        return;
    bool doubted = call_doubt_parameter_fields(call, 0, call->count);
    for (size_t i = 0; !doubted && !error && i < call->count; i++)
        error = execute_encode(s, call, i);
    if (!doubted && !error)
        return;
    pgev_error_free(error);
    call_learn(call, CALL_ALONE);
    for (pgev_call *twin; (twin = call_next_twin(call, call));) {
        server_attach(s, twin);
        server_requeue(twin);
    }
    server_attach(s, call);
    server_requeue(call);
}

void pipeline_send(server *s, pipeline_kind kind, bool guarded, list *calls, double now) {
    static void (*const senders[PIPELINE_KINDS])(server *, list *, double) = {
        [PIPELINE_READS] = read_group_send,
        [PIPELINE_WRITES] = write_chain_send,
        [PIPELINE_FENCED] = write_chain_send,
        [PIPELINE_GROUP_COMMIT] = group_commit_send};
    server_use_for_pipeline(s, kind, guarded);
    LIST_EACH (node, calls)
        encode(s, OWNER(node, pgev_call, link));
    if (!list_empty(calls))
        senders[kind](s, calls, now);
    execute_discard_parameters(s);
    conn_flush(&s->conn);
}

void pipeline_add_proofs(server *s, const pgev_call *call) {
    for (size_t i = 0; i < call->count && call->role != ROLE_DESCRIBES; i++)
        if (call_relies_on(call, call->parts[i].stmt))
            verify_add(s, call->parts[i].stmt);
}

void pipeline_add_all_proofs(server *s, const list *calls) {
    LIST_EACH (node, calls)
        pipeline_add_proofs(s, OWNER(node, pgev_call, link));
}

void pipeline_attach(server *s, pgev_call *call, call_role role, double now) {
    server_attach(s, call);
    call_note_sent(call, now);
    call_note_segment(call, s->pending.synced, role);
}

void pipeline_sync(server *s, segment_end *end) {
    session_note_transaction_end(s);
    pending_sync(s, end, s->pending.synced);
}

/* ---- Answers ---- */

pgev_call *pipeline_first_of(const server *s, size_t segment) {
    pgev_call *call = call_first(&s->calls);
    return call && call->segment == segment ? call : NULL;
}

void pipeline_put_back(server *s, pgev_call *call) {
    if (pgev_now() - call->sent > s->set->round_trip + PIPELINE_MS)
        call_learn(call, CALL_HELD_UP);
    server_requeue(call);
}

/* From the last to the first, since each goes to the front of its queue. */
void pipeline_requeue(server *s, size_t segment, unsigned lessons) {
    list *node = &s->calls;
    while (node->next != &s->calls && OWNER(node->next, pgev_call, link)->segment == segment)
        node = node->next;
    for (list *before; node != &s->calls; node = before) {
        before = node->prev;
        call_learn(OWNER(node, pgev_call, link), lessons);
        pipeline_put_back(s, OWNER(node, pgev_call, link));
    }
}

bool pipeline_failed_by_itself(server *s, size_t segment, const segment_error *f) {
    /* An earlier pipeline has failed, and left the session in its transaction. */
    bool skipped = error_is(f->error, "25P02");
    if (f->call &&
        (f->role == STEP_WORK || f->role == STEP_MERGED || (f->role == STEP_SETTINGS && !skipped)))
        return false;
    /* A fence that cannot take its mark, for want of a privilege or of memory, would fail again. */
    bool late = f->role == STEP_DEADLINE &&
                (error_is(f->error, CHECK_SQLSTATE) || error_is(f->error, "57014"));
    if (skipped || late || (verify_failed(f) && verify_note_failure(s, f))) {
        pipeline_requeue(s, segment, skipped || !verify_failed(f) ? 0 : CALL_UNPROVEN);
        return true;
    }
    /* Nobody's fault, and it may well happen again. Alone, each call gets an outcome of its own. */
    if (!f->at_sync && !error_is(f->error, "57014"))
        server_close_when_done(s);
    for (pgev_call *call; (call = pipeline_first_of(s, segment));)
        outcome_not_its_fault(call, f);
    return true;
}

/* A connection that is never idle would not otherwise notice that its server has changed role. */
void pipeline_check_target(server *s) {
    if (!dialed_on_target(&s->conn.link))
        server_close_when_done(s);
}
