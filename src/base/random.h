/* Randomness for jitter and names, not for secrets. */
#ifndef PGEV_BASE_RANDOM_H
#define PGEV_BASE_RANDOM_H

#include <stdint.h>
#include <sys/random.h>

static inline uint32_t random_bits(void) {
    uint32_t bits = 0;
    return getrandom(&bits, sizeof bits, GRND_NONBLOCK) < 0 ? 0 : bits;
}

static inline double random_between(double low, double high) {
    return low + (high - low) * random_bits() / UINT32_MAX;
}

#endif
