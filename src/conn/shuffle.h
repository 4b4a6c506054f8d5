/* The random order that load_balance_hosts asks for. */
#ifndef PGEV_CONN_SHUFFLE_H
#define PGEV_CONN_SHUFFLE_H

#include <stddef.h>

#include "base/random.h"

static inline void shuffle(void *items, size_t count, size_t size) {
    for (; count > 1; count--) {
        char *last = (char *)items + (count - 1) * size;
        char *pick = (char *)items + random_bits() % count * size;
        for (size_t i = 0; i < size; i++) {
            char byte = last[i];
            last[i] = pick[i];
            pick[i] = byte;
        }
    }
}

#endif
