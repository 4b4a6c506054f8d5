#include "server/verify.h"

#include <math.h>

#include "base/error.h"
#include "catalog/queries.h"
#include "server/server.h"

enum {
    /* Nothing is parsed again for a new function or table that a name now matches better. */
    CHECK_EVERY_MS = 3000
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

/* ---- The sentinel ---- */

/* It gives a row only if it has run the check. The tag tells that this was in mid-transaction,
 * where the snapshot may be older than the parse. */
static void read_sentinel(server *s, const step *asked, PGresult **result) {
    sentinel *kept = &((prepared *)asked->subject)->sentinel;
    if (PQntuples(*result) != 1 || PQgetlength(*result, 0, 0) != sizeof kept->time)
        return;
    const char *time = PQgetvalue(*result, 0, 0);
    if (!kept->has_time || memcmp(kept->time, time, sizeof kept->time) != 0) {
        memcpy(kept->time, time, sizeof kept->time);
        kept->has_time = !asked->tag;
        s->verifier.time_is_spent = true;
    }
    if (!asked->call)
        return;
    kept->checked = asked->call->sent;
    mirror *m = &scope_of(asked->call)->mirror;
    if (m->edition == kept->edition && !m->doubted)
        mirror_note_checked(m, kept->checked);
}

static void send_sentinel(server *s, prepared *p, pgev_call *call, bool mid_transaction,
                          double now) {
    const sentinel *kept = &p->sentinel;
    bool overdue = now - fmax(kept->checked, scope_of(call)->mirror.checked) > CHECK_EVERY_MS;
    const char *time = kept->has_time && !overdue ? kept->time : NULL;
    conn_execute(&s->conn, p->name,
                 &(conn_params){.count = 1,
                                .values = &time,
                                .lengths = &(int){sizeof kept->time},
                                .formats = &(int){1}},
                 true);
    pending_push(s, (step){.read = read_sentinel,
                           .call = call,
                           .subject = p,
                           .tag = mid_transaction,
                           .role = STEP_SENTINEL});
}

static bool may_be_watched(const stmt *st) {
    proof *p = st->proof;
    const mirror *m = &st->scope->mirror;
    return m->watching <= (p->reach.has_functions ? WATCH_ALL : WATCH_RELATIONS) &&
           !(p->reach.effects & EFFECT_UNWATCHED) && !proof_is_outdated(p, m);
}

static bool is_watched(const stmt *st, const prepared *p) {
    return p && st->proof->reach.edition <= p->sentinel.edition && may_be_watched(st) &&
           (!p->sentinel.has_time || !awaits_first_check(st));
}

/* A mirror grows in bursts, so a new sentinel is made only once checks have cost as much. */
static prepared *choose_sentinel(server *s, pgev_call *call, bool mid_transaction) {
    scope *where = scope_of(call);
    mirror *m = &where->mirror;
    prepared *p = prepared_find(s, where->id);
    p = p && p->sentinel.edition >= m->first_edition ? p : NULL;
    if (mid_transaction)
        return p && p->sentinel.has_time && !s->verifier.time_is_spent ? p : NULL;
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

static void send_check(server *s, pgev_call *call, const stmt **all, size_t count, stamp_kind up_to,
                       double now) {
    mirror *m = &scope_of(call)->mirror;
    uint64_t mark = ++m->marks;
    buf entries = {0}, text = {0};
    for (size_t i = 0; i < count; i++) {
        if (now - names_checked(all[i]) > CHECK_EVERY_MS || awaits_first_check(all[i]))
            up_to = STAMP_NAMES;
        entries_add_unmarked(&entries, &all[i]->proof->reach.entries, mark);
    }
    const char *values[QUERY_PARAMS];
    if (queries_write_params(&text, &entries, up_to, values))
        prepared_send_own(
            s, OWN_CHECK + up_to,
            &(conn_params){
                .count = QUERY_PARAMS, .types = QUERY_TYPES, .values = values, .bytes = text.size});
    else
        conn_break(&s->conn, error_no_memory());
    pending_push(s, (step){.read = up_to == STAMP_NAMES ? read_names_check : NULL,
                           .call = call,
                           .tag = s->verifier.mark,
                           .role = STEP_CHECK});
    entries_free(&entries);
    buf_free(&text);
}

/* ---- Both ---- */

bool verify_send(server *s, pgev_call *call, stamp_kind up_to, bool mid_transaction, double now) {
    size_t count, left = 0;
    const stmt **all = listed(s, &count);
    if (s->verifier.statements.failed)
        conn_break(&s->conn, error_no_memory());
    if (!count)
        return false;
    if (mid_transaction) {
        prepared_command(s, OWN_CATCH_UP);
        prepared_command(s, OWN_SAVEPOINT);
    }
    prepared *p = choose_sentinel(s, call, mid_transaction);
    for (size_t i = 0; i < count; i++)
        if (!is_watched(all[i], p))
            all[left++] = all[i];
    if (left < count)
        send_sentinel(s, p, call, mid_transaction, now);
    if (left)
        send_check(s, call, all, left, up_to, now);
    if (mid_transaction)
        prepared_command(s, OWN_RELEASE);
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
