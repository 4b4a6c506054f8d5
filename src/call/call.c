#include "call/call.h"

#include <assert.h>
#include <math.h>

#include "base/error.h"
#include "call/maybe_applied.h"
#include "call/turn.h"
#include "statement/explain.h"

#define TO(state) (1u << (state))

static void call_move(pgev_call *call, call_state to) {
    static const unsigned allowed[] = {
        [CALL_NEW] = TO(CALL_QUEUED) | TO(CALL_DONE),
        [CALL_QUEUED] = TO(CALL_ASSIGNED) | TO(CALL_DONE),
        [CALL_ASSIGNED] = TO(CALL_SENT) | TO(CALL_QUEUED) | TO(CALL_DONE),
        [CALL_SENT] = TO(CALL_RESOLVING) | TO(CALL_QUEUED) | TO(CALL_DONE),
        [CALL_RESOLVING] = TO(CALL_DONE),
        [CALL_DONE] = TO(CALL_DELIVERED),
        [CALL_DELIVERED] = 0,
    };
    assert(allowed[call->state] & TO(to));
    (void)allowed;
    call->state = to;
}

/* ---- Making one ---- */

static void stop_waiting(pgev_call *call) {
    if (call->state != CALL_DELIVERED)
        call_move(call, CALL_DELIVERED);
    if (call->awaited)
        *call->awaited = true;
    call->awaited = NULL;
}

static void deliver(loop_task *task) {
    pgev_call *call = OWNER(task, pgev_call, delivery);
    stop_waiting(call);
    if (call->done)
        call->done(call, call->data);
}

static void on_timer(loop_timer *timer) {
    pgev_call *call = OWNER(timer, pgev_call, timer);
    (call->owner ? call->owner->expire : call->kind->expire)(call);
}

/* One block holds the call, its parts, its kind's detail, its values, its key and its label. The
 * usual one must stay under 1 KB: for each larger block glibc first merges all the small ones that
 * Lua has freed, which makes Lua's next allocations slow. */
pgev_call *call_new(pgev_loop *loop, const call_kind *kind, const pgev_options *options,
                    size_t count, extent e, storage *room) {
    size_t zeroed = count * sizeof(part) + kind->detail_size;
    size_t key_size = options && options->order_key ? options->order_key_size : 0;
    size_t label_size = options && options->label ? strlen(options->label) + 1 : 0;
    size_t param_bytes = e.values * sizeof(pgev_value) + e.bytes;
    pgev_call *call = malloc(sizeof *call + zeroed + param_bytes + key_size + label_size);
    if (!call)
        return NULL;
    char *extra = (char *)call->parts + zeroed;
    *call = (pgev_call){.kind = kind,
                        .loop = loop_retain(loop),
                        .timer.fire = on_timer,
                        .submitted = pgev_now(),
                        .param_bytes = param_bytes,
                        .count = count};
    memset(call->parts, 0, zeroed);
    list_init(&call->link);
    list_init(&call->peers);
    list_init(&call->notices);
    loop_task_init(&call->delivery, deliver);
    if (options) {
        call->done = options->done;
        call->data = options->data;
        call->flags = options->flags;
    }
    if (options && options->order_key) {
        call->order_key = memcpy(extra + param_bytes, options->order_key, key_size);
        call->order_key_size = key_size;
    }
    if (label_size)
        call->label = memcpy(extra + param_bytes + key_size, options->label, label_size);
    if (room) {
        room->values = (void *)extra;
        room->bytes = (char *)(room->values + e.values);
    }
    return call;
}

void call_set_owner(pgev_call *call, call_owner *owner, context *ctx) {
    call->owner = owner;
    call->context = ctx;
}

void call_set_lease(pgev_call *call, pgev_lease *lease, bool in_transaction) {
    call->lease = lease;
    call->in_transaction = in_transaction;
}

void call_set_settings(pgev_call *call, call_settings *settings) {
    call_settings_release(call->settings);
    call->settings = settings;
}

void call_set_server_timeout(pgev_call *call, int ms) {
    call->server_ms = ms;
}

void call_add_sql_flags(pgev_call *call, unsigned sql_flags) {
    call->sql_flags |= sql_flags;
}

