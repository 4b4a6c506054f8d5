/* Opens a subpool's connections as calls need them, and backs off when that fails. */
#ifndef PGEV_POOL_GROWTH_H
#define PGEV_POOL_GROWTH_H

#include "pgev.h"

typedef struct subpool subpool;

typedef struct growth {
    pgev_error *error; /* of the latest connect */
    double failed, retry_at, first_connected;
    unsigned failures; /* in a row */
} growth;

/* Opens connections if the waiting calls could use them, or min_size asks for them. */
void growth_review(subpool *sub, double now);
/* Whether it needs more connections though no call waits. */
bool growth_is_short(const subpool *sub);
void growth_note_connected(subpool *sub);
/* Takes error, which lasts until the next connect ends. */
void growth_note_failure(subpool *sub, pgev_error *error);
/* Whether the default acquire timeout must wait, because the pool is only now connecting. */
bool growth_is_starting(const subpool *sub, double now);
void growth_free(growth *g);

#endif
