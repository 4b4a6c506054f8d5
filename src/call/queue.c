#include "call/queue.h"

#include "base/error.h"
#include "call/maybe_applied.h"

void queue_init(queue *q) {
    *q = (queue){0};
    list_init(&q->calls);
}

void queue_init_by_statement(queue *q) {
    queue_init(q);
    q->by_statement = true;
}

/* The next call of its statement takes its place. */
static void leave_peers(pgev_call *call) {
    if (!list_empty(&call->link) && !list_empty(&call->peers))
        list_append(&call->link, &OWNER(call->peers.next, pgev_call, peers)->link);
    list_remove(&call->peers);
}

/* False if it is the first of its statement. */
static bool join_peers(const queue *q, pgev_call *call) {
    list_init(&call->peers);
    LIST_EACH (node, &q->calls) {
        pgev_call *first = OWNER(node, pgev_call, link);
        if (first->parts[0].stmt == call->parts[0].stmt) {
            list_append(&first->peers, &call->peers);
            return true;
        }
    }
    return false;
}

void queue_leave(pgev_call *call) {
    if (!call->queue)
        return;
    if (call->queue->by_statement)
        leave_peers(call);
    list_remove(&call->link);
    call->queue->size--;
    call->queue = NULL;
}

void queue_push(queue *q, pgev_call *call) {
    queue_leave(call);
    if (!q->by_statement || !join_peers(q, call))
        list_append(&q->calls, &call->link);
    call->queue = q;
    q->size++;
}

void queue_push_front(queue *q, pgev_call *call) {
    queue_push(q, call);
    if (!q->by_statement)
        list_prepend(&q->calls, &call->link);
}

void queue_rotate(queue *q) {
    list_append(&q->calls, q->calls.next);
}

void queue_fail(queue *q, const pgev_error *error) {
    for (pgev_call *call; (call = call_first(&q->calls));) {
        maybe_applied_inherit(call, error);
        call_finish(call, error_copy(error));
    }
}
