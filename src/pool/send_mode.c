#include "pool/send_mode.h"

enum {
    /* A call with more parameter bytes than this goes alone. */
    SHARED_PARAM_BYTES = 64 << 10
};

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

static bool may_be_guarded(const pgev_call *call) {
    return call->count > 0 && call->count <= PIPELINE_STATEMENTS &&
           !(call->lessons & CALL_STALLED) && call->param_bytes <= SHARED_PARAM_BYTES &&
           call->context->config->pipeline && !call->context->behind_pooler;
}

send_mode send_mode_of(const pgev_call *call, bool blocking, double now, load *cost) {
    if (blocking || !may_be_guarded(call))
        return SEND_UNGUARDED;
    load sum = {call->count, 0, (double)call->param_bytes};
    bool known = !(call->lessons & CALL_ALONE) && call->state != CALL_RESOLVING, stalling = false;
    for (size_t i = 0; i < call->count; i++) {
        const stmt *s = call->parts[i].stmt;
        if (!(s->scan.flags & SQL_SHAREABLE) || s->history.slow)
            return SEND_UNGUARDED;
        stalling |= history_is_stalling(&s->history, now);
        known &= s->history.runs && stmt_described(s);
        sum.ms += s->history.ms;
        sum.bytes += s->history.bytes;
    }
    *cost = sum;
    if (!load_fits(sum))
        return SEND_UNGUARDED;
    if (stalling)
        return SEND_STALLING;
    const stmt *first = call->parts[0].stmt;
    bool groups = call->count == 1 && first->cleared && now >= first->group_after;
    return !known ? SEND_ALONE : groups ? SEND_GROUPED : SEND_PIPELINED;
}
