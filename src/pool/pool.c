#include "pool/pool.h"

#include <stdio.h>

#include "base/error.h"
#include "pool/dispatch.h"

enum {
    CLOSE_TIMEOUT_MS = 30000
};

const char *pgev_version(void) {
    return PGEV_VERSION;
}

/* ---- Calls ---- */

static subpool *subpool_for(pgev_pool *pool, const pgev_options *options) {
    bool blocking =
        options && (options->lease ? options->lease->blocking : options->flags & PGEV_BLOCKING);
    return &pool->subpools[blocking ? SUBPOOL_BLOCKING : SUBPOOL_MAIN];
}

static void take_settings(pgev_call *call, const pgev_options *options) {
    call_settings *settings;
    pgev_error *refusal =
        call_settings_new(call->lease ? call->lease->settings : NULL, options->settings, &settings);
    call_set_settings(call, settings);
    call_force_error(call, refusal);
}

pgev_call *pool_call_new(pgev_pool *pool, const call_kind *kind, const pgev_options *options,
                         size_t count, extent e, storage *room) {
    subpool *sub = subpool_for(pool, options);
    pgev_call *call = call_new(sub->loop, kind, options, count, e, room);
    if (!call)
        return NULL;
    subpool_adopt(sub, call);
    if (options && options->lease)
        call_set_lease(call, options->lease, options->lease->depth > 0);
    if (options && (options->settings || options->lease))
        take_settings(call, options);
    return call;
}

pgev_error *pool_find_statement(pgev_call *call, const char *sql, sql_style style, stmt **found) {
    cache *c = &call->context->cache;
    scope *where = cache_scope(c, call->settings);
    return where ? cache_get(c, where, sql, style, found) : error_no_memory();
}

/* On a lease, settings can be taken back only after plain statements, or with a transaction. */
static pgev_error *screen_settings(pgev_call *call) {
    if (!call->lease ||
        (call->kind->shares && !(call->sql_flags & (SQL_COMMITS | SQL_TRANSACTION))) ||
        (call->kind->leases && !call->in_transaction))
        return NULL;
    if (!call_settings_equal(call->settings, call->lease->settings))
        return error_new(PGEV_E_MISUSE,
                         "in a transaction or on a held connection, only a query or a batch takes "
                         "settings of its own: give them to the outermost transaction");
    call_set_settings(call, call_settings_retain(call->lease->settings));
    return NULL;
}

pgev_call *pool_submit(pgev_call *call, int timeout_ms, pgev_error *refusal) {
    const context *ctx = call->context;
    if (call->forced_error && !call->kind->continues_copy) { /* for its settings */
        pgev_error_free(refusal);
        refusal = error_copy(call->forced_error);
    }
    refusal = refusal ? refusal : screen_settings(call);
    if (!timeout_ms && call->lease)
        timeout_ms = call->lease->options.timeout_ms;
    call_set_server_timeout(call, session_timeout(timeout_ms));
    int budget = timeout_ms ? timeout_ms : config_call_budget(ctx->config);
    if (call->lease)
        lease_submit(call, budget, refusal);
    else if (refusal || ctx->phase != POOL_OPEN)
        call_finish(call, refusal ? refusal : context_closed_error());
    else
        subpool_submit(call, budget);
    return call;
}

/* ---- Closing ---- */

