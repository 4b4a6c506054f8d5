#include "pool/send_mode.h"

#include <math.h>

enum {
    /* A call with more parameter bytes than this goes alone. */
    SHARED_PARAM_BYTES = 64 << 10,
    /* Two processes' group commits can deadlock, which the guard ends. Apart they cannot. */
    OWN_COMMIT_AFTER_STALL_MS = 1000,
    /* A call is dear if it takes the server longer than both of these. */
    DEAR_MS = 2,
    DEAR_ROUND_TRIPS = 10
};

#define LEAST_MS 0.001

static bool load_fits(load one) {
    return one.statements <= PIPELINE_STATEMENTS && one.ms <= PIPELINE_MS &&
           one.bytes <= PIPELINE_BYTES;
}

bool load_add(load *sum, load more) {
    load both = {sum->statements + more.statements, sum->ms + more.ms, sum->bytes + more.bytes};
    if (sum->statements && !load_fits(both))
        return false;
    *sum = both;
    return true;
}

/* What holds for all of a call's statements, or for any. */
typedef struct traits {
    stmt_class least_class;
    bool writes, slow, stalling, heavy, failing, stalled_lately, unmeasured;
} traits;

static traits traits_of(const pgev_call *call, double now, load *cost) {
    traits t = {.least_class = CLASS_PLAIN_READ};
    *cost = (load){call->count, 0, (double)call->param_bytes};
    for (const part *p = call->parts; p < call->parts + call->count; p++) {
        const history *h = &p->stmt->history;
        const merged_form *m = &p->stmt->merged;
        stmt_class class = stmt_class_of(p->stmt);
        t.least_class = class < t.least_class ? class : t.least_class;
        t.writes |= class == CLASS_PLAIN_WRITE;
        t.slow |= h->slow;
        t.stalling |= history_is_stalling(h, now);
        t.heavy |= history_is_heavy(h);
        t.failing |= history_is_failing(h);
        t.stalled_lately |= now - h->stalled < OWN_COMMIT_AFTER_STALL_MS;
        t.unmeasured |= !h->runs;
        double ms = m->ms > 0 && merged_is_ready(m, now) ? m->ms : h->ms;
        cost->ms += ms > LEAST_MS ? ms : LEAST_MS;
        cost->bytes += h->bytes;
    }
    return t;
}

static bool joins_group_commit(const pgev_call *call, const traits *t) {
    bool wanted = call->flags & PGEV_GROUP_COMMIT ||
                  (call->context->config->group_commit && !(call->flags & PGEV_OWN_COMMIT));
    return wanted && t->least_class >= CLASS_PLAIN_WRITE && t->writes && !t->failing &&
           !t->stalled_lately && call->context->read_committed;
}

/* Dear calls that have piled up would keep cheap ones waiting behind them all. They lose little by
 * going alone, and then they leave a connection to the others. */
static bool is_backlog(const pgev_call *call, const server_set *set, double now, double ms) {
    return now - call->submitted > GUARD_MS &&
           ms > fmax(DEAR_MS, DEAR_ROUND_TRIPS * set->round_trip);
}

send_mode send_mode_of(const pgev_call *call, const server_set *set, double now, load *cost) {
    const context *ctx = call->context;
    if (set->blocking || !ctx->config->pipeline || call->count == 0 ||
        call->count > PIPELINE_STATEMENTS || call->lessons & CALL_STALLED ||
        call->param_bytes > SHARED_PARAM_BYTES)
        return SEND_SLOW;
    traits t = traits_of(call, now, cost);
    if (t.slow || !load_fits(*cost))
        return SEND_SLOW;
    bool undoable = t.least_class >= CLASS_UNDOABLE && !(call->flags & PGEV_ALONE) &&
                    !(call->lessons & CALL_FRESH);
    /* By itself a batch has no deadlines, and the guard bounds only each of its statements. */
    bool guardable = undoable && call->count == 1 && !ctx->behind_pooler;
    bool heavy = t.heavy || (guardable && is_backlog(call, set, now, cost->ms));
    /* A write that is heavy only for its disk stops being so in a group. */
    bool in_group_commit = undoable && joins_group_commit(call, &t);
    if (t.stalling || (heavy && !in_group_commit))
        return guardable ? SEND_STALLING : SEND_SLOW;
    if (!undoable || t.unmeasured || call->lessons & CALL_ALONE || call->state == CALL_RESOLVING)
        return guardable ? SEND_ALONE : SEND_EXCLUSIVE;
    if (in_group_commit)
        return SEND_GROUP_COMMIT;
    if (t.least_class == CLASS_PLAIN_READ && call->count == 1 && !t.failing && ctx->read_committed)
        return SEND_READ;
    /* Behind a pooler the settings end with each transaction, and so would the guard in a chain. */
    return ctx->behind_pooler ? SEND_EXCLUSIVE : SEND_WRITE;
}
