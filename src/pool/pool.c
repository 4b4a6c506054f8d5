#include "pool/pool.h"

#include <stdio.h>

#include "base/error.h"
#include "pool/lease.h"
#include "pool/listener.h"

enum {
    CLOSE_TIMEOUT_MS = 30000,
    UNNAMED_CACHE_SIZE = 256,
    MOST_LEARNED_TYPES = 10000
};

const char *pgev_version(void) {
    return PGEV_VERSION;
}

/* ---- Calls ---- */

pgev_error *pool_closed_error(void) {
    return error_new(PGEV_E_CLOSED, "the pool is closed");
}

pgev_call *pool_call_new(pgev_pool *pool, const call_kind *kind, const pgev_options *options,
                         size_t count, size_t extra) {
    pgev_lease *lease = options ? options->lease : NULL;
    bool blocking = lease ? lease->blocking : options && options->flags & PGEV_BLOCKING;
    lane *l = &pool->lanes[blocking ? LANE_BLOCKING : LANE_MAIN];
    pgev_call *call = call_new(l->loop, kind, options, count, extra);
    if (call) {
        call->lane = l;
        call->lease = lease;
        l->pending++;
    }
    return call;
}

pgev_call *pool_submit(pgev_call *call, int timeout_ms, pgev_error *refusal) {
    pgev_pool *pool = call->lane->pool;
    if (!timeout_ms && call->lease)
        timeout_ms = call->lease->options.timeout_ms;
    call->server_ms = session_timeout(pool, timeout_ms);
    int budget = timeout_ms ? timeout_ms : config_call_budget(pool->config);
    if (call->lease)
        lease_submit(call, budget, refusal);
    else if (refusal || pool->closing)
        call_finish(call, refusal ? refusal : pool_closed_error());
    else
        lane_submit(call, budget);
    return call;
}

types *pool_types(pgev_pool *pool) {
    /* Each temporary table is a type, so what is learned could grow for ever. */
    types *empty =
        types_learned(pool->known) > MOST_LEARNED_TYPES ? types_new(&pool->config->decode) : NULL;
    if (empty) {
        types_release(pool->known);
        pool->known = empty;
    }
    return types_retain(pool->known);
}

/* ---- Closing ---- */

static size_t shut(pgev_pool *pool) {
    pool->closing = pool->closed = true;
    listener_close(pool);
    pgev_error *why = pool_closed_error();
    size_t dropped = 0;
    for (int i = 0; i < LANES; i++)
        dropped += lane_close(&pool->lanes[i], why);
    pgev_error_free(why);
    return dropped;
}

static size_t shut_and_tell(pgev_pool *pool, pgev_code code) {
    size_t dropped = shut(pool);
    for (pgev_call *call; (call = call_first(&pool->closers.calls));)
        call_finish(
            call,
            dropped
                ? error_new(
                      code,
                      "the pool closed before its work was done; calls and transactions dropped: %zu",
                      dropped)
                : NULL);
    return dropped;
}

size_t pgev_pool_abort(pgev_pool *pool) {
    return shut_and_tell(pool, PGEV_E_CLOSED);
}

static bool closer_blocks(const pgev_pool *pool) {
    LIST_EACH (node, &pool->closers.calls)
        if (OWNER(node, pgev_call, link)->flags & PGEV_BLOCKING)
            return true;
    return false;
}

void pool_review(pgev_pool *pool) {
    if (!pool->closing || pool->closed)
        return;
    /* While the caller blocks, neither the other lane nor the holder of a lease can move. */
    bool blocks = closer_blocks(pool);
    if (lane_drained(&pool->lanes[LANE_BLOCKING], !blocks) &&
        (blocks || lane_drained(&pool->lanes[LANE_MAIN], true)))
        pgev_pool_abort(pool);
}

static void stop_waiting_to_close(pgev_call *call) {
    shut_and_tell(OWNER(call->queue, pgev_pool, closers), PGEV_E_TIMEOUT);
}

