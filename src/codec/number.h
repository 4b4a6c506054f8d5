/* Numbers to and from text, with no digit lost and whatever the locale. */
#ifndef PGEV_CODEC_NUMBER_H
#define PGEV_CODEC_NUMBER_H

#include <stddef.h>

#include "codec/decimal.h"

enum {
    NUMBER_TEXT_MAX = 32
};

/* A number as it was written. */
typedef struct number {
    decimal leading; /* its first 19 digits */
    bool negative;
    bool longer; /* it has further digits that are not zeros */
    bool plain;  /* it has neither a point nor an exponent */
} number;

/* Reads a number in JSON's syntax, which is also what the server writes. Returns its end, or NULL.
 */
const char *number_read(const char *at, const char *end, number *n);
/* Whether the whole text is such a number. */
bool number_parse(const char *text, size_t size, number *n);
/* Whether it is an integer that fits. */
bool number_to_int(const number *n, int64_t *integer);
/* Whether it is the shortest form of a double. */
bool number_to_exact_float(const number *n, double *real);

/* The nearest double; also for NaN, Infinity and -Infinity. */
bool float_parse(const char *text, size_t size, double *real);
/* Whether text is just what int_write gives for some integer. */
bool int_parse(const char *text, size_t size, int64_t *integer);
bool float_to_int(double real, int64_t *integer);

/* These write at most NUMBER_TEXT_MAX bytes, with no NUL, and return the end. */
char *int_write(char *at, int64_t integer);
/* The shortest form, with a point or an exponent. */
char *float_write(char *at, double real);

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

#endif