void call_set_product(pgev_call *call, void *product) {
    call->product = product;
}

void call_accept(pgev_call *call, double ms, double look_ms) {
    call_move(call, CALL_QUEUED);
    call->holds_loop = true;
    loop_hold(call->loop);
    call->deadline = ms < 0 ? INFINITY : call->submitted + ms;
    call_look_again(call, look_ms < 0 ? INFINITY : call->submitted + look_ms);
}

void call_release_loop(pgev_call *call) {
    if (call->holds_loop)
        loop_unhold(call->loop);
    call->holds_loop = false;
}

/* ---- On its way ---- */

void call_look_again(pgev_call *call, double at) {
    double next = at < call->deadline ? at : call->deadline;
    if (isfinite(next))
        loop_timer_start(call->loop, &call->timer, next);
}

bool call_note_started(pgev_call *call, double now) {
    if (call->started > 0)
        return false;
    call->started = now;
    return true;
}

static void take_types(pgev_call *call) {
    if (call->count && !call->known)
        call->known = context_types(call->context);
}

void call_assign(pgev_call *call, server *s) {
    if (call->state != CALL_RESOLVING)
        call_move(call, CALL_ASSIGNED);
    call->server = s;
    call->hook_work = NULL;
    take_types(call);
}

void call_unassign(pgev_call *call) {
    call->server = NULL;
    list_remove(&call->peers);
    if (call->turn && call_is_done(call))
        turn_pass(call_take_turn(call));
}

void call_note_sent(pgev_call *call, double now) {
    if (call->state != CALL_SENT) /* a batch may go in stages */
        call_move(call, CALL_SENT);
    call->sent = now;
}

void call_plan(pgev_call *call, call_role role, double expected_ms) {
    call->role = role;
    call->expected_ms = expected_ms;
}

void call_join_leader(pgev_call *twin, pgev_call *leader) {
    list_append(&leader->peers, &twin->peers);
    call_plan(twin, ROLE_TWIN, 0);
}

void call_note_encoded(pgev_call *call, size_t at) {
    call->encoded_at = at;
    take_types(call);
}

void call_note_segment(pgev_call *call, uint64_t segment, call_role role) {
    call->segment = segment;
    call->role = role;
}

void call_note_mark(pgev_call *call, uint64_t mark) {
    call->mark = mark;
}

void call_set_trust(pgev_call *call, bool trusts) {
    call->trusts = trusts;
}

void call_note_resolving(pgev_call *call) {
    if (call->state != CALL_RESOLVING)
        call_move(call, CALL_RESOLVING);
}

void call_requeue(pgev_call *call) {
    call->sent = call->expected_ms = 0;
    call->role = ROLE_RUNS;
    if (call->state != CALL_RESOLVING) {
        call_move(call, CALL_QUEUED);
        maybe_applied_rolled_back(call);
        for (size_t i = 0; i < call->count; i++)
            result_clear(&call->parts[i].result);
        call->affected = 0;
        call->result_bytes = 0;
    }
    call->owner->requeue(call);
}

void call_give_turn(pgev_call *call, struct turn *t) {
    call->turn = t;
}

struct turn *call_take_turn(pgev_call *call) {
    struct turn *t = call->turn;
    call->turn = NULL;
    return t;
}

void call_learn(pgev_call *call, unsigned lessons) {
    call->lessons |= lessons;
}

void call_leave_lease(pgev_call *call) {
    call->lease = NULL;
}

static pgev_error *refresh_statement(part *p, cache *c) {
    const stmt *old = p->stmt;
    if (stmt_is_stale(old)) {
        stmt *current;
        pgev_error *error = cache_get(c, old->scope, old->sql, old->style, &current);
        if (error)
            return error;
        part_set_statement(p, current);
    }
    pgev_error *error = part_choose_variant(p, c, NULL);
    cache_prove(c, p->stmt, false);
    return error;
}

void call_refresh_statements(pgev_call *call) {
    for (part *p = call->parts; p < call->parts + call->count; p++) {
        pgev_error *error = refresh_statement(p, &call->context->cache);
        if (error) { /* by itself it tries again, or fails */
            call_learn(call, CALL_ALONE);
            pgev_error_free(error);
        }
    }
}

