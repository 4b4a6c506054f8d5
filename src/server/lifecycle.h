/* A connection's life: its dial and set-up, the events of its socket, and its retirement with age.
 */
#ifndef PGEV_SERVER_LIFECYCLE_H
#define PGEV_SERVER_LIFECYCLE_H

#include "call/call.h"
#include "server/connector.h"

typedef struct lifecycle {
    connector connector;
    loop_timer expiry; /* the limit on its set-up; later, the next look at its age */
    loop_task slice;
    double asked; /* when the latest set-up commands were sent */
    double retire_at, idle_limit;
} lifecycle;

/* After server_init. */
void lifecycle_init(server *s);
void lifecycle_connect(server *s);
/* As the connection closes. */
void lifecycle_stop(server *s);

/* Resumes the exclusive call at the next turn of the loop, to let others run meanwhile. */
void server_resume_soon(server *s);
/* Fails a call from a step_reader, and has the rest of its work stopped. Takes error. */
void server_fail_early(pgev_call *call, pgev_error *error);
pgev_error *result_too_large_error(const context *ctx);

#endif
