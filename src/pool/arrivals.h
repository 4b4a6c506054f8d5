/* While short statements keep arriving, one connection is kept for them. This says for how long. */
#ifndef PGEV_POOL_ARRIVALS_H
#define PGEV_POOL_ARRIVALS_H

#include <stddef.h>

typedef struct arrivals {
    double last, until;
} arrivals;

void arrivals_add(arrivals *a, double now);
/* How many connections may run unguarded statements. */
size_t arrivals_unguarded_cap(const arrivals *a, double now, size_t pool_size);

#endif
