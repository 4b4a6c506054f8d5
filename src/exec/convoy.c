#include "exec/convoy.h"

#include "call/encode_hook.h"
#include "exec/exclusive.h"
#include "exec/execute.h"
#include "exec/outcome.h"
#include "transaction/lease.h"

/* ---- Answers ---- */

/* In a transaction, nothing that follows a statement can undo its result. */
static void conclude_first(server *s) {
    outcome_success(call_first(&s->calls));
}

/* Puts back all but the first, from the last on, since each goes to the front of the queue. */
static void put_back_others(server *s, size_t count, unsigned lessons) {
    for (; count > 1; count--) {
        pgev_call *call = OWNER(s->calls.prev, pgev_call, link);
        call_learn(call, lessons);
        server_requeue(call);
    }
}

static void end_undone_check(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (f->error)
        lease_fail_transaction(s, f->error);
}

/* None has run, so they start again, and the transaction loses nothing. */
static void start_again(server *s, size_t count, bool check_in_savepoint, const segment_error *f) {
    unsigned lessons = verify_note_failure(s, f) ? CALL_UNPROVEN : CALL_FRESH;
    put_back_others(s, count, lessons);
    call_learn(call_first(&s->calls), lessons);
    server_requeue(call_first(&s->calls));
    if (!check_in_savepoint) {
        savepoint_undo_later(s, 1);
        return;
    }
    exclusive_undo_check(s);
    pending_sync(s, end_undone_check, 0);
    conn_flush(&s->conn);
    server_raise_barrier(s);
}

static void end_convoy(server *s, size_t check_in_savepoint, const segment_error *f) {
    size_t count = 0;
    LIST_EACH (node, &s->calls)
        count++;
    pgev_call *call = call_first(&s->calls);
    if (!f->error)
        return;
    if (!call) {
        lease_fail_transaction(s, f->error);
    } else if (verify_failed(f)) {
        start_again(s, count, check_in_savepoint, f);
    } else {
        put_back_others(s, count, 0);
        if (f->call || s->state != SERVER_LEASED || !transaction_survives(s, call, f))
            outcome_failure(call, f, false);
    }
}

/* ---- Sending ---- */

static bool is_ready(server *s, pgev_call *call, const pgev_call *first, double now) {
    if (!call->kind->shares || call->state != CALL_QUEUED || !call->count ||
        call->count > PIPELINE_STATEMENTS || call->param_bytes > PIPELINE_BYTES / 16 ||
        call->flags & PGEV_ALONE || call->lessons & (CALL_ALONE | CALL_FRESH) ||
        (call->sql_flags & ~(unsigned)SQL_PRESENT) != SQL_PLANNED ||
        call->server_ms != first->server_ms || call->settings != call->lease->settings)
        return false;
    call_refresh_statements(call);
    call_set_trust(call, call_may_trust(call, now));
    call_note_encoded(call, execute_encoded_size(s));
    for (size_t i = 0; i < call->count; i++)
        if (!(call->parts[i].stmt->scan.flags & SQL_PLANNED) ||
            call_needs_description(call, i, call->trusts) || encode_hook_is_due(call, i))
            return false;
    pgev_error *error = NULL;
    bool doubted = call_doubt_parameter_fields(call, 0, call->count);
    for (size_t i = 0; !doubted && !error && i < call->count; i++)
        error = execute_encode(s, call, i);
    pgev_error_free(error); /* by itself it will get that again */
    return !doubted && !error;
}

/* Moves the calls that can go from the lease's queue to the list, which starts with the first. */
static void gather(server *s, pgev_call *first, list *calls, double now) {
    queue *waiting = &first->lease->waiting;
    size_t statements = first->count;
    list_append(calls, &first->link);
    for (pgev_call *call; (call = call_first(&waiting->calls));) {
        if ((statements += call->count) > PIPELINE_STATEMENTS ||
            execute_encoded_size(s) > PIPELINE_BYTES || !is_ready(s, call, first, now))
            break;
        queue_leave(call);
        call_note_started(call, call->submitted);
        list_append(calls, &call->link);
    }
}

/* A caller's own timer must not run out while its answer only waits for a later statement. */
static bool needs_prompt_answer(const pgev_call *call, const pgev_call *next) {
    const history *h = next ? &next->parts[0].stmt->history : NULL;
    return h && (call->server_ms != TIMEOUT_DEFAULT || h->slow ||
                 history_expected_ms(h, false) > PIPELINE_MS);
}

static void send_all(server *s, list *calls, double now) {
    pgev_call *first = call_first(calls);
    bool has_work = s->session.in_transaction, possible = prepared_are_possible(s);
    transaction_enter(s, first->server_ms, false);
    LIST_EACH (node, calls) {
        const pgev_call *call = OWNER(node, pgev_call, link);
        for (size_t i = 0; i < call->count; i++)
            if (exclusive_needs_verifying(s, call, call->parts[i].stmt))
                verify_add(s, call->parts[i].stmt);
    }
    bool in_savepoint = verify_send(s, first, possible ? STAMP_RULES : STAMP_SHAPE, has_work, now);
    for (pgev_call *call; (call = call_first(calls));) {
        server_attach(s, call);
        call_note_sent(call, now);
        execute_seek(s, call->encoded_at);
        for (size_t i = 0; i < call->count; i++)
            execute_send(s, call, i, possible);
        pending_on_success(s, conclude_first);
        if (needs_prompt_answer(call, call_first(calls)))
            conn_ask_flush(&s->conn);
    }
    pending_sync(s, end_convoy, in_savepoint);
    conn_flush(&s->conn);
    server_raise_barrier(s);
}

bool convoy_start(pgev_call *first, server *s) {
    if (!first->in_transaction || !first->lease->waiting.size || !s->context->config->pipeline ||
        s->session.renamed)
        return false;
    double now = pgev_now();
    list calls;
    list_init(&calls);
    execute_discard_parameters(s);
    if (is_ready(s, first, first, now))
        gather(s, first, &calls, now);
    bool has_company = calls.next != calls.prev;
    if (has_company)
        send_all(s, &calls, now);
    else
        list_remove(&first->link);
    execute_discard_parameters(s);
    return has_company;
}