static size_t shut(pgev_pool *pool) {
    context_enter_phase(&pool->context, POOL_CLOSED);
    listener_close(&pool->listener);
    pgev_error *why = context_closed_error();
    size_t dropped = 0;
    for (int i = 0; i < SUBPOOLS; i++)
        dropped += pool->subpools[i].unfinished + pool->subpools[i].servers.in_state[SERVER_LEASED];
    turns_fail_waiters(&pool->turns, why);
    for (int i = 0; i < SUBPOOLS; i++)
        subpool_close(&pool->subpools[i], why);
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

static void close_if_drained(pgev_pool *pool) {
    if (pool->context.phase != POOL_CLOSING)
        return;
    /* While the caller blocks, neither the other subpool nor the holder of a lease can move. */
    bool blocks = closer_blocks(pool);
    if (subpool_drained(&pool->subpools[SUBPOOL_BLOCKING], !blocks) &&
        (blocks || subpool_drained(&pool->subpools[SUBPOOL_MAIN], true)))
        pgev_pool_abort(pool);
}

static void stop_waiting_to_close(pgev_call *call) {
    shut_and_tell(OWNER(call->queue, pgev_pool, closers), PGEV_E_TIMEOUT);
}

pgev_call *pgev_pool_close(pgev_pool *pool, const pgev_options *options) {
    static const call_kind closing = {.expire = stop_waiting_to_close};
    bool blocking = options && options->flags & PGEV_BLOCKING;
    pgev_loop *loop = pool->subpools[blocking ? SUBPOOL_BLOCKING : SUBPOOL_MAIN].loop;
    pgev_call *call = call_new(loop, &closing, options, 0, (extent){0}, NULL);
    if (call && pool->context.phase == POOL_CLOSED) {
        call_finish(call, NULL);
    } else if (call) {
        context_enter_phase(&pool->context, POOL_CLOSING);
        listener_close(&pool->listener);
        call_accept(call, options_timeout(options) ? options->timeout_ms : CLOSE_TIMEOUT_MS,
                    PGEV_NO_LIMIT);
        queue_push(&pool->closers, call);
        close_if_drained(pool);
    }
    return call;
}

/* ---- Lifetime ---- */

static void free_pool(pgev_pool *pool) {
    for (int i = 0; i < SUBPOOLS; i++)
        subpool_free(&pool->subpools[i]);
    turns_free(&pool->turns);
    listener_free(&pool->listener);
    stmt_release(pool->named);
    context_free(&pool->context);
    free(pool);
}

static void on_last_owner_gone(context *ctx) {
    pgev_pool *pool = OWNER(ctx, pgev_pool, context);
    pgev_pool_abort(pool);
    free_pool(pool);
}

static void on_dispatch(loop_task *task) {
    subpool *sub = OWNER(task, subpool, dispatcher);
    dispatch(sub);
    close_if_drained(OWNER(sub->context, pgev_pool, context));
}

static bool pool_init(pgev_pool *pool, pgev_config *config, pgev_loop *loop) {
    context *ctx = &pool->context;
    bool ok = context_init(ctx, config, on_last_owner_gone);
    ok &= subpool_init(&pool->subpools[SUBPOOL_MAIN], ctx, &pool->turns, loop, false, on_dispatch);
    ok &= subpool_init(&pool->subpools[SUBPOOL_BLOCKING], ctx, &pool->turns,
                       loop_for_blocking(loop), true, on_dispatch);
    listener_init(&pool->listener, &pool->subpools[SUBPOOL_MAIN].servers.logger);
    queue_init(&pool->closers);
    return ok;
}

static void warn_of_budgets(pgev_pool *pool) {
    const pgev_config *config = pool->context.config;
    if (config->call_timeout_ms == config->query_timeout_ms)
        pgev_pool_log(pool, PGEV_WARN,
                      "call_timeout_ms equals query_timeout_ms, so the driver gives up just before "
                      "the server can say that it rolled back: make call_timeout_ms longer");
    else if (config->call_timeout_ms > config->query_timeout_ms && !config->query_timeout_given)
        pgev_pool_log(pool, PGEV_WARN,
                      "call_timeout_ms gives a statement no more time: the server still stops it "
                      "at the default query_timeout_ms, so set that too");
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
    if (!pool_init(pool, config, loop)) {
        free_pool(pool);
        return error_no_memory();
    }
    context_set_hooks(&pool->context, hooks);
    *made = pool;
    warn_of_budgets(pool);
    return NULL;
}

void pgev_pool_set_hooks(pgev_pool *pool, const pgev_hooks *hooks) {
    context_set_hooks(&pool->context, hooks);
}

void pgev_pool_give_password(pgev_pool *pool, uint64_t request, const char *password) {
    connector_give_password(&pool->context, request, password);
}

pgev_pool *pgev_pool_retain(pgev_pool *pool) {
    context_retain(&pool->context);
    return pool;
}

void pgev_pool_free(pgev_pool *pool) {
    if (pool)
        context_release(&pool->context);
}

void pgev_pool_flush_statements(pgev_pool *pool) {
    context_forget_schema(&pool->context);
}

const char *const *pgev_pool_names(pgev_pool *pool, const char *sql, size_t *count) {
    stmt_release(pool->named);
    pool->named = NULL;
    pgev_error_free(
        cache_get(&pool->context.cache, pool->context.cache.own, sql, SQL_NAMED, &pool->named));
    *count = pool->named ? pool->named->scan.count : 0;
    return *count ? (const char *const *)pool->named->scan.names : NULL;
}

void pgev_pool_log(pgev_pool *pool, pgev_level level, const char *message) {
    log_write(&pool->context, level, message);
}

const char *pgev_pool_name(const pgev_pool *pool) {
    return pool->context.config->name;
}

pgev_mode pgev_pool_mode(const pgev_pool *pool) {
    return pool->context.config->mode;
}
