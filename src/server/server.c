#include "server/server.h"

#include <assert.h>

#include "base/error.h"

void server_set_init(server_set *set, context *ctx, pgev_loop *loop, const server_events *events,
                     bool blocking) {
    *set = (server_set){.events = events, .blocking = blocking};
    logger_init(&set->logger, ctx, loop);
    list_init(&set->idle);
    list_init(&set->stopped);
    if (blocking == (ctx->config->mode != PGEV_MODE_ASYNC))
        set->least = (size_t)ctx->config->min_size;
}

void server_set_free(server_set *set) {
    logger_stop(&set->logger);
    buf_free(&set->orphans);
}

/* Each new connection takes them all, so there are never more than the set has connections. */
void server_set_add_orphan(server_set *set, const orphan *o) {
    buf_append(&set->orphans, o, sizeof *o);
}

bool server_set_take_orphan(server_set *set, orphan *o) {
    if (!set->orphans.size)
        return false;
    set->orphans.size -= sizeof *o;
    memcpy(o, set->orphans.data + set->orphans.size, sizeof *o);
    return true;
}

void server_init(server *s, server_set *set, struct transaction_state *transaction,
                 struct executor *executor) {
    *s = (server){.set = set,
                  .context = set->logger.context,
                  .loop = set->logger.loop,
                  .transaction = transaction,
                  .executor = executor};
    list_init(&s->link);
    list_init(&s->calls);
    list_init(&s->fence.link);
    set->in_state[SERVER_CLOSED]++;
}

/* ---- Its state ---- */

#define TO(state) (1u << (state))

void server_move(server *s, server_state to) {
    enum {
        WHEN_DONE = TO(SERVER_RESETTING) | TO(SERVER_IDLE) | TO(SERVER_CLOSED)
    };
    static const unsigned allowed[SERVER_STATES] = {
        [SERVER_CLOSED] = TO(SERVER_CONNECTING),
        [SERVER_CONNECTING] = TO(SERVER_RESETTING) | TO(SERVER_CLOSED),
        [SERVER_IDLE] =
            TO(SERVER_EXCLUSIVE) | TO(SERVER_PIPELINED) | TO(SERVER_RESETTING) | TO(SERVER_CLOSED),
        [SERVER_EXCLUSIVE] = TO(SERVER_LEASED) | WHEN_DONE,
        [SERVER_PIPELINED] = WHEN_DONE,
        [SERVER_LEASED] = TO(SERVER_EXCLUSIVE),
        [SERVER_RESETTING] = TO(SERVER_IDLE) | TO(SERVER_CLOSED),
    };
    server_state from = s->state;
    assert(allowed[from] & TO(to));
    (void)allowed;
    s->set->in_state[from]--;
    s->set->in_state[to]++;
    s->state = to;
    if (to == SERVER_IDLE)
        list_prepend(&s->set->idle, &s->link);
    else
        list_remove(&s->link);
    s->stalled = false;
    fence_lift(&s->fence);
    s->set->events->moved(s, from);
    s->guarded &= to == SERVER_EXCLUSIVE || to == SERVER_PIPELINED;
    if (!server_is_busy(s))
        s->barrier = s->close_needed = false;
}

void server_use_exclusively(server *s, bool guarded) {
    if (s->state != SERVER_EXCLUSIVE)
        server_move(s, SERVER_EXCLUSIVE);
    s->guarded = guarded;
}

void server_use_for_pipeline(server *s, pipeline_kind kind, bool guarded) {
    if (s->state != SERVER_PIPELINED)
        server_move(s, SERVER_PIPELINED);
    s->carries = kind;
    s->guarded = guarded;
}

void server_note_stalled(server *s) {
    s->stalled = true;
}

void server_close_when_done(server *s) {
    s->close_needed = true;
}

void server_raise_barrier(server *s) {
    s->barrier = true;
}

/* ---- Timing ---- */

void server_note_opened(server *s, double sent) {
    s->set->round_trip = s->heard - sent;
    s->used = s->heard;
}

void server_note_used(server *s, double now) {
    s->used = now;
}

void server_note_heard(server *s) {
    s->heard_before = s->heard;
    s->heard = pgev_now();
    s->barrier &= s->pending.segments > 0;
    s->stalled &= s->state == SERVER_EXCLUSIVE; /* where the same call goes on */
}

/* Only a new connection may raise it, or steady slow work would pass for distance. */
void server_note_answer_time(server *s, double ms) {
    if (ms < s->set->round_trip)
        s->set->round_trip = ms;
}

/* ---- Its calls ---- */

void server_attach(server *s, pgev_call *call) {
    list_append(&s->calls, &call->link);
    call_assign(call, s);
    s->awaited++;
    s->expected_ms += call->expected_ms;
    s->used = s->heard > call->started ? s->heard : call->started;
}

void server_attach_exclusive(server *s, pgev_call *call) {
    server_attach(s, call);
    s->call = call;
}

void server_note_caller_left(server *s) {
    s->awaited--;
}

static void detach(pgev_call *call, bool has_run) {
    server *s = call->server;
    if (!list_empty(&call->notices))
        log_release_notices(&s->set->logger, &call->notices, has_run);
    list_remove(&call->link);
    call_unassign(call);
    s->awaited -= !call_is_done(call);
    s->expected_ms = list_empty(&s->calls) ? 0 : s->expected_ms - call->expected_ms;
    if (s->call == call)
        s->call = NULL;
}

static void count_late(server *s, const pgev_call *call, const pgev_error *answer) {
    bool stopped = answer && error_is(answer, "57014");
    pgev_code left = call->error->code;
    if (call->sent == 0 || (left != PGEV_E_TIMEOUT && (left != PGEV_E_CANCELLED || stopped)))
        return;
    CONTEXT_COUNT(s->context, late_result_total);
    log_warn(&s->set->logger, LOG_LATE_RESULT, "a call %s, and its late result was dropped: %s",
             left == PGEV_E_TIMEOUT ? "timed out" : "was cancelled",
             stopped  ? "the server had stopped the statement"
             : answer ? answer->message
                      : "it had succeeded");
}

void server_conclude(pgev_call *call, pgev_error *error) {
    server *s = call->server;
    detach(call, true);
    if (call_is_done(call)) {
        count_late(s, call, error);
        pgev_error_free(error);
        call_collect(call);
        return;
    }
    if (error && error->code == PGEV_E_TIMEOUT)
        CONTEXT_COUNT(s->context, timeout_total);
    call_finish(call, error);
}

void server_requeue(pgev_call *call) {
    detach(call, call->state == CALL_RESOLVING);
    if (call_is_done(call))
        call_collect(call);
    else
        call_requeue(call);
}
