/* Calls that wait for something. A call is on at most one queue. */
#ifndef PGEV_CALL_QUEUE_H
#define PGEV_CALL_QUEUE_H

#include "base/list.h"
#include "pgev.h"

typedef struct queue {
    list calls;
    size_t size;
    /* Then calls has only the first of each statement, and the others wait behind that one. So a
     * statement can be passed over at once, however many calls it has. */
    bool by_statement;
} queue;

void queue_init(queue *q);
void queue_init_by_statement(queue *q);
void queue_push(queue *q, pgev_call *call);
void queue_push_front(queue *q, pgev_call *call);
/* Sends the first call to the back, with those that wait behind it. */
void queue_rotate(queue *q);
void queue_leave(pgev_call *call);
/* Fails all of its calls, each with a copy of error. */
void queue_fail(queue *q, const pgev_error *error);

#endif