bool call_needs_refresh(const pgev_call *call) {
    if (call->lessons & CALL_ALONE || call->count > PIPELINE_STATEMENTS)
        return false;
    for (const part *p = call->parts; p < call->parts + call->count; p++) {
        if (stmt_is_stale(p->stmt) || part_needs_variant(p))
            return true;
        cache_prove(&call->context->cache, p->stmt, false);
    }
    return false;
}

bool call_may_trust(const pgev_call *call, double now) {
    if (!call->count || call->lessons & (CALL_UNPROVEN | CALL_FRESH) ||
        call->parts[0].stmt->scope->mirror.doubted)
        return false;
    const proof *first = call->parts[0].stmt->proof;
    return !first || now >= first->disbelieved_until;
}

/* Another session's DDL may have changed them since they were learned. Verifying a proof would show
 * that, once a description has completed it. Without one they hold only for calls that were made
 * before the server was asked. */
bool call_needs_description(const pgev_call *call, size_t index, bool trusts) {
    const stmt *st = call->parts[index].stmt;
    if (!st->scan.count || !st->types)
        return st->scan.count;
    return trusts && st->proof && st->proof->reach.is_whole ? !stmt_is_proven(st)
                                                            : st->confirmed < call->submitted;
}

void call_note_slow(const pgev_call *call) {
    for (size_t i = 0; i < call->count && i < PIPELINE_STATEMENTS; i++)
        history_note_slow(&call->parts[i].stmt->history);
}

void call_note_stall(const pgev_call *call) {
    for (size_t i = 0; i < call->count && i < PIPELINE_STATEMENTS; i++)
        history_note_stall(call->parts[i].stmt, &call->context->cache);
}

static bool forget_composites(pgev_call *call) {
    context_forget_composites(call->context);
    types_release(call->known);
    call->known = context_types(call->context);
    return !types_have_composites(call->known); /* else memory ran out */
}

static bool needs_own_fields(const pgev_call *call, size_t index) {
    const stmt *st = call->parts[index].stmt;
    return !call_relies_on(call, st) && (index == 0 || call->parts[index - 1].stmt != st);
}

bool call_doubt_parameter_fields(pgev_call *call, size_t first, size_t end) {
    for (size_t i = first; i < end && types_have_composites(call->known); i++) {
        const stmt *st = call->parts[i].stmt;
        for (size_t k = 0; needs_own_fields(call, i) && k < st->scan.count; k++)
            if (types_predate(call->known, st->types[k], false, call->submitted))
                return forget_composites(call);
    }
    return false;
}

bool call_doubt_result_fields(pgev_call *call) {
    for (size_t i = 0; i < call->count && types_have_composites(call->known); i++) {
        const pgev_result *result = &call->parts[i].result;
        for (size_t k = 0; needs_own_fields(call, i) && k < pgev_result_columns(result); k++)
            if (types_predate(call->known, result_oid(result, k), true, call->submitted))
                return forget_composites(call);
    }
    return false;
}

void call_use_own_types(pgev_call *call) {
    types *own = types_new(&call->context->config->rules);
    if (own) {
        types_release(call->known);
        call->known = own;
    }
}

void call_set_hook_work(pgev_call *call, void (*work)(pgev_call *call)) {
    call->hook_work = work;
}

void call_run_hook_work(pgev_call *call) {
    call->in_hook = true;
    call->hook_work(call);
    call->hook_work = NULL;
    call->in_hook = false;
}

/* ---- Its outcome ---- */

void call_add_affected(pgev_call *call, int64_t affected) {
    call->affected += affected;
}

void call_keep_rows(pgev_call *call, size_t index, PGresult **rows, size_t bytes) {
    call->result_bytes += bytes;
    result_keep(&call->parts[index].result, rows, bytes, call->flags & PGEV_AS_TEXT);
    result_shrink(&call->parts[index].result);
}

void call_keep_shared_rows(pgev_call *call, shared_rows *rows, int first, int count) {
    call->affected = count;
    result_share(&call->parts[0].result, rows, first, count, !(call->flags & PGEV_NO_ROWS));
    call->result_bytes = call->parts[0].result.bytes;
}

void call_force_error(pgev_call *call, pgev_error *error) {
    if (call->forced_error)
        pgev_error_free(error);
    else
        call->forced_error = error;
}

