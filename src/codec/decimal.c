/* Everyday magnitudes are converted in 128-bit integers, with nothing rounded on the way. The rest
 * go through the C library, which is as exact and several times slower. */
#include "codec/decimal.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

__extension__ typedef unsigned __int128 wide;

enum {
    MAX_FIVES = 27,     /* 5^27 < 2^63 */
    MAX_EXACT_TENS = 22 /* a double holds 10^22 */
};

static const double tens[MAX_EXACT_TENS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static uint64_t power_of_five(int exponent) {
    uint64_t power = 1;
    for (uint64_t square = 5; exponent; exponent >>= 1, square *= square)
        if (exponent & 1)
            power *= square;
    return power;
}

/* With no decimal point in the text, the locale has no say. */
static double read_with_libc(decimal d) {
    char text[48];
    (void)snprintf(text, sizeof text, "%" PRIu64 "e%d", d.digits, d.exponent);
    return strtod(text, NULL);
}

double decimal_to_double(decimal d) {
    int scale = abs(d.exponent);
    if (!d.digits)
        return 0;
    /* Both operands are exact, so the result is rounded once. */
    if (d.digits >> DBL_MANT_DIG == 0 && scale <= MAX_EXACT_TENS)
        return d.exponent < 0 ? (double)d.digits / tens[scale] : (double)d.digits * tens[scale];
    if (scale > MAX_FIVES)
        return read_with_libc(d);
    uint64_t fives = power_of_five(scale);
    if (d.exponent >= 0)
        return ldexp((double)((wide)d.digits * fives), scale);
    /* The quotient has 64 bits or more, so its last can stand for the remainder. */
    int shift = 64 + __builtin_clzll(d.digits);
    wide dividend = (wide)d.digits << shift;
    wide quotient = dividend / fives;
    return ldexp((double)(quotient | (quotient * fives != dividend)), -shift - scale);
}

static decimal round_with_libc(double magnitude, int precision) {
    char text[48];
    (void)snprintf(text, sizeof text, "%.*e", precision - 1, magnitude);
    decimal d = {0};
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9')
            d.digits = d.digits * 10 + (uint64_t)(*at - '0');
    d.exponent = (int)strtol(at + 1, NULL, 10) - (precision - 1);
    return d;
}

static decimal shortest_with_libc(double magnitude) {
    for (int precision = magnitude < DBL_MIN ? 1 : DBL_DIG;; precision++) {
        decimal d = round_with_libc(magnitude, precision);
        double back = decimal_to_double(d);
        if (back == magnitude || precision == DBL_DECIMAL_DIG)
            return decimal_trim(d);
        /* A power of two has more room above it than below. */
        d.digits++;
        if (back < magnitude && decimal_to_double(d) == magnitude)
            return decimal_trim(d);
    }
}

/* Of the numbers from low to high with the most zeros at their end, the nearest to
 * exact / 2^shift. */
static decimal roundest_between(uint64_t low, uint64_t high, wide exact, int shift) {
    decimal d = {0};
    uint64_t unit = 1;
    for (; (low + 9) / 10 <= high / 10; unit *= 10, d.exponent++) {
        low = (low + 9) / 10;
        high /= 10;
    }
    d.digits = (uint64_t)(exact >> shift) / unit;
    wide twice_rest = 2 * (exact - ((wide)(d.digits * unit) << shift));
    wide whole = (wide)unit << shift;
    d.digits += twice_rest > whole || (twice_rest == whole && d.digits % 2);
    d.digits = d.digits < low ? low : d.digits > high ? high : d.digits;
    return d;
}

decimal decimal_shortest(double magnitude) {
    /* Prices and the like. No two decimals of 15 digits read back as the same double. */
    if (magnitude < 1e9) {
        decimal millionths = {(uint64_t)llrint(magnitude * 1e6), -6};
        if (decimal_to_double(millionths) == magnitude)
            return decimal_trim(millionths);
    }
    int twos;
    uint64_t mantissa = (uint64_t)(frexp(magnitude, &twos) * 0x1p53);
    /* Times 10^scale it has 17 or 18 digits before the point. 0.30103 is log10(2). */
    int scale = 16 - (int)floor((twos - 1) * 0.30103);
    int shift = DBL_MANT_DIG + 2 - twos - scale;
    if (scale < 0 || scale > MAX_FIVES || shift < 0)
        return shortest_with_libc(magnitude);

    /* In quarters of the last bit. A tie reads back as the even mantissa. */
    wide quarter = power_of_five(scale);
    wide exact = 4 * quarter * mantissa;
    wide odd = mantissa & 1;
    wide lowest = exact - (mantissa == 1ULL << (DBL_MANT_DIG - 1) ? 1 : 2) * quarter + odd;
    wide highest = exact + 2 * quarter - odd;
    decimal d = roundest_between((uint64_t)((lowest - 1) >> shift) + 1,
                                 (uint64_t)(highest >> shift), exact, shift);
    d.exponent -= scale;
    return d;
}
