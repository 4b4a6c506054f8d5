#include "server/verify.h"

#include <math.h>

#include "base/error.h"
#include "catalog/queries.h"
#include "server/server.h"

enum {
    /* Nothing is parsed again for a new function or table that a name now matches better. */
    CHECK_EVERY_MS = 3000,
    /* Sooner, so that under load no statement's names fall due. */
    AUDIT_EVERY_MS = 2500
};

#define UNPREPARED_CHECK_MS 0.3

static bool is_much_of_the_work(const stmt *st) {
    st = st->plain ? st->plain : st;
    return st->uses * USES_OF_A_REGULAR > st->last_used - st->first_used;
}

bool verify_pays_alone(const server_set *set, unsigned allows, const stmt *st) {
    return allows & MAY_PREPARE || set->round_trip > UNPREPARED_CHECK_MS ||
           (allows & MAY_KEEP_SESSION && is_much_of_the_work(st));
}

static scope *scope_of(const pgev_call *call) {
    return call->parts[0].stmt->scope;
}

static const stmt **listed(const server *s, size_t *count) {
    *count = s->verifier.statements.size / sizeof(stmt *);
    return (const stmt **)(void *)s->verifier.statements.data;
}

void verify_add(server *s, const stmt *st) {
    verifier *v = &s->verifier;
    if (!v->statements.size)
        v->mark = ++st->scope->mirror.marks;
    if (proof_join_list(st->proof, v->mark))
        buf_append(&v->statements, &st, sizeof st);
}

static double names_checked(const stmt *st) {
    return fmax(st->proof->checked, st->scope->mirror.checked);
}

/* A text's first call has just been described, and it may have no second. */
static bool awaits_first_check(const stmt *st) {
    return st->uses > 1 && names_checked(st) < st->proof->made &&
           !mirror_has_checked_wording(&st->scope->mirror, st->proof->reach.wording);
}

static bool is_too_old(const server *s, double checked, double limit_ms, double now) {
    return now - checked > limit_ms || checked <= s->context->cache.suspected;
}

static bool names_are_due(const server *s, const stmt *st, double now) {
    return is_too_old(s, names_checked(st), CHECK_EVERY_MS, now) || awaits_first_check(st);
}

/* ---- The sentinel ---- */

/* It gives a row only if it has been parsed again. */
static void read_sentinel(server *s, const step *asked, PGresult **result) {
    sentinel *kept = &((prepared *)asked->subject)->sentinel;
    if (PQntuples(*result) != 1 || PQgetlength(*result, 0, 0) != sizeof kept->time)
        return;
    const char *time = PQgetvalue(*result, 0, 0);
    if (kept->seen > 0 && memcmp(kept->time, time, sizeof kept->time) == 0)
        return;
    memcpy(kept->time, time, sizeof kept->time);
    kept->seen = pgev_now();
    s->verifier.time_is_spent = true;
}

static void send_sentinel(server *s, prepared *p, pgev_call *call, const buf *entries) {
    buf text = {0};
    const char *values[] = {p->sentinel.seen > 0 ? p->sentinel.time : NULL,
                            queries_write_sentinel_param(&text, entries)};
    if (!values[1])
        conn_break(&s->conn, error_no_memory());
    conn_execute(&s->conn, p->name,
                 &(conn_params){.count = 2,
                                .values = values,
                                .lengths = (int[]){sizeof p->sentinel.time, 0},
                                .formats = (int[]){1, 0},
                                .bytes = text.size},
                 true);
    pending_push(s,
                 (step){.read = read_sentinel, .call = call, .subject = p, .role = STEP_SENTINEL});
    buf_free(&text);
}

/* What had it parsed again may have been a change to any entry. */
static bool awaits_audit(const prepared *p, const mirror *m) {
    return p->sentinel.seen >= m->checked;
}

static bool may_be_watched(const stmt *st) {
    proof *p = st->proof;
    const mirror *m = &st->scope->mirror;
    return m->watching <= (p->reach.has_functions ? WATCH_ALL : WATCH_RELATIONS) &&
           !(p->reach.effects & EFFECT_UNWATCHED) && !proof_is_outdated(p, m);
}

static bool is_watched(const server *s, const stmt *st, const prepared *p, double now) {
    return p && st->proof->reach.edition <= p->sentinel.edition && may_be_watched(st) &&
           !awaits_audit(p, &st->scope->mirror) && !names_are_due(s, st, now);
}

/* A mirror grows in bursts, so a new sentinel is made only once checks have cost as much. */
static prepared *choose_sentinel(server *s, pgev_call *call, bool mid_transaction) {
    scope *where = scope_of(call);
    mirror *m = &where->mirror;
    prepared *p = prepared_find(s, where->id);
    p = p && p->sentinel.edition >= m->first_edition ? p : NULL;
    if (mid_transaction)
        return p && p->sentinel.seen > 0 && !s->verifier.time_is_spent ? p : NULL;
    size_t count, unwatched = 0;
    const stmt **all = listed(s, &count);
    for (size_t i = 0; i < count; i++)
        if ((!p || all[i]->proof->reach.edition > p->sentinel.edition) && may_be_watched(all[i]))
            unwatched += entries_count(&all[i]->proof->reach.entries);
    if (!unwatched || !prepared_are_possible(s) || !mirror_pay_rent(m, unwatched))
        return p;
    return prepared_renew_sentinel(s, where, (step){.call = call, .role = STEP_SENTINEL});
}

