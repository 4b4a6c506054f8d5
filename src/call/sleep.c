/* The call that waits only for time, or to be woken. */
#include "call/call.h"

static const call_kind sleeping = {.expire = pgev_wake};

void pgev_wake(pgev_call *call) {
    if (call->kind == &sleeping && !call_is_done(call))
        call_finish(call, NULL);
}

pgev_call *pgev_sleep(pgev_loop *loop, double ms, const pgev_options *options) {
    bool blocking = options && options->flags & PGEV_BLOCKING;
    pgev_call *call = call_new(blocking ? loop_for_blocking(loop) : loop, &sleeping, options, 0,
                               (extent){0}, NULL);
    if (call && ms >= 0)
        call_accept(call, ms, PGEV_NO_LIMIT);
    if (call && call->flags & PGEV_BACKGROUND)
        call_release_loop(call);
    return call;
}