pgev_call *pgev_pool_close(pgev_pool *pool, const pgev_options *options) {
    static const call_kind closing = {.expire = stop_waiting_to_close};
    bool blocking = options && options->flags & PGEV_BLOCKING;
    pgev_loop *loop = pool->lanes[blocking ? LANE_BLOCKING : LANE_MAIN].loop;
    pgev_call *call = call_new(loop, &closing, options, 0, 0);
    if (call && pool->closed) {
        call_finish(call, NULL);
    } else if (call) {
        pool->closing = true;
        listener_close(pool);
        call_accept(call, options_timeout(options) ? options->timeout_ms : CLOSE_TIMEOUT_MS,
                    PGEV_NO_LIMIT);
        queue_push(&pool->closers, call);
        pool_review(pool);
    }
    return call;
}

/* ---- Lifetime ---- */

static void destroy(pgev_pool *pool) {
    for (int i = 0; i < LANES; i++)
        lane_free(&pool->lanes[i]);
    listener_free(pool->listener);
    log_free(&pool->log);
    stmt_release(pool->named);
    cache_free(&pool->cache);
    if (pool->known)
        types_release(pool->known);
    pgev_config_free(pool->config);
    free(pool);
}

static bool furnish(pgev_pool *pool, pgev_loop *loop) {
    const pgev_config *config = pool->config;
    size_t places = (size_t)config->statement_cache_size;
    queue_init(&pool->closers);
    log_init(&pool->log);
    bool ok = cache_init(&pool->cache, places ? places : UNNAMED_CACHE_SIZE);
    ok &= lane_init(&pool->lanes[LANE_MAIN], pool, loop);
    ok &= lane_init(&pool->lanes[LANE_BLOCKING], pool, loop_for_blocking(loop));
    pool->known = types_new(&config->decode);
    pool->pooled = config->pooler == POOLER_YES;
    return ok && pool->known;
}

static void warn_of_budgets(pgev_pool *pool) {
    const pgev_config *config = pool->config;
    char warning[200];
    (void)snprintf(warning, sizeof warning,
                   "call_timeout_ms (%d) is not below query_timeout_ms (%d), so the server may "
                   "stop a statement before its caller stops waiting",
                   (int)config->call_timeout_ms, (int)config->query_timeout_ms);
    if (config->call_timeout_ms >= config->query_timeout_ms)
        pgev_pool_log(pool, PGEV_WARN, warning);
}

pgev_error *pgev_pool_new(pgev_loop *loop, pgev_config *config, const pgev_hooks *hooks,
                          pgev_pool **made) {
    if (!config)
        return error_no_memory();
    pgev_error *error = config_finish(config);
    pgev_pool *pool = error ? NULL : calloc(1, sizeof *pool);
    if (!pool) {
        pgev_config_free(config);
        return error ? error : error_no_memory();
    }
    pool->config = config;
    pool->owners = 1;
    pgev_pool_set_hooks(pool, hooks);
    if (!furnish(pool, loop)) {
        destroy(pool);
        return error_no_memory();
    }
    *made = pool;
    warn_of_budgets(pool);
    return NULL;
}

void pgev_pool_set_hooks(pgev_pool *pool, const pgev_hooks *hooks) {
    pool->hooks = hooks ? *hooks : (pgev_hooks){0};
}

pgev_pool *pgev_pool_retain(pgev_pool *pool) {
    pool->owners++;
    return pool;
}

void pgev_pool_free(pgev_pool *pool) {
    if (!pool || --pool->owners > 0)
        return;
    pgev_pool_abort(pool);
    destroy(pool);
}

void pgev_pool_flush_statements(pgev_pool *pool) {
    cache_flush(&pool->cache);
}

const char *pgev_pool_name(const pgev_pool *pool) {
    return pool->config->name;
}

pgev_mode pgev_pool_mode(const pgev_pool *pool) {
    return pool->config->mode;
}
