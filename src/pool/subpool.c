#include "pool/subpool.h"

#include <math.h>

#include "base/error.h"
#include "call/report.h"
#include "server/review.h"

enum {
    LOOK_AGAIN_MS = 50,
    REFILL_AFTER_MS = 5,
    /* An inspection, with the sentinels that follow it, takes the server a fortieth of the time
     * that it is charged. A new pool may run up this much debt. */
    INSPECTION_CHARGE_MS = 400,
    INSPECTION_CREDIT_MS = 16 * INSPECTION_CHARGE_MS
};

static void fail_waiters(subpool *sub, const pgev_error *why) {
    for (queue *q = sub->queues; q < sub->queues + QUEUES; q++)
        queue_fail(q, why);
}

/* ---- Waiting calls ---- */

static queue *queue_for(subpool *sub, send_mode mode) {
    static const queue_name names[] = {
        [SEND_SLOW] = QUEUE_SLOW,          [SEND_TRIAL] = QUEUE_SLOW,
        [SEND_ALONE] = QUEUE_ALONE,        [SEND_LEASE] = QUEUE_ALONE,
        [SEND_DESCRIBE] = QUEUE_READS,     [SEND_READ] = QUEUE_READS,
        [SEND_WRITE] = QUEUE_WRITES,       [SEND_FENCED] = QUEUE_WRITES,
        [SEND_GROUP_COMMIT] = QUEUE_WRITES};
    return &sub->queues[names[mode]];
}

static void note_short_call(subpool *sub, const candidate *c, double now) {
    uint64_t id = c->call->count ? c->call->parts[0].stmt->id : UINT64_MAX;
    if (id != sub->last_short_id)
        sub->last_other_short = sub->last_short;
    sub->last_short_id = id;
    sub->last_short = now;
    if (c->mode != SEND_READ)
        return;
    sub->last_read = now;
    sub->usual_read_ms += (c->cost.ms - sub->usual_read_ms) / PIPELINE_STATEMENTS;
}

/* A statement that locks rows may stall on just one, so its calls for other rows are rivals too. */
double subpool_last_rival(const subpool *sub, const pgev_call *call) {
    const stmt *st = call->count ? call->parts[0].stmt : NULL;
    bool is_same = st && st->id == sub->last_short_id && !stmt_is_known_to_lock_rows(st);
    return is_same ? sub->last_other_short : sub->last_short;
}

static void enqueue(pgev_call *call, void (*push)(queue *q, pgev_call *call), double now) {
    subpool *sub = subpool_of(call);
    if (call->kind->start_at_once) {
        call->kind->start_at_once(call);
        return;
    }
    candidate c = send_mode_of(call, &sub->servers, now);
    if (c.mode > SEND_TRIAL && sub->context->config->pipeline && !sub->servers.blocking)
        note_short_call(sub, &c, now);
    push(queue_for(sub, c.mode), call);
    subpool_wake(sub);
}

void subpool_check_fork(subpool *sub) {
    if (sub->generation == loop_generation(sub->loop))
        return;
    sub->generation = loop_generation(sub->loop);
    pgev_error why = {.code = PGEV_E_CONNECTION_LOST,
                      .message = "the call belongs to the parent process",
                      .maybe_applied = true};
    turns_fail_waiters(sub->turns, &why);
    EACH_SERVER (s, sub)
        server_close(s, &why);
    fail_waiters(sub, &why);
}

void subpool_adopt(subpool *sub, pgev_call *call) {
    call_set_owner(call, &sub->owner, sub->context);
    sub->unfinished++;
}

void subpool_submit(pgev_call *call, double budget_ms) {
    subpool *sub = subpool_of(call);
    const pgev_config *config = sub->context->config;
    subpool_check_fork(sub);
    /* One that waits for its turn is on none of the queues. */
    if ((call->order_key ? sub->unfinished - 1 : subpool_waiting(sub)) >=
        (size_t)config->max_pending) {
        call_finish(call, context_overflow_error(sub->context));
        return;
    }
    call_accept(call, budget_ms, (double)config->acquire_timeout_ms);
    pgev_error *refusal =
        call_awaits_turn(call) ? turn_take(sub->turns, call, sub->servers.blocking) : NULL;
    if (refusal)
        call_finish(call, refusal);
    else if (!call_awaits_turn(call))
        enqueue(call, queue_push, call->submitted);
}

