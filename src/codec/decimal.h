/* Exact conversion between doubles and decimals, whatever the locale. */
#ifndef PGEV_CODEC_DECIMAL_H
#define PGEV_CODEC_DECIMAL_H

#include <stdbool.h>
#include <stdint.h>

/* digits * 10^exponent */
typedef struct decimal {
    uint64_t digits;
    int exponent;
} decimal;

/* The nearest double, which may be zero or infinity. */
double decimal_to_double(decimal d);
/* The fewest digits that read back as magnitude, which is finite and not negative. */
decimal decimal_shortest(double magnitude);

/* The same number with no zeros at the end of its digits. */
static inline decimal decimal_trim(decimal d) {
    if (!d.digits)
        return (decimal){0};
    for (; d.digits % 10 == 0; d.digits /= 10)
        d.exponent++;
    return d;
}

#endif
