/* How much of an unfinished result has arrived. libpq does not tell, so this asks the kernel, and
 * only when reads keep coming with no result. All zeros is ready for use. */
#ifndef PGEV_CONN_TRANSIT_H
#define PGEV_CONN_TRANSIT_H

#include <stddef.h>
#include <stdint.h>

typedef struct transit {
    unsigned reads;
    int64_t start, total;
} transit;

static inline void transit_restart(transit *t) {
    t->reads = 0;
}

/* Call after each read that gave no result. Most calls return 0. */
size_t transit_bytes(transit *t, int fd);

#endif
