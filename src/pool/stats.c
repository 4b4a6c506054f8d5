/* A pool's gauges, which are read off its state, beside its counters. */
#include "pool/pool.h"

void pgev_pool_stats(const pgev_pool *pool, pgev_stats *stats) {
    *stats = pool->context.totals;
    stats->max_size = pool->context.config->pool_size;
    stats->pending_async = (int64_t)pool->subpools[SUBPOOL_MAIN].unfinished;
    for (const subpool *sub = pool->subpools; sub < pool->subpools + SUBPOOLS; sub++) {
        stats->idle += (int64_t)sub->servers.in_state[SERVER_IDLE];
        stats->in_use += (int64_t)server_set_busy(&sub->servers);
        stats->holding += (int64_t)sub->servers.in_state[SERVER_LEASED];
        stats->waiters += (int64_t)subpool_waiting(sub);
    }
    stats->size = stats->idle + stats->in_use;
    LIST_EACH (node, &pool->context.companions) {
        const companion *c = OWNER(node, companion, link);
        if (c->add_stats)
            c->add_stats(c, stats);
    }
}
