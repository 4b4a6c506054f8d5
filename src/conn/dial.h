/* Opens one connection without blocking: resolves each host, and tries its addresses in turn. */
#ifndef PGEV_CONN_DIAL_H
#define PGEV_CONN_DIAL_H

#include <libpq-fe.h>

#include "conn/options.h"

typedef struct dial dial;

/* What target_session_attrs demands of a server for as long as it is used. */
typedef enum dial_target {
    TARGET_ANY,
    TARGET_READ_WRITE,
    TARGET_READ_ONLY,
    TARGET_PRIMARY,
    TARGET_STANDBY
} dial_target;

typedef struct dialed {
    PGconn *pq; /* non-blocking, UTF-8, default error verbosity */
    dial_target target;
    int32_t cancel_key; /* for a libpq that has no non-blocking cancel */
    bool has_cancel_key;
} dialed;

typedef struct dial_failure {
    pgev_error *error; /* auth_failed or connection_failed, with the SQLSTATE if one came */
    bool permanent;    /* trying again will not help: a refused login, no such database */
} dial_failure;

/* Runs once, from the loop. Exactly one pointer is set, and the callee owns what is in it. The dial
 * is gone by then. */
typedef void dial_done(void *data, dialed *connection, dial_failure *failure);

/* Copies its arguments. password, unless NULL, replaces that of options. timeout_ms is for each
 * address and each name. NULL when memory ran out. */
dial *dial_start(pgev_loop *loop, const conn_options *options, const char *password,
                 double timeout_ms, dial_done *done, void *data);
/* Ends it now; done never runs. */
void dial_stop(dial *d);

/* Whether the server, by its latest reports, still meets the target. */
bool dialed_on_target(const dialed *connection);

#endif
