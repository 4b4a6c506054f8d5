/* Calls that wait for something. A call is on at most one queue. */
#ifndef PGEV_CALL_QUEUE_H
#define PGEV_CALL_QUEUE_H

#include "base/list.h"
#include "pgev.h"

/* In a fair queue each statement's calls wait in a lane, and `calls` has only the first of each. So
 * a statement can be passed over at once, however many calls it has. */
typedef struct queue {
    list calls;
    size_t size;
    int lane;           /* which of a statement's lanes are its; -1 if it is not fair */
    pgev_call *unnamed; /* heads the lane of calls that have no statement, or were cut short */
} queue;

void queue_init(queue *q);
void queue_init_fair(queue *q, int lane);
void queue_push(queue *q, pgev_call *call);
/* Its lane moves to the front with it. */
void queue_push_front(queue *q, pgev_call *call);
/* Sends the lane that this call heads to the back. */
void queue_rotate(pgev_call *first);
void queue_leave(pgev_call *call);
/* Fails all of its calls, each with a copy of error. */
void queue_fail(queue *q, const pgev_error *error);

#endif
