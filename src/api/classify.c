/* The call that tells a statement's class, and why it has that. */
#include "base/error.h"
#include "pool/pool.h"

static bool has_enough(server *s, mirror *m) {
    const stmt *st = s->call->parts[0].stmt;
    reach *found = call_detail(s->call);
    bool complete = walk(m, stmt_text(st), st->scan.flags, 2, found);
    entries_free(&found->entries);
    return complete;
}

static void end_walk(server *s, const pgev_error *error) {
    server_conclude(s->call, error ? error_copy(error) : NULL);
}

static void start(pgev_call *call, server *s) {
    static const inspection_events events = {has_enough, end_walk};
    server_attach_exclusive(s, call);
    inspect_for_call(s, &events);
}

/* Each step is short, so a walk whose caller has left is simply seen out. */
static void resume(pgev_call *call, server *s) {
    (void)call, (void)s;
}

static const call_kind classifying = {
    .start = start, .resume = resume, .detail_size = sizeof(reach)};

pgev_call *pgev_classify(pgev_pool *pool, const char *sql, const pgev_options *options) {
    pgev_call *call = pool_call_new(pool, &classifying, options, 1, (extent){0}, NULL);
    if (!call)
        return NULL;
    stmt *st = NULL;
    pgev_error *refusal =
        call->lease ? error_new(PGEV_E_MISUSE,
                                "classify is forbidden in a transaction or on a held connection")
                    : stmt_new(call->context->cache.own, sql, SQL_POSITIONAL, &st);
    part_set_statement(&call->parts[0], st);
    return pool_submit(call, options_timeout(options), refusal);
}

const char *pgev_call_class(const pgev_call *call, const char **reason) {
    const reach *found =
        call->kind == &classifying && call_succeeded(call) ? call_detail(call) : NULL;
    if (reason)
        *reason = found ? found->reason : NULL;
    return found ? class_name(found->class) : NULL;
}
