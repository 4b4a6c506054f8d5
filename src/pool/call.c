#include "pool/call.h"

#include <assert.h>
#include <math.h>

#include "base/error.h"
#include "pool/lease.h"
#include "pool/pool.h"

/* ---- Queues ---- */

void queue_init(queue *q) {
    list_init(&q->calls);
    q->size = 0;
}

void queue_leave(pgev_call *call) {
    if (!call->queue)
        return;
    list_remove(&call->link);
    call->queue->size--;
    call->queue = NULL;
}

void queue_push(queue *q, pgev_call *call) {
    queue_leave(call);
    list_append(&q->calls, &call->link);
    call->queue = q;
    q->size++;
}

void queue_push_front(queue *q, pgev_call *call) {
    queue_push(q, call);
    list_prepend(&q->calls, &call->link);
}

void queue_fail(queue *q, const pgev_error *error) {
    for (pgev_call *call; (call = call_first(&q->calls));) {
        call->at_risk |= error->maybe_applied;
        call_finish(call, error_copy(error));
    }
}

/* ---- Beginning and end ---- */

static void release_loop(pgev_call *call) {
    if (call->holds_loop)
        loop_unhold(call->loop);
    call->holds_loop = false;
}

static void stop_waiting(pgev_call *call) {
    call->delivered = true;
    if (call->awaited)
        *call->awaited = true;
    call->awaited = NULL;
}

static void deliver(loop_task *task) {
    pgev_call *call = OWNER(task, pgev_call, delivery);
    stop_waiting(call);
    if (call->done)
        call->done(call, call->data);
}

static void on_timer(loop_timer *timer) {
    pgev_call *call = OWNER(timer, pgev_call, timer);
    if (call->kind->expire)
        call->kind->expire(call);
    else
        lane_expire(call);
}

pgev_call *call_new(pgev_loop *loop, const call_kind *kind, const pgev_options *options,
                    size_t count, size_t extra) {
    pgev_call *call = malloc(sizeof *call + count * sizeof(part) + extra);
    if (!call)
        return NULL;
    *call = (pgev_call){.kind = kind,
                        .loop = loop_retain(loop),
                        .timer.fire = on_timer,
                        .submitted = pgev_now(),
                        .count = count};
    memset(call->parts, 0, count * sizeof(part));
    list_init(&call->link);
    loop_task_init(&call->delivery, deliver);
    if (options) {
        call->done = options->done;
        call->data = options->data;
        call->flags = options->flags;
    }
    return call;
}

void call_accept(pgev_call *call, double ms, double look_ms) {
    call->holds_loop = true;
    loop_hold(call->loop);
    call->deadline = ms < 0 ? INFINITY : call->submitted + ms;
    if (look_ms >= 0 && (ms < 0 || look_ms < ms))
        loop_timer_start(call->loop, &call->timer, call->submitted + look_ms);
    else if (ms >= 0)
        loop_timer_start(call->loop, &call->timer, call->deadline);
}

void call_finish(pgev_call *call, pgev_error *error) {
    assert(!call->finished);
    call->finished = true;
    call->ended = pgev_now();
    if (call->verdict) {
        pgev_error_free(error);
        error = call->verdict;
    }
    call->error = error ? error_place(error, error->index, call->at_risk) : NULL;
    queue_leave(call);
    loop_timer_stop(call->loop, &call->timer);
    loop_defer(call->loop, &call->delivery);
    release_loop(call);
    if (call->slot)
        call->slot->awaited--;
    if (call->lane)
        pool_count_finished(call);
    pgev_lease *lease = call->lease;
    call->lease = NULL;
    if (lease && error)
        lease_note_failure(lease, call);
}

void call_abandon(pgev_call *call, pgev_error *error) {
    slot *s = call->slot ? call->slot : call->lease ? call->lease->slot : NULL;
    call_finish(call, error);
    if (s && s->call == call)
        call->kind->resume(call, s);
    if (s)
        slot_review(s);
}

void call_clear_results(pgev_call *call) {
    for (size_t i = 0; i < call->count; i++) {
        PQclear(call->parts[i].result.rows);
        call->parts[i].result = (pgev_result){0};
    }
    call->affected = 0;
    call->result_bytes = 0;
}

void call_collect(pgev_call *call) {
    if (!call->freed || call->slot)
        return;
    for (size_t i = 0; i < call->count; i++) {
        PQclear(call->parts[i].result.rows);
        stmt_release(call->parts[i].stmt);
    }
    if (call->known)
        types_release(call->known);
    if (call->bytes.data)
        buf_free(&call->bytes);
    pgev_error_free(call->error);
    pgev_loop_free(call->loop);
    free(call);
}

/* ---- The caller's side ---- */

void pgev_call_cancel(pgev_call *call) {
    if (!call->finished)
        call_abandon(call, error_new(PGEV_E_CANCELLED, "the call was cancelled"));
}

void pgev_call_free(pgev_call *call) {
    if (!call)
        return;
    pgev_call_cancel(call);
    loop_task_stop(&call->delivery);
    stop_waiting(call);
    if (call->product)
        call->kind->discard(call->product);
    call->freed = true;
    call_collect(call);
}

bool pgev_call_wait(pgev_call *call) {
    bool done = call->delivered; /* not the call's own flag: its callback may free it */
    if (done)
        return true;
    call->awaited = &done;
    if (!loop_wait(call->loop, &done))
        call->awaited = NULL;
    return done;
}

const pgev_error *pgev_call_error(const pgev_call *call) {
    return call->error;
}

double pgev_call_ms(const pgev_call *call) {
    return (call->finished ? call->ended : pgev_now()) - call->submitted;
}

double pgev_call_wait_ms(const pgev_call *call) {
    return call->started > 0 ? fmax(call->started - call->submitted, 0) : pgev_call_ms(call);
}

static bool succeeded(const pgev_call *call) {
    return call->finished && !call->error;
}

void *call_take_product(pgev_call *call, bool of_right_kind) {
    if (!of_right_kind || !succeeded(call))
        return NULL;
    void *product = call->product;
    call->product = NULL;
    return product;
}

int64_t pgev_call_affected(const pgev_call *call) {
    return succeeded(call) ? call->affected : 0;
}

const pgev_result *pgev_call_result(const pgev_call *call, size_t index) {
    return succeeded(call) && index < call->count ? &call->parts[index].result : NULL;
}

static const call_kind sleeping = {.expire = pgev_wake};

void pgev_wake(pgev_call *call) {
    if (call->kind == &sleeping && !call->finished)
        call_finish(call, NULL);
}

pgev_call *pgev_sleep(pgev_loop *loop, double ms, const pgev_options *options) {
    bool blocking = options && options->flags & PGEV_BLOCKING;
    pgev_call *call = call_new(blocking ? loop_for_blocking(loop) : loop, &sleeping, options, 0, 0);
    if (call && ms >= 0)
        call_accept(call, ms, PGEV_NO_LIMIT);
    if (call && call->flags & PGEV_BACKGROUND)
        release_loop(call);
    return call;
}
