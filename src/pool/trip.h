/* Sends several callers' statements at once, under the guard. Plain reads share one read-only
 * transaction and one Sync; every other call has its own. */
#ifndef PGEV_POOL_TRIP_H
#define PGEV_POOL_TRIP_H

#include "pool/slot.h"

typedef struct trip {
    list group, others;
    size_t grouped;
} trip;

void trip_init(trip *t);
void trip_add(trip *t, pgev_call *call, bool groups);
void trip_send(trip *t, slot *s, double now);

#endif