candidate subpool_assess(pgev_call *call, double now) {
    subpool *sub = subpool_of(call);
    bool is_stale = call->queue->lane >= 0 && call_needs_refresh(call);
    if (is_stale) {
        queue_leave(call);
        call_refresh_statements(call);
    }
    candidate c = send_mode_of(call, &sub->servers, now);
    if (queue_for(sub, c.mode) == call->queue)
        return c;
    queue_push(queue_for(sub, c.mode), call);
    return (candidate){0};
}

/* Any lane's statement may have become quick, so each is looked at. */
static candidate find_trial(subpool *sub, double now) {
    const list *lanes = &sub->queues[QUEUE_SLOW].calls, *passed = lanes;
    candidate trial = {0};
    while (passed->next != lanes) {
        candidate c = subpool_assess(OWNER(passed->next, pgev_call, link), now);
        passed = c.call ? passed->next : passed;
        trial = c.call && c.mode == SEND_TRIAL && !trial.call ? c : trial;
    }
    return trial;
}

lineup subpool_line_up(subpool *sub, double now) {
    lineup next;
    for (bool any_moved = true; any_moved;) {
        any_moved = false;
        next.trial = find_trial(sub, now);
        for (queue_name name = 0; name < QUEUES; name++) {
            pgev_call *first;
            next.firsts[name].call = NULL;
            while ((first = call_first(&sub->queues[name].calls)) &&
                   !(next.firsts[name] = subpool_assess(first, now)).call)
                any_moved = true;
        }
    }
    return next;
}

void subpool_note_start(subpool *sub, pgev_call *call, double now) {
    queue **order = sub->turn_order;
    for (size_t i = 0; i + 1 < QUEUES; i++) {
        if (order[i] == call->queue) {
            order[i] = order[i + 1];
            order[i + 1] = call->queue;
        }
    }
    if (call->queue != &sub->queues[QUEUE_SLOW])
        return;
    queue_rotate(call);
    sub->slow_began = now;
}

void subpool_take(pgev_call *call, double now) {
    queue_leave(call);
    if (call_note_started(call, now))
        CONTEXT_COUNT(call->context, acquire_total);
}

/* ---- Errands ---- */

size_t subpool_probes_wanted(const subpool *sub) {
    size_t count = 0;
    if (sub->servers.in_state[SERVER_PIPELINED])
        EACH_SERVER (s, sub)
            count += s->stalled && fence_holds_calls_up(s);
    return count;
}

bool subpool_has_errands(const subpool *sub) {
    return isfinite(subpool_inspection_at(sub)) || subpool_probes_wanted(sub);
}

bool subpool_is_inspecting(const subpool *sub) {
    EACH_SERVER (s, sub)
        if (s->executor->inspector.scope && !s->call)
            return true;
    return false;
}

/* Under load each waits longer than the last, so that it finds more names to read at once. */
double subpool_inspection_at(const subpool *sub) {
    if (!cache_needs_inspection(&sub->context->cache) || sub->context->phase != POOL_OPEN ||
        subpool_is_inspecting(sub))
        return INFINITY;
    double debt = sub->inspection_debt_ms;
    return sub->inspected +
           fmax(debt - INSPECTION_CREDIT_MS, sub->unfinished > sub->size ? debt / 16 : 0);
}

void subpool_note_inspection(subpool *sub, double now) {
    double charge = INSPECTION_CHARGE_MS + (double)sub->context->cache.own->mirror.known_count / 2;
    sub->inspection_debt_ms = fmax(sub->inspection_debt_ms - (now - sub->inspected), 0) + charge;
    sub->inspected = now;
}

