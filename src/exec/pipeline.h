/* Sends several callers' statements at once, under the guard. Plain reads share one read-only
 * transaction and one Sync; every other call has its own. */
#ifndef PGEV_EXEC_PIPELINE_H
#define PGEV_EXEC_PIPELINE_H

#include "server/server.h"

typedef struct pipeline {
    list group, others;
    size_t grouped;
} pipeline;

void pipeline_init(pipeline *p);
void pipeline_add(pipeline *p, pgev_call *call, bool groups);
void pipeline_send(pipeline *p, server *s, double now);

#endif
