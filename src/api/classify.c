/* The call that tells a statement's class, and why it has that. */
#include "base/error.h"
#include "pool/pool.h"

static void end_walk(server *s, const pgev_error *error) {
    if (!error)
        *(classification *)call_detail(s->call) = walk_class(s->executor->inspector.walk);
    server_conclude(s->call, error ? error_copy(error) : NULL);
}

static void start(pgev_call *call, server *s) {
    const stmt *st = call->parts[0].stmt;
    walk *w = walk_new(stmt_text(st), st->scan.flags, st->types, st->scan.count);
    server_attach_exclusive(s, call);
    if (w)
        inspect_for_call(s, w, end_walk);
    else
        server_conclude(call, error_no_memory());
}

/* Each step is short, so a walk whose caller has left is simply seen out. */
static void resume(pgev_call *call, server *s) {
    (void)call, (void)s;
}

static const call_kind classifying = {
    .start = start, .resume = resume, .detail_size = sizeof(classification)};

pgev_call *pgev_classify(pgev_pool *pool, const char *sql, const pgev_options *options) {
    pgev_call *call = pool_call_new(pool, &classifying, options, 1, (extent){0}, NULL);
    if (!call)
        return NULL;
    stmt *st = NULL;
    pgev_error *refusal =
        call->lease ? error_new(PGEV_E_MISUSE,
                                "classify is forbidden in a transaction or on a held connection")
                    : stmt_new(sql, SQL_POSITIONAL, &st);
    part_set_statement(&call->parts[0], st);
    return pool_submit(call, options_timeout(options), refusal);
}

const char *pgev_call_class(const pgev_call *call, const char **reason) {
    static const char *const names[] = {[CLASS_OPAQUE] = "opaque",
                                        [CLASS_UNDOABLE] = "undoable",
                                        [CLASS_PLAIN_WRITE] = "plain write",
                                        [CLASS_PLAIN_READ] = "plain read"};
    const classification *found =
        call->kind == &classifying && call_succeeded(call) ? call_detail(call) : NULL;
    if (reason)
        *reason = found ? found->reason : NULL;
    return found ? names[found->class] : NULL;
}