bool subpool_gains_by_proof(const pgev_call *call) {
    const subpool *sub = subpool_of(call);
    return verify_pays_alone(&sub->servers, sub->context->allows, call->parts[0].stmt) ||
           (sub->context->config->pipeline && !sub->servers.blocking && !call->lease &&
            sub->unfinished > 1);
}

/* ---- As the owner of calls ---- */

static void on_requeue(pgev_call *call) {
    if (call->lease)
        queue_push_front(&call->lease->waiting, call);
    else
        enqueue(call,
                call->lessons & CALL_CUT || call->started == 0 ? queue_push : queue_push_front,
                pgev_now());
}

static void on_finished(pgev_call *call, pgev_lease *lease) {
    subpool *sub = subpool_of(call);
    if (call->server)
        server_note_caller_left(call->server);
    sub->unfinished--;
    if (sub->context->phase != POOL_OPEN || cache_needs_inspection(&sub->context->cache))
        subpool_wake(sub);
    if (!call->kind->leases)
        context_count_latency(sub->context, call->ended - call->submitted);
    report_call(call, &sub->servers.logger);
    if (lease && call->error)
        lease_note_failure(lease, call);
}

static void abandon(pgev_call *call, pgev_error *error) {
    server *s = call->server ? call->server : call->lease ? call->lease->server : NULL;
    call_finish(call, error);
    if (s && s->call == call)
        call->kind->resume(call, s);
    if (s)
        server_review(s);
}

static pgev_error *why_unsent(const pgev_call *call, bool past_deadline) {
    const subpool *sub = subpool_of(call);
    const growth *g = &sub->growth;
    bool connected = server_set_open(&sub->servers);
    double ms = pgev_call_ms(call);
    if (call_awaits_turn(call))
        return error_new(PGEV_E_TIMEOUT,
                         "timed out after %.0f ms, waiting for earlier calls with its order_key",
                         ms);
    if (g->error && (g->failed >= call->submitted || !connected))
        return error_copy(g->error);
    if (past_deadline)
        return error_new(PGEV_E_TIMEOUT, "timed out after %.0f ms, waiting for a connection", ms);
    if (!connected && !list_empty(&sub->context->password_requests))
        return error_new(PGEV_E_CONNECTION_FAILED,
                         "could not connect within %.0f ms: the password function has not returned",
                         ms);
    if (!connected)
        return error_new(PGEV_E_CONNECTION_FAILED, "could not connect within %.0f ms", ms);
    return error_new(PGEV_E_POOL_EXHAUSTED,
                     "no connection was free within %.0f ms (acquire_timeout_ms)", ms);
}

/* A call's one timer first marks the acquire timeout, and then its deadline. */
static void on_expire(pgev_call *call) {
    subpool *sub = subpool_of(call);
    double now = pgev_now();
    bool past_deadline = now >= call->deadline;
    /* It got its connection in time, or its wait is not for one. */
    if (!past_deadline && (call->started > 0 || call->order_key)) {
        call_look_again(call, call->deadline);
        return;
    }
    if (!past_deadline && growth_is_starting(sub, now)) {
        call_look_again(call, now + LOOK_AGAIN_MS);
        return;
    }
    bool unsent = !call->server && !call->lease;
    pgev_error *error = unsent ? why_unsent(call, past_deadline)
                               : error_new(PGEV_E_TIMEOUT, "timed out after %.0f ms",
                                           call->deadline - call->submitted);
    if (error->code == PGEV_E_TIMEOUT)
        CONTEXT_COUNT(sub->context, timeout_total);
    if (unsent && call->started == 0)
        CONTEXT_COUNT(sub->context, acquire_timeout_total);
    if (call->server)
        server_set_doubt(&sub->servers, call->started);
    abandon(call, error);
}

/* ---- Its connections' events ---- */

static subpool *home_of(const server *s) {
    return OWNER(s->set, subpool, servers);
}

