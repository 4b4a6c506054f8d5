/* Chooses which waiting call goes next, on which connection, and how. These functions depend only
 * on their arguments: they change nothing and read no clock. docs/architecture.md has the rules. */
#ifndef PGEV_POOL_POLICY_H
#define PGEV_POOL_POLICY_H

#include "pool/subpool.h"

typedef enum action {
    ACTION_WAIT,
    ACTION_ALONE,
    ACTION_TRIAL,    /* alone, but under the guard */
    ACTION_PIPELINE, /* of the first calls in the call's queue */
    ACTION_PROBE,
    ACTION_INSPECT
} action;

typedef struct decision {
    action action;
    server *server;
    candidate first;
    size_t share;    /* for ACTION_PIPELINE: the most calls to send */
    server *target;  /* for ACTION_PROBE */
    double retry_at; /* when to ask again, if nothing has happened by then; 0 for never */
} decision;

decision policy_decide(const subpool *sub, const lineup *next, double now);

#endif
