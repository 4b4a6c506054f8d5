/* How a call may be sent, by what is known of its statements. */
#ifndef PGEV_POOL_SEND_MODE_H
#define PGEV_POOL_SEND_MODE_H

#include "call/call.h"

/* Each mode allows those before it. */
typedef enum send_mode {
    SEND_UNGUARDED, /* alone, under its own timeout */
    SEND_STALLING,  /* the same or, when no one else waits, alone under the guard */
    SEND_ALONE,     /* alone, under the guard if need be */
    SEND_PIPELINED,
    SEND_GROUPED
} send_mode;

/* What a pipeline holds, or what a call would add to it. */
typedef struct load {
    size_t statements;
    double ms, bytes;
} load;

/* Also sets *cost, for modes from SEND_ALONE up. blocking: the call's caller blocks. */
send_mode send_mode_of(const pgev_call *call, bool blocking, double now, load *cost);
/* Adds more to the pipeline's load if it fits. An empty pipeline takes anything. */
bool load_add(load *sum, load more);

#endif