static void on_moved(server *s, server_state from) {
    subpool *sub = home_of(s);
    bool is_free = s->state == SERVER_IDLE || s->state == SERVER_CLOSED;
    if (from == SERVER_EXCLUSIVE && s->guarded) /* trials get a quarter of the reserve's time */
        sub->trial_after = pgev_now() + 3 * (pgev_now() - sub->slow_began);
    if (is_free)
        savepoint_forget(s);
    if (s->state == SERVER_CLOSED)
        executor_free(s->executor);
    /* Once a lease has ended, the next may start behind its COMMIT. */
    if ((is_free || from == SERVER_LEASED) &&
        (subpool_waiting(sub) || sub->context->phase != POOL_OPEN || subpool_has_errands(sub)))
        subpool_wake(sub);
    else if (growth_is_short(sub)) /* not at once, in case each new one is closed too */
        subpool_wake_at(sub, pgev_now() + REFILL_AFTER_MS);
}

static void on_stalled(server *s) {
    subpool_wake(home_of(s));
}

static void on_connected(server *s) {
    growth_note_connected(home_of(s));
}

static void on_connect_failed(server *s, pgev_error *error, bool permanent) {
    subpool *sub = home_of(s);
    growth_note_failure(sub, error);
    if (permanent && !server_set_open(&sub->servers))
        fail_waiters(sub, error);
}

/* ---- Lifetime ---- */

static void on_alarm(loop_timer *timer) {
    subpool_wake(OWNER(timer, subpool, alarm));
}

void subpool_wake_at(subpool *sub, double at) {
    if (sub->alarm.at == 0 || at < sub->alarm.at)
        loop_timer_start(sub->loop, &sub->alarm, at);
}

bool subpool_init(subpool *sub, context *ctx, turns *order, pgev_loop *loop, bool blocking,
                  void (*dispatch)(loop_task *task)) {
    static const server_events events = {.moved = on_moved,
                                         .stalled = on_stalled,
                                         .connected = on_connected,
                                         .connect_failed = on_connect_failed,
                                         .run_lease = lease_run_next,
                                         .lose_lease = lease_lose};
    *sub = (subpool){.owner = {.expire = on_expire,
                               .finished = on_finished,
                               .abandon = abandon,
                               .requeue = on_requeue},
                     .context = ctx,
                     .turns = order,
                     .last_short = -INFINITY,
                     .last_other_short = -INFINITY,
                     .last_read = -INFINITY,
                     .loop = loop_retain(loop),
                     .alarm.fire = on_alarm,
                     .generation = loop_generation(loop)};
    server_set_init(&sub->servers, ctx, loop, &events, blocking);
    _Static_assert((int)QUEUE_ALONE == STMT_LANES, "a statement has a lane for each fair queue");
    for (int name = 0; name < QUEUES; name++) {
        queue_init_fair(&sub->queues[name], name < STMT_LANES ? name : -1);
        sub->turn_order[name] = &sub->queues[name];
    }
    loop_task_init(&sub->dispatcher, dispatch);
    sub->members = calloc((size_t)ctx->config->pool_size, sizeof(member));
    if (!sub->members)
        return false;
    sub->size = (size_t)ctx->config->pool_size;
    for (member *m = sub->members; m < sub->members + sub->size; m++) {
        server_init(&m->server, &sub->servers, &m->transaction, &m->executor);
        lifecycle_init(&m->server);
    }
    if (growth_is_short(sub))
        subpool_wake(sub);
    return true;
}

bool subpool_drained(const subpool *sub, bool of_leases) {
    size_t leased = sub->servers.in_state[SERVER_LEASED];
    return sub->unfinished == 0 && server_set_busy(&sub->servers) == (of_leases ? 0 : leased);
}

void subpool_close(subpool *sub, const pgev_error *why) {
    EACH_SERVER (s, sub)
        server_close(s, why);
    fail_waiters(sub, why);
    loop_timer_stop(sub->loop, &sub->alarm);
    loop_task_stop(&sub->dispatcher);
}

void subpool_free(subpool *sub) {
    server_set_free(&sub->servers);
    growth_free(&sub->growth);
    free(sub->members);
    pgev_loop_free(sub->loop);
}