/* ---- The check ---- */

static void read_names_check(server *s, const step *asked, PGresult **result) {
    LIST_EACH (node, &s->calls) {
        const pgev_call *call = OWNER(node, pgev_call, link);
        for (size_t i = 0; *result && i < call->count; i++) {
            proof *p = call->parts[i].stmt->proof;
            if (p && p->listed == asked->tag && call->parts[i].stmt->scope == scope_of(asked->call))
                proof_note_checked(p, &scope_of(call)->mirror, call->sent);
        }
    }
}

static void send_check(server *s, const buf *entries, stamp_kind up_to, step asked) {
    buf text = {0};
    const char *values[QUERY_PARAMS];
    if (queries_write_params(&text, entries, up_to, values))
        prepared_send_own(
            s, OWN_CHECK + up_to,
            &(conn_params){
                .count = QUERY_PARAMS, .types = QUERY_TYPES, .values = values, .bytes = text.size});
    else
        conn_break(&s->conn, error_no_memory());
    asked.role = STEP_CHECK;
    pending_push(s, asked);
    buf_free(&text);
}

/* ---- The audit ---- */

static void read_slice(server *s, const step *asked, PGresult **result) {
    (void)s;
    scope *where = scope_of(asked->call);
    if (*result)
        audit_note_passed(&where->audit, &where->mirror, asked->tag);
}

static void send_slice_if_due(server *s, const prepared *p, pgev_call *call, double now) {
    scope *where = scope_of(call);
    buf entries = {0};
    if ((awaits_audit(p, &where->mirror) ||
         is_too_old(s, where->mirror.checked, AUDIT_EVERY_MS, now)) &&
        audit_list_slice(&where->audit, &where->mirror, &entries, now))
        send_check(s, &entries, STAMP_NAMES,
                   (step){.read = read_slice, .call = call, .tag = where->audit.slice});
    entries_free(&entries);
}

/* ---- Choosing ---- */

/* Lists the entries of the statements that p watches, or of the others. */
static void list_entries(server *s, const prepared *p, bool watched, buf *entries, double now) {
    size_t count;
    const stmt **all = listed(s, &count);
    uint64_t mark = ++all[0]->scope->mirror.marks;
    for (size_t i = 0; i < count; i++)
        if (is_watched(s, all[i], p, now) == watched)
            entries_add_unmarked(entries, &all[i]->proof->reach.entries, mark);
    if (entries->failed)
        conn_break(&s->conn, error_no_memory());
}

static bool any_names_are_due(const server *s, double now) {
    size_t count;
    const stmt **all = listed(s, &count);
    for (size_t i = 0; i < count; i++)
        if (names_are_due(s, all[i], now))
            return true;
    return false;
}

bool verify_send(server *s, pgev_call *call, stamp_kind up_to, bool mid_transaction, double now) {
    if (s->verifier.statements.failed)
        conn_break(&s->conn, error_no_memory());
    if (!s->verifier.statements.size)
        return false;
    if (mid_transaction) {
        prepared_command(s, OWN_CATCH_UP);
        prepared_command(s, OWN_SAVEPOINT);
    }
    prepared *p = choose_sentinel(s, call, mid_transaction);
    buf watched = {0}, others = {0};
    list_entries(s, p, true, &watched, now);
    list_entries(s, p, false, &others, now);
    if (watched.size)
        send_sentinel(s, p, call, &watched);
    if (others.size && any_names_are_due(s, now))
        send_check(s, &others, STAMP_NAMES,
                   (step){.read = read_names_check, .call = call, .tag = s->verifier.mark});
    else if (others.size)
        send_check(s, &others, up_to, (step){.call = call});
    if (mid_transaction)
        prepared_command(s, OWN_RELEASE);
    else if (p) /* later on, a transaction's snapshot may be older than the audit */
        send_slice_if_due(s, p, call, now);
    entries_free(&watched);
    entries_free(&others);
    buf_reset(&s->verifier.statements);
    return mid_transaction;
}

bool verify_note_failure(server *s, const segment_error *f) {
    if (error_is(f->error, "26000")) /* a function has deallocated our statements */
        server_close_when_done(s);
    if (!error_is(f->error, "42") && !error_is(f->error, "3F")) /* the second: a schema is gone */
        return false;
    if (!f->call)
        return true;
    if (f->role == STEP_SENTINEL && !error_is(f->error, CHECK_SQLSTATE))
        mirror_watch_less(&scope_of(f->call)->mirror);
    context_note_schema_change(s->context, scope_of(f->call));
    return true;
}

void verify_note_new_transaction(server *s) {
    s->verifier.time_is_spent = false;
}

void verify_forget(server *s) {
    buf_free(&s->verifier.statements);
    s->verifier = (verifier){0};
}
