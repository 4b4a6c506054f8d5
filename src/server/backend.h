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
    unsigned allows;     /* see config/pooler.h */
    int64_t probe_began; /* when the transaction of the probe's first statement did */
    bool formats_fit;    /* it writes values as the codec expects, with no setting of ours */
    bool reads_fit;      /* and it reads SQL as the scanner does */
    bool jit;            /* its own setting */
    bool can_unlock;     /* its role may release advisory locks */
    buf pooler_settings; /* SQL that restores what a pooler has set, after a reset */
    /* The server's clock when a message arrives, less ours when that was sent; and when we looked.
     */
    double clock_offset_ms, clock_read;
} backend;

/* For a new connection: ends orphans, and learns the above. The caller sends the last Sync. */
void backend_probe(server *s);
/* Follows that, where the session is not ours. The caller sends the Sync. */
void backend_read_pooler_settings(server *s);
/* As the connection closes. */
void backend_let_go(server *s);

/* Has the server's clock read again, if it is due. Nothing else may be in flight. */
void backend_read_clock(server *s, double now);
/* The clocks may have drifted apart. */
void backend_doubt_clock(server *s);
/* What its clock will show when something arrives that is sent at that time, in microseconds. */
int64_t backend_time(const server *s, double at);

#endif
