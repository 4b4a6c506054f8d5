/* Where a connect should go: the user's options, merged with the PG* variables and the service
 * file, and split into hosts. libpq is then given one address at a time. */
#ifndef PGEV_CONN_ROUTE_H
#define PGEV_CONN_ROUTE_H

#include <libpq-fe.h>

#include "base/buf.h"
#include "conn/options.h"

/* Each is "" where libpq's default applies. */
typedef struct route_host {
    const char *name, *address, *port;
} route_host;

typedef struct route {
    route_host *hosts;
    size_t count;
    const char *target; /* target_session_attrs */
    bool shuffled;      /* load_balance_hosts */
    char *dns_servers;  /* NULL for the system's */
    buf conninfo;
    PQconninfoOption *merged; /* holds the strings above */
} route;

/* Does no network I/O. Returns NULL, or an error; free the route either way. */
pgev_error *route_plan(route *r, const conn_options *options, const char *password);
void route_free(route *r);

/* False for a socket folder, and for a host that has an address. */
bool route_needs_lookup(const route_host *host);
/* Starts to connect to a host that needs no look-up. NULL when memory ran out. */
PGconn *route_connect(route *r, const route_host *host, const char *target);
/* Starts a second connection to pq's address, with its options, that never falls back from TLS. */
PGconn *route_connect_again_by_tls(PGconn *pq);

#endif
