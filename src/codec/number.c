#include "codec/number.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FAR_EXPONENT = 1000000, /* no double comes near */
    DECIDING_DIGITS = 800,  /* a tie between two doubles has fewer */
    LEAST_FIXED = -5,       /* the places of the point that are written with no exponent */
    MOST_FIXED = 21
};

static const uint64_t LEAST_OF_19_DIGITS = 1000000000000000000U;
static const uint64_t LEAST_OF_16_DIGITS = 1000000000000000U;

/* Adds a run of digits to n, and counts in *dropped those that did not fit. NULL if none. */
static inline const char *read_digits(const char *at, const char *end, number *n,
                                      int64_t *dropped) {
    const char *start = at;
    uint64_t digits = n->leading.digits;
    for (; at < end && is_digit(*at) && digits < LEAST_OF_19_DIGITS; at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    n->leading.digits = digits;
    for (; at < end && is_digit(*at); at++, ++*dropped)
        n->longer |= *at != '0';
    return at > start ? at : NULL;
}

static const char *read_exponent(const char *at, const char *end, int64_t *exponent) {
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    const char *start = at;
    int64_t written = 0;
    for (; at < end && is_digit(*at); at++)
        if (written < INT64_MAX / 100)
            written = written * 10 + (*at - '0');
    *exponent += negative ? -written : written;
    return at > start ? at : NULL;
}

const char *number_read(const char *at, const char *end, number *n) {
    *n = (number){.negative = at < end && *at == '-', .plain = true};
    int64_t exponent = 0;
    at += n->negative;
    at = at < end && *at == '0' ? at + 1 : read_digits(at, end, n, &exponent);
    if (at && at < end && *at == '.') {
        const char *fraction = at + 1;
        at = read_digits(fraction, end, n, &exponent);
        exponent -= at ? at - fraction : 0;
        n->plain = false;
    }
    if (at && at < end && (*at == 'e' || *at == 'E')) {
        at = read_exponent(at + 1, end, &exponent);
        n->plain = false;
    }
    if (llabs(exponent) > FAR_EXPONENT)
        exponent = exponent < 0 ? -FAR_EXPONENT : FAR_EXPONENT;
    n->leading.exponent = (int)exponent;
    return at;
}

bool number_parse(const char *text, size_t size, number *n) {
    return number_read(text, text + size, n) == text + size;
}

static bool with_sign(uint64_t magnitude, bool negative, int64_t *integer) {
    *integer = (int64_t)(negative ? 0 - magnitude : magnitude);
    return magnitude <= (uint64_t)INT64_MAX + negative;
}

bool number_to_int(const number *n, int64_t *integer) {
    decimal d = n->leading.exponent ? decimal_trim(n->leading) : n->leading;
    if (n->longer || d.exponent < 0)
        return false;
    for (; d.exponent; d.exponent--)
        if (__builtin_mul_overflow(d.digits, 10, &d.digits))
            return false;
    return with_sign(d.digits, n->negative, integer);
}

bool number_to_exact_float(const number *n, double *real) {
    if (n->longer)
        return false;
    decimal d = decimal_trim(n->leading);
    double magnitude = decimal_to_double(d);
    if (isinf(magnitude))
        return false;
    *real = n->negative ? -magnitude : magnitude;
    /* A normal double keeps any 15 digits. */
    if (d.digits < LEAST_OF_16_DIGITS && magnitude >= DBL_MIN)
        return true;
    decimal shortest = decimal_shortest(magnitude);
    return shortest.digits == d.digits && shortest.exponent == d.exponent;
}

/* For over 19 digits. strtod gets no decimal point, so the locale has no say. */
static double long_magnitude(const char *at, const char *end, const number *n) {
    char text[DECIDING_DIGITS + NUMBER_TEXT_MAX + 3];
    char *out = text;
    bool more = false;
    for (; at < end && *at != 'e' && *at != 'E'; at++) {
        if (!is_digit(*at) || (*at == '0' && out == text))
            continue;
        if (out < text + DECIDING_DIGITS)
            *out++ = *at;
        else
            more |= *at != '0';
    }
    *out++ = more ? '1' : '0';
    int64_t exponent = n->leading.exponent + 19 - (out - text);
    *out++ = 'e';
    *int_write(out, exponent) = '\0';
    return strtod(text, NULL);
}

static bool spells(const char *text, size_t size, const char *word) {
    return size == strlen(word) && memcmp(text, word, size) == 0;
}

bool float_parse(const char *text, size_t size, double *real) {
    number n;
    if (number_parse(text, size, &n)) {
        *real = n.longer ? long_magnitude(text, text + size, &n) : decimal_to_double(n.leading);
        *real = n.negative ? -*real : *real;
    } else if (spells(text, size, "NaN")) {
        *real = NAN;
    } else if (spells(text + n.negative, size - n.negative, "Infinity")) {
        *real = n.negative ? -INFINITY : INFINITY;
    } else {
        return false;
    }
    return true;
}

bool int_parse(const char *text, size_t size, int64_t *integer) {
    bool negative = size && *text == '-';
    size_t count = size - negative;
    if (count < 1 || count > 19 || (text[negative] == '0' && size > 1))
        return false;
    uint64_t digits = 0;
    for (size_t i = negative; i < size; i++) {
        if (!is_digit(text[i]))
            return false;
        digits = digits * 10 + (uint64_t)(text[i] - '0');
    }
    return with_sign(digits, negative, integer);
}

bool float_to_int(double real, int64_t *integer) {
    if (!(real >= -0x1p63 && real < 0x1p63))
        return false;
    *integer = (int64_t)real;
    return (double)*integer == real;
}

static int count_digits(uint64_t digits) {
    int count = 1;
    for (; digits >= 10000; digits /= 10000)
        count += 4;
    return count + (digits >= 10) + (digits >= 100) + (digits >= 1000);
}

/* Writes the last `count` digits, with zeros in front if need be, and takes them off *digits. */
static char *write_digits(char *at, uint64_t *digits, int count) {
    uint64_t rest = *digits;
    int left = count;
    for (; left >= 2; left -= 2, rest /= 100) {
        unsigned pair = (unsigned)(rest % 100);
        at[left - 2] = (char)('0' + pair / 10);
        at[left - 1] = (char)('0' + pair % 10);
    }
    if (left) {
        at[0] = (char)('0' + rest % 10);
        rest /= 10;
    }
    *digits = rest;
    return at + count;
}

char *int_write(char *at, int64_t integer) {
    uint64_t digits = integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer;
    if (integer < 0)
        *at++ = '-';
    return write_digits(at, &digits, count_digits(digits));
}

static char *write_with_point(char *at, uint64_t digits, int before, int after) {
    char *end = write_digits(at + before + 1, &digits, after);
    *write_digits(at, &digits, before) = '.';
    return after ? end : end - 1;
}

char *float_write(char *at, double real) {
    if (isnan(real))
        return mempcpy(at, "NaN", 3);
    if (signbit(real))
        *at++ = '-';
    if (isinf(real))
        return mempcpy(at, "Infinity", 8);

    decimal d = decimal_shortest(fabs(real));
    int count = count_digits(d.digits);
    int point = count + d.exponent;
    if (point < LEAST_FIXED || point > MOST_FIXED) {
        at = write_with_point(at, d.digits, 1, count - 1);
        *at++ = 'e';
        return int_write(at, point - 1);
    }
    if (d.exponent < 0)
        return write_with_point(at, d.digits, point > 0 ? point : 1, -d.exponent);
    at = write_digits(at, &d.digits, count);
    memset(at, '0', (size_t)d.exponent);
    return mempcpy(at + d.exponent, ".0", 2);
}
