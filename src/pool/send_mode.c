#include "pool/send_mode.h"

#include "call/encode_hook.h"
#include "exec/describe.h"

/* A share of the time cannot be worked out from nothing. */
#define LEAST_MS 0.001

bool load_add(load *sum, load more) {
    load both = {sum->statements + more.statements, sum->ms + more.ms, sum->bytes + more.bytes};
    if (sum->statements && (both.statements > PIPELINE_STATEMENTS || both.ms > PIPELINE_MS ||
                            both.bytes > PIPELINE_BYTES))
        return false;
    *sum = both;
    return true;
}

/* What holds for all of a call's statements, or for any. */
typedef struct traits {
    stmt_class least_class;
    bool writes, slow, undescribed;
    bool unshareable; /* a utility command, or one whose values take work that needs it alone */
} traits;

static traits traits_of(candidate *c, double now) {
    const pgev_call *call = c->call;
    traits t = {.least_class = CLASS_PLAIN_READ};
    c->cost = (load){call->count, 0, (double)call->param_bytes};
    for (size_t i = 0; i < call->count; i++) {
        const stmt *st = call->parts[i].stmt;
        stmt_class class = c->trusts ? stmt_class_of(st) : CLASS_UNKNOWN;
        t.least_class = class < t.least_class ? class : t.least_class;
        t.writes |= class == CLASS_PLAIN_WRITE;
        t.slow |= st->history.slow;
        t.unshareable |= (st->scan.flags & ~(unsigned)SQL_PRESENT) != SQL_PLANNED ||
                         (call->context->config->rules.encodes && encode_hook_is_due(call, i));
        if (class == CLASS_UNKNOWN && call_needs_description(call, i, c->trusts)) {
            t.undescribed = true;
            t.unshareable |= !describe_may_have_company(st);
        }
        double ms = history_expected_ms(&st->history, merged_is_ready(&st->merged, now));
        c->cost.ms += ms > LEAST_MS ? ms : LEAST_MS;
        c->cost.bytes += st->history.bytes;
    }
    return t;
}

static send_mode choose(candidate *c, const server_set *set, double now) {
    const pgev_call *call = c->call;
    const context *ctx = call->context;
    if (call->kind->leases)
        return SEND_LEASE;
    if (set->blocking || !ctx->config->pipeline || call->state == CALL_RESOLVING)
        return SEND_ALONE;
    if (!call->count || call->count > PIPELINE_STATEMENTS || call->lessons & CALL_CUT ||
        call->param_bytes > PIPELINE_BYTES / 16)
        return SEND_SLOW;
    c->trusts = call_may_trust(call, now);
    traits t = traits_of(c, now);
    bool undoable = t.least_class >= CLASS_UNDOABLE && !(call->flags & PGEV_ALONE);
    /* By itself a batch has no deadlines, and the guard bounds only each of its statements. */
    if (t.slow)
        return undoable && call->count == 1 ? SEND_TRIAL : SEND_SLOW;
    if (c->cost.ms > GUARD_MS || c->cost.bytes > PIPELINE_BYTES)
        return SEND_SLOW;
    if (t.unshareable || !call->kind->shares || call->flags & PGEV_ALONE ||
        call->lessons & (CALL_ALONE | CALL_FRESH))
        return SEND_ALONE;
    bool failing = call_often_fails(call);
    if (!undoable && (failing || !(ctx->allows & MAY_FENCE)))
        return SEND_ALONE;
    if (t.undescribed) {
        /* Nothing shows which table it needs, so it may be the one that is locked. */
        c->cost.ms = call->lessons & CALL_HELD_UP ? PIPELINE_MS : UNMEASURED_MS;
        return SEND_DESCRIBE;
    }
    if (!undoable)
        return SEND_FENCED;
    if (failing || !ctx->read_committed)
        return SEND_WRITE;
    if (t.least_class >= CLASS_PLAIN_WRITE && t.writes && call_asks_for_group_commit(call))
        return SEND_GROUP_COMMIT;
    return t.least_class == CLASS_PLAIN_READ && call->count == 1 ? SEND_READ : SEND_WRITE;
}

candidate send_mode_of(pgev_call *call, const server_set *set, double now) {
    candidate c = {.call = call};
    c.mode = choose(&c, set, now);
    return c;
}