/* Takes error, and gives it as its caller will read it. An error that a lease hands on keeps the
 * SQL of the call that had it first. */
static pgev_error *explain(const pgev_call *call, pgev_error *error) {
    size_t index = call->kind->numbered && error->index ? error->index - 1 : 0;
    const stmt *st = index < call->count && !call->kind->send ? call->parts[index].stmt : NULL;
    const char *sql = st                                             ? st->sql
                      : call->kind->leases || call->kind->ends_lease ? NULL
                                                                     : call_sql(call);
    if (!sql || error->sql)
        return error;
    buf start = {0}, message = {0};
    pgev_error fields = *error;
    sql_write_start(&start, sql);
    fields.sql = buf_string(&start);
    if (st)
        explain_server_error(&message, st, error);
    if (message.size && buf_string(&message))
        fields.message = message.data;
    pgev_error *explained = error_copy(&fields);
    buf_free(&start);
    buf_free(&message);
    pgev_error_free(error);
    return explained;
}

void call_finish(pgev_call *call, pgev_error *error) {
    call_move(call, CALL_DONE);
    call->ended = pgev_now();
    if (call->forced_error) {
        pgev_error_free(error);
        error = call->forced_error;
    }
    error = error ? explain(call, error) : NULL;
    call->error = error ? error_place(error, error->index, call->maybe_applied) : NULL;
    queue_leave(call);
    loop_timer_stop(call->loop, &call->timer);
    loop_defer(call->loop, &call->delivery);
    call_release_loop(call);
    pgev_lease *lease = call->lease;
    call->lease = NULL;
    if (call->owner)
        call->owner->finished(call, lease);
    if (call->turn && !call->server)
        turn_pass(call_take_turn(call));
}

void call_collect(pgev_call *call) {
    if (!call->freed || call->server || call->in_hook)
        return;
    for (size_t i = 0; i < call->count; i++)
        part_free(&call->parts[i]);
    if (call->known)
        types_release(call->known);
    call_settings_release(call->settings);
    if (call->kind->free_detail)
        call->kind->free_detail(call_detail(call));
    pgev_error_free(call->error);
    pgev_loop_free(call->loop);
    free(call);
}

void *call_take_product(pgev_call *call, bool of_right_kind) {
    if (!of_right_kind || !call_succeeded(call))
        return NULL;
    void *product = call->product;
    call->product = NULL;
    return product;
}

const char *call_sql(const pgev_call *call) {
    if (call->kind->sql)
        return call->kind->sql(call);
    return call->count && !call->kind->send && call->parts->stmt ? call->parts->stmt->sql : NULL;
}

/* ---- The caller's side ---- */

void pgev_call_cancel(pgev_call *call) {
    if (!call_is_done(call))
        (call->owner ? call->owner->abandon
                     : call_finish)(call, error_new(PGEV_E_CANCELLED, "the call was cancelled"));
}

void pgev_call_free(pgev_call *call) {
    if (!call)
        return;
    pgev_call_cancel(call);
    loop_task_stop(&call->delivery);
    stop_waiting(call);
    if (call->product)
        call->kind->discard(call->product);
    call->freed = true;
    call_collect(call);
}

bool pgev_call_wait(pgev_call *call) {
    bool done = call->state == CALL_DELIVERED; /* a copy, since its callback may free the call */
    if (done)
        return true;
    call->awaited = &done;
    if (!loop_wait(call->loop, &done))
        call->awaited = NULL;
    return done;
}

const pgev_error *pgev_call_error(const pgev_call *call) {
    return call->error;
}

double pgev_call_ms(const pgev_call *call) {
    return (call_is_done(call) ? call->ended : pgev_now()) - call->submitted;
}

double pgev_call_wait_ms(const pgev_call *call) {
    return call->started > 0 ? fmax(call->started - call->submitted, 0) : pgev_call_ms(call);
}

int64_t pgev_call_affected(const pgev_call *call) {
    return call_succeeded(call) ? call->affected : 0;
}

const pgev_result *pgev_call_result(const pgev_call *call, size_t index) {
    return call_succeeded(call) && index < call->count ? &call->parts[index].result : NULL;
}
