#include <float.h>
#include <math.h>

#include "codec/number.h"
#include "fuzz/laws.h"
#include "support.h"
#include "values.h"

static void writes(double real, const char *expected) {
    char text[NUMBER_TEXT_MAX + 1];
    *float_write(text, real) = '\0';
    assert_string_equal(text, expected);
}

static void check_float(double real) {
    number_laws((const uint8_t *)&real, sizeof real);
}

static void check_text(const char *text) {
    double real;
    assert_true(float_parse(text, strlen(text), &real));
    number_laws((const uint8_t *)text, strlen(text));
}

static void a_float_is_written_in_its_shortest_form(void **state) {
    (void)state;
    writes(0.1 + 0.2, "0.30000000000000004");
    writes(19.99, "19.99");
    writes(3, "3.0");
    writes(-0.0, "-0.0");
    writes(1e-6, "0.000001");
    writes(1e-7, "1e-7");
    writes(1e20, "100000000000000000000.0");
    writes(1.5e21, "1.5e21");
    writes(1e23, "1e23");
    writes(0x1p-44, "5.684341886080802e-14");
    writes(DBL_TRUE_MIN, "5e-324");
    writes(-DBL_MAX, "-1.7976931348623157e308");
    writes(-INFINITY, "-Infinity");
    writes(-NAN, "NaN");
}

static void powers_of_two_and_ten_and_their_neighbours_agree_with_libc(void **state) {
    (void)state;
    for (int exponent = -1074; exponent <= 1023; exponent++) {
        double powers[] = {ldexp(1, exponent), pow(10, exponent % 324)};
        for (size_t i = 0; i < 2; i++) {
            check_float(powers[i]);
            check_float(nextafter(powers[i], 0));
            check_float(nextafter(powers[i], INFINITY));
        }
    }
}

static void random_floats_and_decimals_agree_with_libc(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    for (int round = 0; round < 30000; round++) {
        char text[64];
        uint64_t bits = next_random(&seed);
        int small = (int)(next_random(&seed) % 64);
        number_laws((const uint8_t *)&bits, sizeof bits);
        check_float(ldexp((double)(bits >> 11), 8 - 2 * small));
        check_float((double)(bits >> small) / 100);
        (void)snprintf(text, sizeof text, "%llue%d", (unsigned long long)bits >> round % 40,
                       small - 32);
        check_text(text);
    }
}

static void a_digit_far_down_breaks_a_tie(void **state) {
    (void)state;
    char text[2048];
    double real;
    int size = snprintf(text, sizeof text, "9007199254740993.%01500d", 1);
    assert_true(float_parse(text, (size_t)size, &real) && real == 9007199254740994.0);
    assert_true(float_parse(text, (size_t)size - 1, &real) && real == 9007199254740992.0);
    check_text("1e99999999999999999999999");
    check_text("-0.000000000000000000000000012345678901234567890123e-99999999999");
}

static void only_an_integers_own_spelling_is_parsed_as_one(void **state) {
    (void)state;
    const char *const others[] = {"",
                                  "-",
                                  "-0",
                                  "01",
                                  "+1",
                                  "9223372036854775808",
                                  " 1",
                                  "1.0",
                                  "1e1",
                                  "1x",
                                  "-9223372036854775809"};
    int64_t integer;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        assert_false(int_parse(others[i], strlen(others[i]), &integer));
    assert_true(int_parse("-9223372036854775808", 20, &integer) && integer == INT64_MIN);
    assert_true(int_parse("9223372036854775807", 19, &integer) && integer == INT64_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_float_is_written_in_its_shortest_form),
        cmocka_unit_test(powers_of_two_and_ten_and_their_neighbours_agree_with_libc),
        cmocka_unit_test(random_floats_and_decimals_agree_with_libc),
        cmocka_unit_test(a_digit_far_down_breaks_a_tie),
        cmocka_unit_test(only_an_integers_own_spelling_is_parsed_as_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
