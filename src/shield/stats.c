/* shield.pool.stats.v1: the sum over an instance's pools, asked for from any thread. */
#include <string.h>

#include "instance.h"

static void add_counters(pgev_stats *sum, const pgev_stats *part) {
    sum->acquire_timeout_total += part->acquire_timeout_total;
    sum->acquire_total += part->acquire_total;
    sum->create_total += part->create_total;
    sum->destroy_total += part->destroy_total;
    sum->eviction_total += part->eviction_total;
    sum->health_check_failures_total += part->health_check_failures_total;
    if (part->last_error_epoch_ms > sum->last_error_epoch_ms)
        sum->last_error_epoch_ms = part->last_error_epoch_ms;
}

static void add_gauges(shield_pool_stats *sum, const pgev_stats *part) {
    sum->max_size += (int32_t)part->max_size;
    sum->size += (int32_t)part->size;
    sum->idle += (int32_t)part->idle;
    sum->in_use += (int32_t)part->in_use;
    sum->waiters += (int32_t)part->waiters;
    sum->pending_async += (int32_t)part->pending_async;
    sum->holding += (int32_t)part->holding;
}

bool stats_publish(member *m, int in_use, int holding) {
    pgev_stats stats;
    pgev_pool_stats(m->pool, &stats);
    stats.in_use += in_use;
    stats.holding += holding;
    stats.idle -= stats.idle > 0 ? in_use : 0;
    stats.size = stats.size > stats.in_use ? stats.size : stats.in_use;
    pthread_mutex_lock(&m->instance->lock);
    m->published = stats;
    m->thread = pthread_self();
    pthread_mutex_unlock(&m->instance->lock);
    return stats.pending_async > 0 || stats.holding > 0;
}

void stats_join(member *m) {
    stats_publish(m, 0, 0);
    pthread_mutex_lock(&m->instance->lock);
    LIST_INSERT_HEAD(&m->instance->members, m, link);
    pthread_mutex_unlock(&m->instance->lock);
}

void stats_leave(member *m) {
    pgev_stats last;
    pgev_pool_stats(m->pool, &last);
    last.destroy_total = last.create_total;
    pthread_mutex_lock(&m->instance->lock);
    add_counters(&m->instance->departed, &last);
    LIST_REMOVE(m, link);
    pthread_mutex_unlock(&m->instance->lock);
}

static shield_pool_stats sum_up(instance *self) {
    shield_pool_stats sum = {0};
    pthread_mutex_lock(&self->lock);
    pgev_stats counters = self->departed;
    if (LIST_EMPTY(&self->members))
        add_gauges(&sum, &self->unused);
    for (member *m = LIST_FIRST(&self->members); m; m = LIST_NEXT(m, link)) {
        if (m->attached && pthread_equal(m->thread, pthread_self()))
            pgev_pool_stats(m->pool, &m->published);
        add_gauges(&sum, &m->published);
        add_counters(&counters, &m->published);
    }
    pthread_mutex_unlock(&self->lock);
    sum.acquire_timeout_total = counters.acquire_timeout_total;
    sum.acquire_total = counters.acquire_total;
    sum.create_total = counters.create_total;
    sum.destroy_total = counters.destroy_total;
    sum.eviction_total = counters.eviction_total;
    sum.health_check_failures_total = counters.health_check_failures_total;
    sum.last_error_epoch_ms = counters.last_error_epoch_ms;
    return sum;
}

/* How much of a host's struct of this size is whole fields. */
static size_t whole_fields(size_t size) {
    bool among_counters = size > offsetof(shield_pool_stats, acquire_timeout_total) &&
                          size < offsetof(shield_pool_stats, pending_async);
    size -= size % (among_counters ? sizeof(int64_t) : sizeof(int32_t));
    return size < sizeof(shield_pool_stats) ? size : sizeof(shield_pool_stats);
}

static int get_stats(shield_plugin_instance_v1 *self, shield_pool_stats *stats) {
    if (!self || !stats)
        return 1;
    shield_pool_stats sum = sum_up((instance *)self);
    sum.struct_size = stats->struct_size;
    memcpy(stats, &sum, whole_fields(sum.struct_size));
    return 0;
}

const shield_pool_stats_v1 stats_interface = {
    .struct_size = sizeof stats_interface,
    .get_stats = get_stats,
};
