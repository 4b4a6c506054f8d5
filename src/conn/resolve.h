/* Looks up one host name, in /etc/hosts and DNS, without blocking. */
#ifndef PGEV_CONN_RESOLVE_H
#define PGEV_CONN_RESOLVE_H

#include <netinet/in.h>

#include "loop/loop.h"

typedef struct resolve resolve;

enum {
    RESOLVE_MAX_ADDRESSES = 32
};

typedef struct resolved {
    char addresses[RESOLVE_MAX_ADDRESSES][INET6_ADDRSTRLEN];
    size_t count;
    const char *failure; /* a static string, when count is 0 */
} resolved;

/* Fills *answer and then defers done. servers is NULL for the system's. The caller keeps the
 * deadline: patience_ms only spaces the retries. NULL when memory ran out. */
resolve *resolve_start(pgev_loop *loop, const char *name, const char *servers, double patience_ms,
                       resolved *answer, loop_task *done);
/* Before or after the answer. NULL is allowed. */
void resolve_free(resolve *r);

/* Returns NULL, or a misuse error. */
pgev_error *resolve_check_servers(const char *servers);

#endif
