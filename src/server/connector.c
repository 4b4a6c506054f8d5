#include "server/connector.h"

#include <math.h>

#include "base/error.h"

enum {
    FIRST_BACKOFF_MS = 50,
    LONGEST_BACKOFF_MS = 1000
};

static void on_dialed(void *data, dialed *connection, dial_failure *failure) {
    connector *c = data;
    c->dial = NULL;
    c->done(c->data, connection, failure);
}

static void fail(connector *c, const char *why, bool permanent) {
    pgev_error *error = error_new(PGEV_E_CONNECTION_FAILED, "could not connect: %s", why);
    on_dialed(c, NULL, &(dial_failure){error, permanent});
}

static void begin_dial(connector *c, const char *password) {
    double timeout_ms = (double)c->context->config->connect_timeout_ms;
    c->dial = dial_start(c->loop, c->options, password, timeout_ms, on_dialed, c);
    if (!c->dial)
        fail(c, "out of memory", false);
}

/* ---- The password ---- */

static void stop_waiting(connector *c) {
    list_remove(&c->link);
    loop_timer_stop(c->loop, &c->patience);
}

static void on_no_answer(loop_timer *timer) {
    connector *c = OWNER(timer, connector, patience);
    stop_waiting(c);
    fail(c, "the password function did not return within connect_timeout_ms", false);
}

void connector_give_password(context *ctx, uint64_t request, const char *password) {
    LIST_EACH (node, &ctx->password_requests) {
        connector *c = OWNER(node, connector, link);
        if (c->request != request)
            continue;
        stop_waiting(c);
        if (password)
            begin_dial(c, password);
        else
            fail(c, "the password function raised (see the log) or gave no string", true);
        return;
    }
}

static void ask_at_once(context *ctx, uint64_t request) {
    char *password = ctx->hooks.password(ctx->hooks.data);
    if (context_has_other_owners(ctx))
        connector_give_password(ctx, request, password);
    if (password)
        explicit_bzero(password, strlen(password));
    free(password);
}

static void ask(loop_task *task) {
    connector *c = OWNER(task, connector, asking);
    context *ctx = c->context;
    if (!ctx->hooks.password && !ctx->hooks.request_password) {
        begin_dial(c, NULL);
        return;
    }
    c->request = context_request_password(ctx, &c->link);
    loop_timer_start(c->loop, &c->patience, pgev_now() + (double)ctx->config->connect_timeout_ms);
    context_retain(ctx); /* the hook may close or free the pool */
    if (ctx->hooks.request_password)
        ctx->hooks.request_password(ctx->hooks.data, c->request,
                                    c->loop == loop_for_blocking(c->loop));
    else
        ask_at_once(ctx, c->request);
    context_release(ctx);
}

/* ---- Lifetime ---- */

void connector_init(connector *c, context *ctx, pgev_loop *loop, const conn_options *options,
                    dial_done *done, void *data) {
    *c = (connector){.context = ctx, .loop = loop, .options = options, .done = done, .data = data};
    loop_task_init(&c->asking, ask);
    list_init(&c->link);
    c->patience.fire = on_no_answer;
}

void connector_start(connector *c) {
    loop_defer(c->loop, &c->asking);
}

void connector_stop(connector *c) {
    loop_task_stop(&c->asking);
    stop_waiting(c);
    if (c->dial)
        dial_stop(c->dial);
    c->dial = NULL;
}

double connector_backoff_ms(unsigned failures, double chance) {
    double most = fmin(FIRST_BACKOFF_MS * exp2(fmin(failures, 16) - 1), LONGEST_BACKOFF_MS);
    return most * (1 + chance) / 2;
}
