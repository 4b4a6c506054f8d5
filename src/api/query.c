/* The calls that run statements with parameters. */
#include "api/screen.h"
#include "base/error.h"
#include "call/encode_hook.h"
#include "pool/pool.h"

static pgev_error *add_part(pgev_call *call, const pgev_statement *all, size_t index,
                            storage *room) {
    const pgev_statement *given = &all[index];
    part *p = &call->parts[index];
    sql_style style = given->params && given->params->kind == PGEV_MAP ? SQL_NAMED : SQL_POSITIONAL;
    if (index > 0 && given->sql == given[-1].sql && style == p[-1].stmt->style) {
        part_set_statement(p, stmt_retain(p[-1].stmt));
        return part_bind(p, given->params, room);
    }
    stmt *st;
    cache *c = &call->context->cache;
    pgev_error *error = pool_find_statement(call, given->sql, style, &st);
    if (error)
        return error;
    part_set_statement(p, st);
    if (cache_note_use(c, st))
        CONTEXT_COUNT(call->context, statement_miss_total);
    if (!st->proof || st->scope->mirror.doubted)
        cache_prove(c, st, subpool_gains_by_proof(call));
    error = screen_statement(call, &st->scan);
    return error ? error : part_bind(p, given->params, room);
}

/* Returns the number of the first statement that is too large, or 0. */
static size_t measure_all(extent *e, const pgev_statement *statements, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t before = e->bytes;
        if (statements[i].params)
            extent_add(e, statements[i].params);
        if (e->bytes - before > MOST_STATEMENT_BYTES) {
            *e = (extent){0};
            return i + 1;
        }
    }
    return 0;
}

/* A pipeline takes only calls that are ready to be sent. */
static void prepare_to_share(pgev_call *call) {
    call_refresh_statements(call);
    if (call->context->config->rules.encodes)
        encode_hook_run(call, 0, call->count);
}

static pgev_call *submit(pgev_pool *pool, const pgev_statement *statements, size_t count,
                         const call_kind *kind, const pgev_options *options) {
    extent e = {0};
    storage room;
    size_t number = measure_all(&e, statements, count);
    pgev_call *call = pool_call_new(pool, kind, options, count, e, &room);
    if (!call)
        return NULL;
    pgev_error *refusal = number ? execute_too_much() : NULL;
    while (!refusal && number < count)
        refusal = add_part(call, statements, number++, &room);
    if (refusal && kind->numbered)
        refusal = error_place(refusal, number, false);
    if (!refusal && !call->lease && count <= PIPELINE_STATEMENTS)
        prepare_to_share(call);
    return pool_submit(call, options_timeout(options), refusal);
}

pgev_call *pgev_query(pgev_pool *pool, const char *sql, const pgev_value *params,
                      const pgev_options *options) {
    static const call_kind query = {
        .start = exclusive_start, .resume = exclusive_resume, .shares = true};
    return submit(pool, &(pgev_statement){sql, params}, 1, &query, options);
}

pgev_call *pgev_batch(pgev_pool *pool, const pgev_statement *statements, size_t count,
                      const pgev_options *options) {
    static const call_kind batch = {
        .start = exclusive_start, .resume = exclusive_resume, .shares = true, .numbered = true};
    return submit(pool, statements, count, &batch, options);
}
