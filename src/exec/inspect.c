#include "exec/inspect.h"

#include "base/error.h"
#include "catalog/facts.h"
#include "catalog/queries.h"
#include "exec/executor.h"
#include "server/overlay.h"
#include "sql/present.h"
#include "transaction/savepoint.h"

enum {
    /* Each finds what the last one's entries lead to. The rest waits for the next inspection. */
    MOST_READINGS = 12,
    MOST_READINGS_FOR_A_CALL = 200
};

static inspector *inspector_of(const server *s) {
    return &s->executor->inspector;
}

void inspector_free(inspector *i) {
    scope_release(i->scope);
    stmt_release(i->on_trial);
    entries_free(&i->entries);
    *i = (inspector){0};
}

/* A catalog that lacks a column, or that the role may not read, will be the same next time. */
static void note_failure(server *s, const segment_error *f) {
    bool lasts = error_is(f->error, "42") || error_is(f->error, "0A");
    if (!lasts || f->role == STEP_SETTINGS || inspector_of(s)->scope->unreadable)
        return;
    scope_note_unreadable(inspector_of(s)->scope);
    log_warn(&s->set->logger, LOG_SERVER,
             "could not read the catalog, so no statement will be prepared or merged: %s",
             f->error->message);
}

static void finish(server *s, const pgev_error *error) {
    const inspection_events *events = inspector_of(s)->events;
    inspector_free(inspector_of(s));
    if (events)
        events->end(s, error);
}

/* ---- Readings ---- */

static void read_facts(server *s, const step *asked, PGresult **result) {
    (void)asked;
    inspector *i = inspector_of(s);
    if (*result)
        i->out_of_memory = !facts_learn(&i->scope->mirror, &i->entries, *result,
                                        PQserverVersion(s->conn.link.pq), pgev_now());
}

static void read_stamps(server *s, const step *asked, PGresult **result) {
    (void)asked;
    inspector *i = inspector_of(s);
    if (!*result)
        return;
    i->out_of_memory = !facts_compare(&i->scope->mirror, &i->entries, *result);
    if (!i->out_of_memory)
        mirror_note_checked(&i->scope->mirror, i->asked);
    context_forget_composites(s->context);
}

static void go_on(server *s);

static void end_reading(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (f->error && !inspector_of(s)->events)
        note_failure(s, f);
    if (f->error || inspector_of(s)->out_of_memory)
        finish(s, f->error ? f->error : error_no_memory());
    else
        go_on(s);
}

/* Each is a transaction, since a blocking caller may not run the loop between two. */
static void send_reading(server *s, own_statement query, step_reader *read) {
    const char *values[QUERY_PARAMS];
    buf text = {0};
    if (!queries_write_params(&text, &inspector_of(s)->entries, STAMP_NAMES, values)) {
        buf_free(&text);
        finish(s, error_no_memory());
        return;
    }
    inspector_of(s)->asked = pgev_now();
    transaction_enter(s, TIMEOUT_DEFAULT, true);
    overlay_send(s, inspector_of(s)->scope->settings, NULL, NULL);
    pending_command(s, "SET LOCAL plan_cache_mode = force_generic_plan");
    pending_command(s, "SET LOCAL jit = off");
    prepared_send_own(
        s, query,
        &(conn_params){
            .count = QUERY_PARAMS, .types = QUERY_TYPES, .values = values, .bytes = text.size});
    pending_expect(s, read, NULL, 0);
    prepared_command(s, OWN_COMMIT);
    pending_sync(s, end_reading, 0);
    conn_flush(&s->conn);
    buf_free(&text);
}

static void go_on(server *s) {
    inspector *i = inspector_of(s);
    mirror *m = &i->scope->mirror;
    entries_free(&i->entries);
    if (i->events ? i->events->has_enough(s, m) : i->readings == MOST_READINGS) {
        finish(s, NULL);
        return;
    }
    if (++i->readings > MOST_READINGS_FOR_A_CALL) {
        finish(s, &(pgev_error){.code = PGEV_E_QUERY_FAILED,
                                .message = "the statement reaches too much to read"});
    } else if (m->doubted) {
        mirror_list_known(m, &i->entries);
        send_reading(s, OWN_STAMPS, read_stamps);
    } else {
        mirror_list_wanted(m, &i->entries);
        if (i->entries.size || i->events)
            send_reading(s, OWN_FACTS, read_facts);
        else
            finish(s, NULL);
        context_forget_composites(s->context); /* no stamp covers what was learned before it */
    }
}

/* ---- A literal that may be a time ---- */

static void end_trial(server *s, size_t index, const segment_error *f) {
    (void)index;
    if (!f->error)
        stmt_note_timeless(inspector_of(s)->on_trial);
    finish(s, NULL);
}

/* Under the guard, since a Parse may wait for a lock. */
static void send_trial(server *s, const stmt *st) {
    buf sql = {0};
    sql_write_timeless(&sql, stmt_text(st));
    if (buf_string(&sql)) {
        transaction_enter(s, TIMEOUT_GUARD, false);
        overlay_send(s, st->scope->settings, NULL, NULL);
        conn_prepare(&s->conn, "", sql.data, (int)st->scan.count, st->types);
        pending_expect(s, NULL, NULL, 0);
        pending_sync(s, end_trial, 0);
        conn_flush(&s->conn);
    } else {
        finish(s, NULL);
    }
    buf_free(&sql);
}

/* ---- Starting ---- */

void inspect_for_cache(server *s) {
    cache *c = &s->context->cache;
    inspector *i = inspector_of(s);
    server_move(s, SERVER_RESETTING);
    if ((i->scope = cache_take_due(c))) {
        go_on(s);
        return;
    }
    i->on_trial = cache_take_trial(c);
    i->scope = scope_retain(i->on_trial->scope);
    send_trial(s, i->on_trial);
}

void inspect_for_call(server *s, const inspection_events *events) {
    *inspector_of(s) = (inspector){.scope = scope_new(s->call->parts[0].stmt->scope->settings, 0),
                                   .events = events};
    if (inspector_of(s)->scope)
        go_on(s);
    else
        finish(s, error_no_memory());
}
