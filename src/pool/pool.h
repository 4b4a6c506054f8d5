/* A pool: what its two lanes and its listener share. */
#ifndef PGEV_POOL_POOL_H
#define PGEV_POOL_POOL_H

#include "pool/config.h"
#include "pool/lane.h"

typedef struct listener listener;

enum {
    LANE_MAIN,
    LANE_BLOCKING,
    LANES
};

struct pgev_pool {
    pgev_config *config;
    pgev_hooks hooks;
    size_t owners;
    lane lanes[LANES];
    listener *listener;
    cache cache;
    stmt *named; /* keeps what pgev_pool_names gave alive */
    types *known;
    log_book log;
    pgev_stats totals;
    queue closers;
    bool pooled; /* a pooler stands between it and the server */
    bool decode_keys_checked;
    bool closing, closed;
};

/* A call on the lane that its options choose. It goes to pool_submit next. */
pgev_call *pool_call_new(pgev_pool *pool, const call_kind *kind, const pgev_options *options,
                         size_t count, size_t extra);
/* Queues the call, or fails it with refusal unless that is NULL. timeout_ms is as in
 * pgev_options. Returns call. */
pgev_call *pool_submit(pgev_call *call, int timeout_ms, pgev_error *refusal);
void pool_count_finished(const pgev_call *call);
void pool_count_failure(pgev_pool *pool);
/* Ends a close that has nothing left to wait for. */
void pool_review(pgev_pool *pool);
/* A reference to the current knowledge of types. */
types *pool_types(pgev_pool *pool);
pgev_error *pool_closed_error(void);

static inline int options_timeout(const pgev_options *options) {
    return options ? options->timeout_ms : 0;
}

#endif
