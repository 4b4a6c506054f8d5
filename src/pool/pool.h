/* A pool: two subpools and a listener, around one context. */
#ifndef PGEV_POOL_POOL_H
#define PGEV_POOL_POOL_H

#include "listen/listener.h"
#include "pool/subpool.h"

enum {
    SUBPOOL_MAIN,
    SUBPOOL_BLOCKING,
    SUBPOOLS
};

struct pgev_pool {
    context context;
    subpool subpools[SUBPOOLS];
    listener listener;
    turns turns;
    queue closers; /* the calls of pgev_pool_close */
    stmt *named;   /* keeps what pgev_pool_names gave alive */
};

/* As call_new, in the subpool that its options choose. The call goes to pool_submit next. */
pgev_call *pool_call_new(pgev_pool *pool, const call_kind *kind, const pgev_options *options,
                         size_t count, extent e, storage *room);
/* As cache_get, under the call's settings. */
pgev_error *pool_find_statement(pgev_call *call, const char *sql, sql_style style, stmt **found);
/* Queues the call, or fails it with refusal unless that is NULL. timeout_ms is as in
 * pgev_options. Returns call. */
pgev_call *pool_submit(pgev_call *call, int timeout_ms, pgev_error *refusal);

#endif
