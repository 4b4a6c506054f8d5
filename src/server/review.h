/* The ways out of being busy: back to the pool, or closed. */
#ifndef PGEV_SERVER_REVIEW_H
#define PGEV_SERVER_REVIEW_H

#include "server/server.h"

/* Does whatever is due after a change: the lease's next call, a cancel, a reset, or the return to
 * the pool. Nothing that it calls may call it. */
void server_review(server *s);
/* Fails its calls and its lease with why, which may be NULL if it has none. Safe when closed. */
void server_close(server *s, const pgev_error *why);
/* Closes a healthy connection that no caller waits on. */
void server_retire(server *s);
void server_ping(server *s);
/* Pings the idle connections that have been silent since then. */
void server_set_doubt(server_set *set, double since);

#endif
