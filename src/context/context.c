#include "context/context.h"

#include <time.h>

#include "base/error.h"

enum {
    /* With no prepared statements, the cache still saves scanning and describing. */
    UNNAMED_CACHE_SIZE = 256,
    MOST_LEARNED_TYPES = 10000
};

bool context_init(context *ctx, pgev_config *config, void (*destroy)(context *ctx)) {
    size_t places = (size_t)config->statement_cache_size;
    *ctx = (context){.config = config,
                     .owners = 1,
                     .destroy = destroy,
                     .known = types_new(&config->rules),
                     .allows = pooler_allows(config, true)};
    list_init(&ctx->companions);
    log_init(&ctx->log);
    list_init(&ctx->password_requests);
    return cache_init(&ctx->cache, places ? places : UNNAMED_CACHE_SIZE) && ctx->known;
}

void context_free(context *ctx) {
    log_free(&ctx->log);
    cache_free(&ctx->cache);
    if (ctx->known)
        types_release(ctx->known);
    pgev_config_free(ctx->config);
}

context *context_retain(context *ctx) {
    ctx->owners++;
    return ctx;
}

void context_release(context *ctx) {
    if (--ctx->owners == 0)
        ctx->destroy(ctx);
}

void context_set_hooks(context *ctx, const pgev_hooks *hooks) {
    ctx->hooks = hooks ? *hooks : (pgev_hooks){0};
}

void context_add_companion(context *ctx, companion *c) {
    list_init(&c->link);
    list_append(&ctx->companions, &c->link);
}

void context_enter_phase(context *ctx, pool_phase phase) {
    if (phase > ctx->phase)
        ctx->phase = phase;
    while (!list_empty(&ctx->companions)) {
        companion *c = OWNER(list_pop(&ctx->companions), companion, link);
        c->close(c);
    }
}

uint64_t context_request_password(context *ctx, list *link) {
    list_append(&ctx->password_requests, link);
    return ++ctx->last_password_request;
}

void context_note_server(context *ctx, unsigned allows, bool read_committed) {
    ctx->allows &= allows;
    ctx->read_committed = read_committed;
}

void context_note_schema_change(context *ctx, scope *where) {
    cache_doubt(&ctx->cache, where);
    context_forget_composites(ctx);
}

void context_note_copy_probe_refused(context *ctx) {
    ctx->copy_probe_refused = true;
}

void context_note_decode_keys_checked(context *ctx) {
    ctx->decode_keys_checked = true;
}

/* Without the memory for it, they stay. */
static void forget_types(context *ctx) {
    types *empty = types_new(&ctx->config->rules);
    if (empty) {
        types_release(ctx->known);
        ctx->known = empty;
    }
}

types *context_types(context *ctx) {
    /* Each temporary table is a type, so what is learned could grow for ever. */
    if (types_learned(ctx->known) > MOST_LEARNED_TYPES)
        forget_types(ctx);
    return types_retain(ctx->known);
}

void context_forget_composites(context *ctx) {
    if (types_have_composites(ctx->known))
        forget_types(ctx);
}

void context_forget_schema(context *ctx) {
    cache_flush(&ctx->cache);
    context_forget_composites(ctx);
}

void context_suspect_schema(context *ctx) {
    cache_suspect(&ctx->cache, pgev_now());
    context_forget_composites(ctx);
}

pgev_error *context_closed_error(void) {
    return error_new(PGEV_E_CLOSED, "the pool is closed");
}

pgev_error *context_overflow_error(const context *ctx) {
    return error_new(PGEV_E_POOL_EXHAUSTED, "too many calls are waiting (max_pending is %d)",
                     (int)ctx->config->max_pending);
}

void context_count_latency(context *ctx, double ms) {
    static const double bounds[] = PGEV_LATENCY_BOUNDS_MS;
    size_t bucket = 0;
    while (bucket < PGEV_LATENCY_BUCKETS - 1 && ms > bounds[bucket])
        bucket++;
    ctx->totals.latency[bucket]++;
    ctx->totals.latency_sum_ms += ms;
}

void context_count_connection_failure(context *ctx) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    ctx->totals.last_error_epoch_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
