/* Sends one part of a call, and keeps its result. Trips and lone calls both go through here. */
#ifndef PGEV_POOL_EXECUTE_H
#define PGEV_POOL_EXECUTE_H

#include "pool/slot.h"

enum {
    /* The server hangs up on a message of 1 GiB. */
    MOST_STATEMENT_BYTES = 1000 << 20
};

/* Replaces statements that the cache has since found stale. */
void execute_refresh_stale(pgev_call *call, double now);
/* Appends the part's parameters to s->encoded. Returns NULL, or invalid_parameter. */
pgev_error *execute_encode(slot *s, pgev_call *call, size_t index);
/* Sends the part whose parameters are at *offset in s->encoded, and moves that past them. */
void execute_send(slot *s, pgev_call *call, size_t index, size_t *offset);
/* The errors for too many bytes down, and up. */
pgev_error *execute_too_much(void);
pgev_error *execute_too_large(const pgev_call *call);

#endif
