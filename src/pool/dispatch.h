/* Gives waiting calls to connections, once per turn of the loop. */
#ifndef PGEV_POOL_DISPATCH_H
#define PGEV_POOL_DISPATCH_H

#include "pool/call.h"

/* How a call may travel. Each way allows those before it. */
typedef enum way {
    WAY_UNGUARDED, /* alone, under its own timeout */
    WAY_SUSPECT,   /* the same or, when no one else waits, alone under the guard */
    WAY_ALONE,     /* alone, under the guard if need be */
    WAY_PIPELINED,
    WAY_GROUPED
} way;

/* Also sets *cost, unless that is NULL. */
way dispatch_way(const pgev_call *call, double now, load *cost);
/* The lane's dispatcher task. */
void dispatch(loop_task *task);

#endif
