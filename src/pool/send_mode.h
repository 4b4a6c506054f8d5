/* How a call may be sent, by its statements' classes and their recent runs. */
#ifndef PGEV_POOL_SEND_MODE_H
#define PGEV_POOL_SEND_MODE_H

#include "server/server.h"

typedef enum send_mode {
    /* These go alone. */
    SEND_SLOW,      /* never on the connection that is kept for short statements */
    SEND_STALLING,  /* on that one only under the guard, and when no one else waits */
    SEND_EXCLUSIVE, /* quick as far as is known, but never under the guard */
    SEND_ALONE,     /* quick as far as is known, and under the guard if need be */
    /* These share a pipeline of that kind. */
    SEND_READ,
    SEND_WRITE,
    SEND_GROUP_COMMIT
} send_mode;

/* What a pipeline holds, or what a call would add to it. */
typedef struct load {
    size_t statements;
    double ms, bytes;
} load;

/* Also sets *cost, for the modes that share. */
send_mode send_mode_of(const pgev_call *call, const server_set *set, double now, load *cost);
/* Adds more to the pipeline's load if it fits. An empty pipeline takes anything. */
bool load_add(load *sum, load more);

static inline pipeline_kind pipeline_kind_of(send_mode mode) {
    return (pipeline_kind)(mode - SEND_READ);
}

#endif
