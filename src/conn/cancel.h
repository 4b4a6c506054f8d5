/* Sends a cancel request without blocking. */
#ifndef PGEV_CONN_CANCEL_H
#define PGEV_CONN_CANCEL_H

#include "conn/dial.h"

typedef struct cancel cancel;

/* Runs once, from the loop, and the cancel is gone by then. settled means that the server took the
 * request and closed that socket, so it cannot hit a later statement. */
typedef void cancel_done(void *data, bool settled);

/* Gets as far as it can at once, since a blocking caller may not run the loop again soon. It needs
 * nothing of connection afterwards. NULL when it cannot start. */
cancel *cancel_start(pgev_loop *loop, const dialed *connection, double timeout_ms,
                     cancel_done *done, void *data);
/* It goes on by itself until the request is out; done never runs. A pooler gets until it has
 * answered: PgBouncer drops the request of a client that hangs up, and 1.18 can crash on it. */
void cancel_let_go(cancel *c, bool to_pooler);
/* Ends it now; done never runs. */
void cancel_stop(cancel *c);

#endif
