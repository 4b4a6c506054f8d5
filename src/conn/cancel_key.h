/* Before version 17, libpq cancels only by blocking, and shows the key that a cancel request needs
 * only in its protocol trace. That trace holds no password. */
#ifndef PGEV_CONN_CANCEL_KEY_H
#define PGEV_CONN_CANCEL_KEY_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* All zeros is stopped. */
typedef struct key_trace {
    FILE *file;
    char *text;
    size_t size;
} key_trace;

/* Asks the library that is loaded, which may be newer than the one built against. */
static inline bool libpq_cancels_without_blocking(void) {
    return PQlibVersion() >= 170000;
}

/* Call before the first poll. It does nothing where no key is needed. False with no memory. */
bool key_trace_start(key_trace *trace, PGconn *pq);
/* Whether the trace shows the key of pq's session. */
bool key_trace_read(key_trace *trace, const PGconn *pq, int32_t *key);
/* Safe when already stopped. */
void key_trace_stop(key_trace *trace, PGconn *pq);

#endif
