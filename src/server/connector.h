/* A dial with the pool's settings, after asking its password hook. */
#ifndef PGEV_SERVER_CONNECTOR_H
#define PGEV_SERVER_CONNECTOR_H

#include "conn/dial.h"
#include "context/context.h"

typedef struct connector {
    context *context;
    pgev_loop *loop;
    const conn_options *options;
    dial_done *done;
    void *data;
    loop_task asking;
    /* While it waits for a password. */
    list link;
    uint64_t request;
    loop_timer patience;
    dial *dial;
} connector;

void connector_init(connector *c, context *ctx, pgev_loop *loop, const conn_options *options,
                    dial_done *done, void *data);
void connector_start(connector *c);
/* done never runs after this. Safe when stopped. */
void connector_stop(connector *c);
void connector_give_password(context *ctx, uint64_t request, const char *password);

/* The wait after that many failed connects in a row. chance is from 0 to 1. */
double connector_backoff_ms(unsigned failures, double chance);

#endif
