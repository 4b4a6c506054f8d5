/* A dial with the pool's settings, after asking its password hook. */
#ifndef PGEV_POOL_CONNECTOR_H
#define PGEV_POOL_CONNECTOR_H

#include "conn/dial.h"
#include "loop/loop.h"

typedef struct lane lane;

typedef struct connector {
    lane *lane;
    const conn_options *options;
    dial_done *done;
    void *data;
    loop_task asking;
    dial *dial;
    bool wanted;
} connector;

void connector_init(connector *c, lane *l, const conn_options *options, dial_done *done,
                    void *data);
void connector_start(connector *c);
/* done never runs after this. Safe when stopped. */
void connector_stop(connector *c);

#endif
