/* How much of an unfinished result has arrived. libpq does not tell, so this asks the kernel, and
 * only when reads keep coming with no result. All zeros is ready for use. */
#ifndef PGEV_CONN_RECV_METER_H
#define PGEV_CONN_RECV_METER_H

#include <stddef.h>
#include <stdint.h>

typedef struct recv_meter {
    unsigned reads;
    int64_t start, total;
} recv_meter;

static inline void recv_meter_restart(recv_meter *t) {
    t->reads = 0;
}

/* Call after each read that gave no result. Most calls return 0. */
size_t recv_meter_bytes(recv_meter *t, int fd);

#endif
