/* Waiting calls of one plain read, with equal parameters and settings, are twins. One run serves
 * them all, since it starts after each was made. A call never joins one that has been sent. */
#ifndef PGEV_POOL_TWINS_H
#define PGEV_POOL_TWINS_H

#include "pool/send_mode.h"

/* The calls of one pipeline that others may join. All zeros is an empty one. */
typedef struct leaders {
    pgev_call *calls[2 * PIPELINE_STATEMENTS];
    unsigned hashes[2 * PIPELINE_STATEMENTS];
} leaders;

bool twins_are_possible(const candidate *c);
/* Gives the place of the leader that is identical to the call, or else an empty one, where the call
 * may be put. There must be at most PIPELINE_STATEMENTS leaders. */
pgev_call **twins_find_leader(leaders *all, const pgev_call *call);

#endif
