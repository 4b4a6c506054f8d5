/* What the pool has seen of each cached statement. */
#include "pool/pool.h"

static const char *reason_for(const stmt *st) {
    if (st->proof)
        return st->proof->reach.reason;
    if (!(st->scan.flags & SQL_PLANNED))
        return "it is a utility command";
    return st->scope->unreadable ? "the catalog cannot be read"
                                 : "the catalog has not been read for it yet";
}

/* Its latest variant is the one that runs, if it has any. */
static const char *why_not_merged(stmt *st, const context *ctx, double now) {
    stmt *used = list_empty(&st->variants) ? st : OWNER(st->variants.prev, stmt, link);
    if (!ctx->config->pipeline)
        return "the pool has pipeline = false";
    if (!ctx->read_committed)
        return "the default isolation level is not READ COMMITTED";
    if (used->history.slow)
        return "its latest run was slow";
    if (history_is_failing(&used->history))
        return "it often fails";
    const char *obstacle = stmt_is_proven(used) && !stmt_is_stale(used)
                               ? merged_obstacle(stmt_merged_form(used), now)
                               : NULL;
    return obstacle || st->tally.merged
               ? obstacle
               : "no two of its calls, with equal settings, have waited together";
}

/* With no room, this only measures. */
static const char *keep(const char *text, char *room, size_t *size) {
    char *copy = room ? memcpy(room + *size, text, strlen(text) + 1) : NULL;
    *size += strlen(text) + 1;
    return copy;
}

static pgev_statement_report report_on(stmt *st, context *ctx, char *room, size_t *size,
                                       double now) {
    cache_prove(&ctx->cache, st, false);
    bool is_read = st->proof && st->proof->reach.class == CLASS_PLAIN_READ;
    return (pgev_statement_report){.sql = keep(st->sql, room, size),
                                   .class_name = st->proof ? class_name(st->proof->reach.class)
                                                 : st->scan.flags & SQL_PLANNED
                                                     ? "unknown"
                                                     : class_name(CLASS_OPAQUE),
                                   .reason = keep(reason_for(st), room, size),
                                   .why_not_merged = is_read ? why_not_merged(st, ctx, now) : NULL,
                                   .calls = st->tally.calls,
                                   .merged = st->tally.merged,
                                   .reruns = st->tally.reruns,
                                   .errors = st->tally.errors,
                                   .total_ms = st->tally.total_ms};
}

/* Gives the size of their texts, which go in room. reports and room may be NULL. */
static size_t report_on_all(context *ctx, pgev_statement_report *reports, char *room) {
    const list *lists[] = {&ctx->cache.regulars, &ctx->cache.probation};
    size_t size = 0;
    double now = pgev_now();
    for (size_t i = 0; i < sizeof lists / sizeof(list *); i++) {
        LIST_EACH (node, lists[i]) {
            pgev_statement_report one = report_on(OWNER(node, stmt, link), ctx, room, &size, now);
            if (reports)
                *reports++ = one;
        }
    }
    return size;
}

pgev_statement_report *pgev_pool_statements(pgev_pool *pool, size_t *count,
                                            pgev_allocator *allocate, void *data) {
    context *ctx = &pool->context;
    *count = ctx->cache.regular_count + ctx->cache.probation_count;
    size_t size = *count * sizeof(pgev_statement_report) + report_on_all(ctx, NULL, NULL);
    pgev_statement_report *reports = allocate(data, size + 1);
    if (reports)
        report_on_all(ctx, reports, (char *)(reports + *count));
    return reports;
}

bool pgev_pool_logs_slow_calls(const pgev_pool *pool) {
    return pool->context.config->slow_query_ms > 0;
}
