#include "exec/inspect.h"

#include "base/error.h"
#include "exec/executor.h"
#include "transaction/savepoint.h"

static inspector *inspector_of(const server *s) {
    return &s->executor->inspector;
}

void inspector_free(inspector *i) {
    if (i->stmt && !i->stmt->proof.reach)
        proof_postpone(&i->stmt->proof);
    stmt_release(i->stmt);
    walk_free(i->walk);
    *i = (inspector){0};
}

static void finish(server *s, const pgev_error *error) {
    inspector_of(s)->end(s, error);
    inspector_free(inspector_of(s));
}

static void read_step(server *s, const step *asked, PGresult **result) {
    (void)asked;
    if (*result)
        walk_read(inspector_of(s)->walk, *result);
}

static void send_step(server *s);

static void end_step(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (f->error || walk_is_done(inspector_of(s)->walk))
        finish(s, f->error);
    else
        send_step(s);
}

/* Each step is a transaction, since a blocking caller may not run the loop between two. */
static void send_step(server *s) {
    const char *values[WALK_PARAMS];
    if (!walk_next_step(inspector_of(s)->walk, values)) {
        finish(s, error_no_memory());
        return;
    }
    transaction_enter(s, TIMEOUT_DEFAULT, true);
    pending_command(s, "SET LOCAL plan_cache_mode = force_generic_plan");
    pending_command(s, "SET LOCAL jit = off");
    size_t bytes = (size_t)(values[WALK_PARAMS - 1] - values[0]) + strlen(WALK_QUERY);
    prepared_send_own(s, OWN_WALK,
                      &(conn_params){.count = WALK_PARAMS, .values = values, .bytes = bytes});
    pending_expect(s, read_step, NULL, 0);
    prepared_command(s, OWN_COMMIT);
    pending_sync(s, end_step, 0);
    conn_flush(&s->conn);
}

void inspect_for_call(server *s, walk *w, inspection_end *end) {
    *inspector_of(s) = (inspector){.walk = w, .end = end};
    send_step(s);
}

static void give_proof(server *s, const pgev_error *error) {
    inspector *i = inspector_of(s);
    stmt *st = i->stmt;
    reach *r = error ? NULL : walk_reach(i->walk, &s->context->cache.reaches, s->heard);
    if (error && !error_is(error, "57014"))
        log_warn(&s->set->logger, LOG_SERVER,
                 "could not read the catalog, so a statement goes on running alone: %s",
                 error->message);
    if (!r)
        return;
    classification found = walk_class(i->walk);
    proof_set(&st->proof, r, &found, s->heard);
    context_forget_composites(s->context); /* the proof does not cover what was learned before it */
    if (found.class == CLASS_PLAIN_READ && st->types)
        merged_init(&st->merged, stmt_text(st), st->types, st->scan.count, i->walk);
}

void inspect_statement(server *s, stmt *st) {
    inspector *i = inspector_of(s);
    *i = (inspector){.stmt = st,
                     .end = give_proof,
                     .walk = walk_new(stmt_text(st), st->scan.flags, st->types, st->scan.count)};
    if (!i->walk) {
        inspector_free(i);
        return;
    }
    server_move(s, SERVER_RESETTING);
    send_step(s);
}
