/* Chooses which waiting call goes next, on which connection, and how. These functions depend only
 * on their arguments: they change nothing and read no clock. */
#ifndef PGEV_POOL_POLICY_H
#define PGEV_POOL_POLICY_H

#include "pool/subpool.h"

typedef enum action {
    ACTION_WAIT,
    ACTION_ALONE,
    ACTION_PIPELINE, /* of the first calls in the call's queue */
    ACTION_DEFER,    /* the call's statement is slow just now, and yields to those behind it */
    ACTION_INSPECT
} action;

typedef struct decision {
    action action;
    server *server;
    candidate first;
    bool guarded;    /* for ACTION_ALONE */
    size_t share;    /* for ACTION_PIPELINE: the most calls to send */
    double retry_at; /* when to ask again, if nothing has happened by then; 0 for never */
} decision;

/* firsts is from subpool_firsts. */
decision policy_decide(const subpool *sub, const candidate firsts[QUEUES], double now);
/* Among how many of the idle connections to share work of that much server time. gathers:
 * the work is cheap reads, which gain from staying together. */
size_t policy_takers(double work_ms, bool gathers, size_t idle, bool any_busy);

#endif
