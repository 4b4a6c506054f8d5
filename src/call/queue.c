#include "call/queue.h"

#include "base/error.h"
#include "call/maybe_applied.h"

void queue_init(queue *q) {
    queue_init_fair(q, -1);
}

void queue_init_fair(queue *q, int lane) {
    *q = (queue){.lane = lane};
    list_init(&q->calls);
}

static pgev_call **lane_for(queue *q, const pgev_call *call) {
    stmt *st = call->count ? call->parts[0].stmt : NULL;
    if (q->lane < 0)
        return NULL;
    return st && st->cached && !(call->lessons & CALL_CUT) ? &st->lanes[q->lane] : &q->unnamed;
}

void queue_leave(pgev_call *call) {
    if (!call->queue)
        return;
    if (call->lane && *call->lane == call) { /* the next of its lane takes its place */
        *call->lane = NULL;
        if (!list_empty(&call->peers)) {
            *call->lane = OWNER(call->peers.next, pgev_call, peers);
            list_append(&call->link, &(*call->lane)->link);
        }
    }
    list_remove(&call->peers);
    list_remove(&call->link);
    call->queue->size--;
    call->queue = NULL;
}

void queue_push(queue *q, pgev_call *call) {
    queue_leave(call);
    call->queue = q;
    call->lane = lane_for(q, call);
    q->size++;
    if (call->lane && *call->lane) {
        list_append(&(*call->lane)->peers, &call->peers);
        return;
    }
    if (call->lane)
        *call->lane = call;
    list_append(&q->calls, &call->link);
}

/* A lane is a ring, so its last call is also the one before its first. */
void queue_push_front(queue *q, pgev_call *call) {
    queue_push(q, call);
    if (call->lane) {
        list_remove(&(*call->lane)->link);
        *call->lane = call;
    }
    list_prepend(&q->calls, &call->link);
}

void queue_rotate(pgev_call *first) {
    list_append(&first->queue->calls, &first->link);
}

void queue_fail(queue *q, const pgev_error *error) {
    for (pgev_call *call; (call = call_first(&q->calls));) {
        maybe_applied_inherit(call, error);
        call_finish(call, error_copy(error));
    }
}
