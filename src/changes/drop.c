#include "changes/drop.h"

#include <stdio.h>

#include "base/error.h"
#include "call/call.h"
#include "call/maybe_applied.h"
#include "changes/startup.h"
#include "conn/conn.h"

typedef struct dropping {
    companion companion;
    pgev_call *call;
    walsender *walsender; /* NULL once it is over */
    char command[sizeof "DROP_REPLICATION_SLOT \"\" WAIT" + SLOT_NAME_SIZE];
} dropping;

static void stop(void *detail) {
    dropping *d = detail;
    if (d->walsender)
        list_remove(&d->companion.link);
    walsender_close(d->walsender);
    d->walsender = NULL;
}

/* Takes error. */
static void finish(dropping *d, pgev_error *error) {
    stop(d);
    if (call_is_done(d->call))
        pgev_error_free(error);
    else
        call_finish(d->call, error);
}

static void on_ready(void *data, const PGresult *answer) {
    dropping *d = data;
    if (!answer && !call_is_done(d->call)) {
        maybe_applied_sent(d->call);
        walsender_command(d->walsender, d->command);
        return;
    }
    pgev_error *error =
        answer && PQresultStatus(answer) == PGRES_FATAL_ERROR ? conn_error(answer) : NULL;
    if (error && error_is(error, "42704")) {
        pgev_error_free(error);
        error = NULL;
    }
    finish(d, error);
}

static void on_failed(void *data, pgev_error *why, bool refused) {
    (void)refused;
    finish(data, why);
}

static void on_pool_closing(companion *c) {
    finish(OWNER(c, dropping, companion), context_closed_error());
}

static void expire(pgev_call *call) {
    finish(call_detail(call),
           error_new(PGEV_E_TIMEOUT, "dropping the slot timed out after %.0f ms; it may be in use",
                     call->deadline - call->submitted));
}

pgev_call *drop_slot(context *ctx, pgev_loop *loop, const char *slot, bool on_primary,
                     const pgev_options *options) {
    static const call_kind kind = {
        .expire = expire, .detail_size = sizeof(dropping), .free_detail = stop};
    static const walsender_events events = {.ready = on_ready, .failed = on_failed};
    pgev_call *call = call_new(loop, &kind, options, 0, (extent){0}, NULL);
    if (!call)
        return NULL;
    if (!slot || !ctx) {
        call_finish(call, slot ? context_closed_error() : NULL);
        return call;
    }
    dropping *d = call_detail(call);
    d->call = call;
    d->companion.close = on_pool_closing;
    (void)snprintf(d->command, sizeof d->command, "DROP_REPLICATION_SLOT \"%s\" WAIT", slot);
    d->walsender = walsender_open(ctx, loop, INT32_MAX, on_primary, &events, d);
    if (!d->walsender) {
        call_finish(call, error_no_memory());
        return call;
    }
    context_add_companion(ctx, &d->companion);
    int timeout_ms = options_timeout(options);
    call_accept(call, timeout_ms ? timeout_ms : config_call_budget(ctx->config), PGEV_NO_LIMIT);
    return call;
}
