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
    c->wanted = false;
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

static void ask(loop_task *task) {
    connector *c = OWNER(task, connector, asking);
    context *ctx = c->context;
    if (!ctx->hooks.password) {
        begin_dial(c, NULL);
        return;
    }
    context_retain(ctx); /* the hook may close or free the pool */
    char *password = ctx->hooks.password(ctx->hooks.data);
    if (context_has_other_owners(ctx) && c->wanted && !c->dial) {
        loop_task_stop(&c->asking);
        if (password)
            begin_dial(c, password);
        else
            fail(c, "the password function raised (see the log) or gave no string", true);
    }
    if (password)
        explicit_bzero(password, strlen(password));
    free(password);
    context_release(ctx);
}

void connector_init(connector *c, context *ctx, pgev_loop *loop, const conn_options *options,
                    dial_done *done, void *data) {
    *c = (connector){.context = ctx, .loop = loop, .options = options, .done = done, .data = data};
    loop_task_init(&c->asking, ask);
}

void connector_start(connector *c) {
    c->wanted = true;
    loop_defer(c->loop, &c->asking);
}

void connector_stop(connector *c) {
    loop_task_stop(&c->asking);
    if (c->dial)
        dial_stop(c->dial);
    c->dial = NULL;
    c->wanted = false;
}

double connector_backoff_ms(unsigned failures, double chance) {
    double most = fmin(FIRST_BACKOFF_MS * exp2(fmin(failures, 16) - 1), LONGEST_BACKOFF_MS);
    return most * (1 + chance) / 2;
}
