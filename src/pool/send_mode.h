/* How a call may be sent, by its statements' classes and their recent runs. */
#ifndef PGEV_POOL_SEND_MODE_H
#define PGEV_POOL_SEND_MODE_H

#include "server/server.h"

typedef enum send_mode {
    /* These go alone. */
    SEND_SLOW,  /* never on the reserve */
    SEND_TRIAL, /* slow too, but undoable, so now and then it may try the reserve under the guard */
    SEND_ALONE, /* quick as far as is known */
    SEND_LEASE,
    /* These share a pipeline. */
    SEND_DESCRIBE, /* among reads, to learn its parameters' types */
    SEND_READ,
    SEND_WRITE,
    SEND_FENCED,
    SEND_GROUP_COMMIT
} send_mode;

/* What a pipeline holds, or what a call would add to it. */
typedef struct load {
    size_t statements;
    double ms, bytes;
} load;

/* A call, or NULL, and how it may be sent. */
typedef struct candidate {
    pgev_call *call;
    send_mode mode;
    bool trusts; /* its statements' proofs */
    load cost;   /* for the modes that share */
} candidate;

candidate send_mode_of(pgev_call *call, const server_set *set, double now);
/* Adds more to the pipeline's load if it fits. An empty pipeline takes anything. */
bool load_add(load *sum, load more);

static inline bool send_mode_shares(send_mode mode) {
    return mode >= SEND_DESCRIBE;
}

static inline pipeline_kind pipeline_kind_of(send_mode mode) {
    return mode == SEND_DESCRIBE ? PIPELINE_READS : (pipeline_kind)(mode - SEND_READ);
}

#endif
