/* The C library, in the C locale, is the judge. */
#include "codec/number.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "laws.h"

static bool same_bits(double a, double b) {
    return (a == b && !signbit(a) == !signbit(b)) || (isnan(a) && isnan(b));
}

static void require_shortest(double magnitude) {
    char ours[48];
    char rounded[48];
    decimal d = decimal_shortest(magnitude);
    int digits = snprintf(ours, sizeof ours, "%llu", (unsigned long long)d.digits);
    if (digits > 1) {
        (void)snprintf(rounded, sizeof rounded, "%.*e", digits - 2, magnitude);
        REQUIRE(strtod(rounded, NULL) != magnitude);
    }
    int size = snprintf(rounded, sizeof rounded, "%.*e", digits - 1, magnitude);
    number nearest;
    REQUIRE(number_parse(rounded, (size_t)size, &nearest));
    REQUIRE(strtod(rounded, NULL) != magnitude || nearest.leading.digits == d.digits);
}

static void float_laws(double real) {
    char text[NUMBER_TEXT_MAX + 1];
    double back;
    number n;
    size_t size = (size_t)(float_write(text, real) - text);
    text[size] = '\0';
    REQUIRE(same_bits(strtod(text, NULL), real));
    REQUIRE(float_parse(text, size, &back) && same_bits(back, real));
    if (!isfinite(real))
        return;
    REQUIRE(number_parse(text, size, &n) && !n.plain);
    REQUIRE(number_to_exact_float(&n, &back) && same_bits(back, real));
    require_shortest(fabs(real));
}

static void int_laws(int64_t integer) {
    char ours[NUMBER_TEXT_MAX + 1];
    char theirs[NUMBER_TEXT_MAX];
    int64_t back;
    *int_write(ours, integer) = '\0';
    (void)snprintf(theirs, sizeof theirs, "%lld", (long long)integer);
    REQUIRE(strcmp(ours, theirs) == 0);
    REQUIRE(int_parse(ours, strlen(ours), &back) && back == integer);
}

static void text_laws(const char *bytes, size_t size) {
    number n;
    double real;
    int64_t integer;
    if (!float_parse(bytes, size, &real))
        return;
    char *text = strndup(bytes, size);
    REQUIRE(text && same_bits(strtod(text, NULL), real));
    float_laws(real);
    if (number_parse(bytes, size, &n) && n.plain) {
        errno = 0;
        long long theirs = strtoll(text, NULL, 10);
        REQUIRE(number_to_int(&n, &integer) ? !errno && integer == theirs : errno == ERANGE);
    }
    free(text);
}

int number_laws(const uint8_t *data, size_t size) {
    text_laws((const char *)data, size);
    if (size == sizeof(double)) {
        double real;
        int64_t integer;
        memcpy(&real, data, size);
        memcpy(&integer, data, size);
        float_laws(real);
        int_laws(integer);
    }
    return 0;
}
