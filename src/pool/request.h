/* Turns the caller's SQL and values into a call that owns copies of them. */
#ifndef PGEV_POOL_REQUEST_H
#define PGEV_POOL_REQUEST_H

#include "pool/call.h"

/* The room that copies of values take. */
typedef struct extent {
    size_t values, bytes;
    bool packs; /* and room for a small result */
} extent;

/* Where the next copies go. */
typedef struct storage {
    pgev_value *values;
    char *bytes;
} storage;

void request_measure(extent *e, const pgev_value *value);
pgev_call *request_new(pgev_pool *pool, const call_kind *kind, const pgev_options *options,
                       size_t count, extent e, storage *room);
const pgev_value *request_copy(storage *room, const pgev_value *value);
/* A call that sends sql as it is: a script or a COPY. *refusal is for pool_submit. */
pgev_call *request_plain(pgev_pool *pool, const call_kind *kind, const char *sql,
                         const pgev_options *options, pgev_error **refusal);

#endif
