/* A pool's counters and gauges. */
#include <time.h>

#include "pool/pool.h"

void pool_count_finished(const pgev_call *call) {
    static const double bounds[] = PGEV_LATENCY_BOUNDS_MS;
    lane *l = call->lane;
    l->pending--;
    if (l->pool->closing)
        lane_wake(l);
    if (call->kind->leases)
        return;
    double ms = call->ended - call->submitted;
    size_t bucket = 0;
    while (bucket < PGEV_LATENCY_BUCKETS - 1 && ms > bounds[bucket])
        bucket++;
    l->pool->totals.latency[bucket]++;
    l->pool->totals.latency_sum_ms += ms;
}

void pool_count_failure(pgev_pool *pool) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    pool->totals.last_error_epoch_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void pgev_pool_stats(const pgev_pool *pool, pgev_stats *stats) {
    *stats = pool->totals;
    stats->max_size = pool->config->pool_size;
    stats->pending_async = (int64_t)pool->lanes[LANE_MAIN].pending;
    for (const lane *l = pool->lanes; l < pool->lanes + LANES; l++) {
        stats->idle += (int64_t)l->in_state[SLOT_IDLE];
        stats->in_use += (int64_t)l->in_state[SLOT_BUSY];
        stats->waiters += (int64_t)lane_waiting(l);
        LANE_EACH_SLOT (s, l)
            stats->holding += s->lease != NULL;
    }
    stats->size = stats->idle + stats->in_use;
}
