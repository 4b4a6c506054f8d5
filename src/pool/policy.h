/* Chooses which waiting call goes next, on which connection, and how. These functions depend only
 * on their arguments: they change nothing and read no clock. */
#ifndef PGEV_POOL_POLICY_H
#define PGEV_POOL_POLICY_H

#include "pool/subpool.h"

/* A waiting call, and how it may be sent. */
typedef struct candidate {
    pgev_call *call;
    send_mode mode;
    load cost;
} candidate;

typedef enum action {
    ACTION_WAIT,
    ACTION_ALONE,
    ACTION_PIPELINE /* of the first calls in the guarded queue */
} action;

typedef struct decision {
    action action;
    server *server;
    pgev_call *call; /* for ACTION_ALONE */
    bool guarded;    /* likewise */
    size_t share;    /* for ACTION_PIPELINE: the most calls to send */
    double retry_at; /* when to ask again, if nothing has happened by then; 0 for never */
} decision;

/* first is from subpool_first_guarded. */
decision policy_decide(const subpool *sub, candidate first, double now);
/* Among how many of the idle connections to share work of that much server time. */
size_t policy_takers(double work_ms, size_t idle, bool any_busy);
/* How many Syncs may be in flight on a connection. Each can cost its neighbours a guard, so no more
 * than it takes to keep the server busy. */
size_t policy_most_syncs(double round_trip_ms);

#endif
