/* The server process behind a connection: what it was found to be, and its end should the
 * connection be given up while it still works. */
#ifndef PGEV_SERVER_BACKEND_H
#define PGEV_SERVER_BACKEND_H

#include "server/pending.h"

/* A backend that may have outlived its connection. */
typedef struct orphan {
    long pid;
    int64_t server_started, seen; /* by the server's clock, in microseconds */
} orphan;

typedef struct backend {
    orphan identity;
    int role_timeout_ms; /* the statement_timeout that it came with; 0 for none */
    bool behind_pooler;
    int64_t probe_began; /* when the transaction of the probe's first statement did */
    bool formats_fit;    /* it writes values as the codec expects, with no setting of ours */
    /* The server's clock when a message arrives, less ours when that was sent; and when we looked.
     */
    double clock_offset_ms, clock_read;
} backend;

/* For a new connection: ends orphans, and learns the above. The caller sends the last Sync. */
void backend_probe(server *s);
/* As the connection closes. */
void backend_let_go(server *s);

/* Has the server's clock read again, if it is due. Nothing else may be in flight. */
void backend_read_clock(server *s, double now);
/* The clocks may have drifted apart. */
void backend_doubt_clock(server *s);
/* Sends a step, ahead of that part, which fails if the server comes to it later than it would have
 * come to one sent at that time. */
void backend_send_deadline(server *s, pgev_call *call, size_t index, double latest);

#endif
