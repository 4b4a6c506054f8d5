#include "server/verify.h"

#include "base/error.h"
#include "server/server.h"

enum {
    /* No sentinel sees a new function or table that a name now matches better. */
    CHECK_EVERY_MS = 3000,
    /* VACUUM and ANALYZE come in runs, and each failure is a line in the server's log. */
    ARM_AFTER_TRIP_MS = 250
};

typedef enum watch_state {
    WATCH_UNARMED,
    WATCH_WANTED,
    WATCH_ARMING,
    WATCH_ARMED
} watch_state;

typedef struct watch {
    reach *reach;
    watch_state state;
    unsigned trips;   /* the reach's, when arming began */
    uint64_t segment; /* the latest that it was verified in, plus 1 */
    bool parsed;      /* the server has a statement of this name */
    char name[STMT_NAME_SIZE];
} watch;

#define EACH_WATCH(w, s)                                                                           \
    for (watch *w = watch_at(s, 0); (w) < watch_at(s, (s)->verifier.watches.size / sizeof(watch)); \
         (w)++)

static watch *watch_at(const server *s, size_t index) {
    return s->verifier.watches.data ? (watch *)(void *)s->verifier.watches.data + index : NULL;
}

/* NULL when memory ran out. */
static watch *watch_for(server *s, reach *r) {
    EACH_WATCH(w, s)
    if (w->reach == r)
        return w;
    watch *w = (void *)buf_reserve(&s->verifier.watches, sizeof *w);
    if (w) {
        *w = (watch){.reach = reach_retain(r)};
        s->verifier.watches.size += sizeof *w;
    }
    return w;
}

/* ---- Verifying ---- */

static reach *reach_of(const pgev_call *call, size_t index) {
    return call->parts[index].stmt->proof.reach;
}

static void send_check(server *s, const reach *r, bool full) {
    prepared_send_own(s, full ? OWN_FULL_CHECK : OWN_SHAPE_CHECK,
                      &(conn_params){.count = 1 + (full ? FULL_PARAMS : SHAPE_PARAMS),
                                     .values = full ? r->full : r->shape,
                                     .bytes = r->text.size});
}

static void read_full_check(server *s, const step *asked, PGresult **result) {
    (void)s;
    if (*result)
        reach_note_checked(reach_of(asked->call, asked->index), asked->call->sent);
}

static void want_sentinel(server *s, watch *w, double now) {
    const reach *r = w->reach;
    if (w->state == WATCH_ARMED && w->trips != r->trips)
        w->state = WATCH_UNARMED;
    if (w->state == WATCH_UNARMED && r->sentinel && prepared_are_possible(s) &&
        now - r->tripped > ARM_AFTER_TRIP_MS) {
        w->state = WATCH_WANTED;
        s->verifier.arming_due = true;
    }
}

void verify_part(server *s, pgev_call *call, size_t index, bool needs_class, double now) {
    reach *r = reach_of(call, index);
    watch *w = watch_for(s, r);
    if (w && w->segment == s->pending.synced + 1)
        return;
    if (w) {
        w->segment = s->pending.synced + 1;
        want_sentinel(s, w, now);
    }
    bool overdue = now - r->checked > CHECK_EVERY_MS;
    if (w && w->state == WATCH_ARMED && !overdue) {
        conn_describe(&s->conn, w->name);
        pending_push(s, (step){.call = call, .index = index, .role = STEP_SENTINEL});
        return;
    }
    bool full = needs_class || overdue;
    send_check(s, r, full);
    pending_push(s, (step){.read = full ? read_full_check : NULL,
                           .call = call,
                           .index = index,
                           .role = STEP_CHECK});
}

bool verify_note_failure(server *s, const segment_error *f) {
    reach *r = reach_of(f->call, f->index);
    if (f->role == STEP_SENTINEL && error_is(f->error, "42")) {
        reach_note_trip(r, &s->context->cache.reaches, s->heard);
        return true;
    }
    if (error_is(f->error, CHECK_SQLSTATE)) {
        context_note_schema_change(s->context, r);
        return true;
    }
    if (error_is(f->error, "26000")) /* a function has deallocated our statements */
        server_close_when_done(s);
    return false;
}

/* ---- Arming ---- */

static void read_setting(server *s, const step *asked, PGresult **result) {
    if (*result && *PQgetvalue(*result, 0, 0) == 't') /* then no sentinel could ever fail */
        reach_give_up_sentinel(watch_at(s, asked->tag)->reach);
}

static void read_parse(server *s, const step *asked, PGresult **result) {
    watch_at(s, asked->tag)->parsed = *result != NULL;
}

static void end_parse(server *s, size_t index, const segment_error *f) {
    if (f->error && error_is(f->error, "42")) /* a function's overloads may be ambiguous */
        reach_give_up_sentinel(watch_at(s, index)->reach);
}

static void end_check(server *s, size_t index, const segment_error *f) {
    watch *w = watch_at(s, index);
    w->state = !f->error && w->parsed && w->reach->sentinel ? WATCH_ARMED : WATCH_UNARMED;
    if (f->error && error_is(f->error, CHECK_SQLSTATE))
        context_note_schema_change(s->context, w->reach);
}

static void drop_sentinel(server *s, watch *w) {
    if (!w->parsed)
        return;
    prepared_deallocate(s, w->name);
    pending_sync(s, close_on_error, 0);
    w->parsed = false;
}

/* The check has a segment to itself, so that its snapshot is younger than the Parse. */
static void arm(server *s, watch *w) {
    size_t index = (size_t)(w - watch_at(s, 0));
    cache *c = &s->context->cache;
    drop_sentinel(s, w);
    w->state = WATCH_ARMING;
    w->trips = w->reach->trips;
    cache_name(c, cache_spare_id(c), false, w->name);
    conn_query(&s->conn,
               "SELECT pg_catalog.current_setting('transform_null_equals')::bool,"
               " pg_catalog.set_config('transform_null_equals', 'on', true)",
               NULL);
    pending_push(s, (step){.read = read_setting, .tag = index});
    conn_prepare(&s->conn, w->name, w->reach->sentinel, 0, NULL);
    pending_push(s, (step){.read = read_parse, .tag = index});
    pending_sync(s, end_parse, index);
    send_check(s, w->reach, true);
    pending_expect(s, NULL, NULL, 0);
    pending_sync(s, end_check, index);
}

/* Steps know a watch by its index, so none may be in flight. */
static void drop_unused(server *s) {
    size_t kept = 0;
    EACH_WATCH(w, s) {
        if (w->reach->statements) {
            *watch_at(s, kept++) = *w;
            continue;
        }
        drop_sentinel(s, w);
        reach_release(w->reach);
    }
    s->verifier.watches.size = kept * sizeof(watch);
}

void verify_arm(server *s) {
    s->verifier.arming_due = false;
    bool any_arming = false;
    EACH_WATCH(w, s)
    any_arming |= w->state == WATCH_ARMING;
    if (!any_arming)
        drop_unused(s);
    EACH_WATCH(w, s) {
        if (w->state == WATCH_WANTED && w->reach->sentinel)
            arm(s, w);
    }
}

void verify_forget(server *s) {
    EACH_WATCH(w, s)
    reach_release(w->reach);
    buf_free(&s->verifier.watches);
    s->verifier = (verifier){0};
}
