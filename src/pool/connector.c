#include "pool/connector.h"

#include "base/error.h"
#include "pool/pool.h"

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
    double timeout_ms = (double)c->lane->pool->config->connect_timeout_ms;
    c->dial = dial_start(c->lane->loop, c->options, password, timeout_ms, on_dialed, c);
    if (!c->dial)
        fail(c, "out of memory", false);
}

static void ask(loop_task *task) {
    connector *c = OWNER(task, connector, asking);
    pgev_pool *pool = c->lane->pool;
    if (!pool->hooks.password) {
        begin_dial(c, NULL);
        return;
    }
    pgev_pool_retain(pool); /* the hook may close or free it */
    char *password = pool->hooks.password(pool->hooks.data);
    if (pool->owners > 1 && c->wanted && !c->dial) {
        loop_task_stop(&c->asking);
        if (password)
            begin_dial(c, password);
        else
            fail(c, "the password function raised (see the log) or gave no string", true);
    }
    if (password)
        explicit_bzero(password, strlen(password));
    free(password);
    pgev_pool_free(pool);
}

void connector_init(connector *c, lane *l, const conn_options *options, dial_done *done,
                    void *data) {
    *c = (connector){.lane = l, .options = options, .done = done, .data = data};
    loop_task_init(&c->asking, ask);
}

void connector_start(connector *c) {
    c->wanted = true;
    loop_defer(c->lane->loop, &c->asking);
}

void connector_stop(connector *c) {
    loop_task_stop(&c->asking);
    if (c->dial)
        dial_stop(c->dial);
    c->dial = NULL;
    c->wanted = false;
}
