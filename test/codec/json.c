#include <math.h>

#include "fuzz/laws.h"
#include "support.h"
#include "values.h"

#define VALUES(...) ((const pgev_value[]){__VA_ARGS__})

static pgev_scratch *scratch;
static buf shown;

static const char *message_of(pgev_error *error, pgev_code code) {
    assert_int_equal(error->code, code);
    buf_text(&shown, error->message);
    pgev_error_free(error);
    return buf_string(&shown);
}

/* These two give the result, or the error's message. */
static const char *decoded(const char *text) {
    const pgev_value *value;
    buf_reset(&shown);
    pgev_error *error = pgev_json_decode(text, strlen(text), scratch, &value);
    if (error)
        return message_of(error, PGEV_E_DECODE_FAILED);
    assert_ptr_equal(show_value(&shown, value), pgev_value_next(value));
    return buf_string(&shown);
}

static const char *encoded(const pgev_value *value) {
    const char *text;
    size_t size;
    buf_reset(&shown);
    pgev_error *error = pgev_json_encode(value, scratch, &text, &size);
    return error ? message_of(error, PGEV_E_INVALID_PARAMETER) : text;
}

static pgev_value of_kind(pgev_kind kind, const char *text) {
    pgev_value value = pgev_text(text);
    value.kind = kind;
    return value;
}

static void arrays_objects_and_null_stay_apart(void **state) {
    (void)state;
    assert_string_equal(
        decoded("\xEF\xBB\xBF {\"a\" : [ ],\r\n\"o\":{},\"n\":null,\"b\":[true]}\n"),
        "{'a'=[] 'o'={} 'n'=null 'b'=[true]}");
    assert_string_equal(
        encoded(VALUES(pgev_list(5), pgev_list(0), pgev_map(0), {PGEV_EMPTY, 0, {0}}, pgev_null(),
                       {PGEV_JSON, 0, {0}}, pgev_bool(false))),
        "[[],{},{},null,false]");
}

static void a_number_becomes_whatever_holds_all_its_digits(void **state) {
    (void)state;
    assert_string_equal(decoded("[9007199254740993,-9223372036854775808,9007199254740993.0]"),
                        "[9007199254740993 -9223372036854775808 9007199254740993]");
    assert_string_equal(decoded("[1.0,0.50,1E2,-0.0,-0]"), "[0x1p+0 0x1p-1 0x1.9p+6 -0x0p+0 0]");
    assert_string_equal(decoded("[9223372036854775808,0.10000000000000001,1e400,1e-400,4e-324]"),
                        "[#9223372036854775808# #0.10000000000000001# #1e400# #1e-400# #4e-324#]");
    assert_string_equal(encoded(VALUES(pgev_list(3), pgev_int(3), pgev_float(3),
                                       of_kind(PGEV_NUMBER, "18446744073709551617"))),
                        "[3,3.0,18446744073709551617]");
}

static void escapes_are_read_and_written(void **state) {
    (void)state;
    assert_string_equal(decoded("\"\\u0041\\u00E9\\u20ac\\ud83d\\ude00\\u0000\\n\\/\\\\\\\"\""),
                        "'Aé€😀%00%0a/\\\"'");
    assert_string_equal(encoded(VALUES(pgev_bytes("é\0\x1f\n\"\\/ and a long tail", 24))),
                        "\"é\\u0000\\u001f\\n\\\"\\\\/ and a long tail\"");
}

static void bad_json_is_refused_with_its_place(void **state) {
    (void)state;
    const char *const bad[] = {"",
                               "[1,]",
                               "{\"a\":1,}",
                               "{a:1}",
                               "{\"a\" 1}",
                               "01",
                               "1.",
                               ".5",
                               "+1",
                               "NaN",
                               "tru",
                               "\"a",
                               "\"a\\",
                               "\"\\x\"",
                               "\"\\u12\"",
                               "\"a\nb\"",
                               "\"\\udc00\"",
                               "[1}",
                               "\"\\ud800\\n\"",
                               "1e"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_non_null(strstr(decoded(bad[i]), ", at byte "));
    assert_string_equal(decoded("[1, x]"), "expected a JSON value, at byte 5");
    assert_string_equal(decoded("[1,"), "the JSON ends too soon, at byte 4");
    assert_string_equal(decoded("1 2"), "there is more after the JSON value, at byte 3");
}

static void what_json_cannot_hold_is_refused_with_its_path(void **state) {
    (void)state;
    assert_string_equal(
        encoded(VALUES(pgev_list(2), pgev_int(1), pgev_map(1), pgev_text("hp"), pgev_float(NAN))),
        "value[2].hp: JSON cannot hold NaN");
    assert_string_equal(
        encoded(VALUES(pgev_map(1), pgev_int(-7), of_kind(PGEV_UNFIT, "a function"))),
        "value[-7]: cannot send a function");
    assert_string_equal(
        encoded(VALUES(pgev_map(2), pgev_int(1), pgev_null(), pgev_text("1"), pgev_null())),
        "value: the key 1 is there both as an integer and as a string");
    assert_non_null(strstr(encoded(VALUES(pgev_map(1), pgev_float(1.5), pgev_null())), "key must"));
    assert_non_null(strstr(encoded(VALUES(of_kind(PGEV_NUMBER, "1,2"))), "not a decimal"));
    assert_non_null(strstr(encoded(VALUES(pgev_map(1), pgev_text("a\n\xff"), pgev_null())),
                           "value.a\\x0a\\xff: the string is not UTF-8, at byte 3"));
}

static void only_well_formed_utf8_is_written(void **state) {
    (void)state;
    const char *const bad[] = {"\x80",         "\xC1\xBF",         "\xE0\x9F\xBF",     "\xE2\x82",
                               "\xED\xA0\x80", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xC3("};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_non_null(strstr(encoded(VALUES(pgev_text(bad[i]))), "not UTF-8"));
    assert_string_equal(encoded(VALUES(pgev_text("\xC2\x80\xEF\xBF\xBF\xF4\x8F\xBF\xBF"))),
                        "\"\xC2\x80\xEF\xBF\xBF\xF4\x8F\xBF\xBF\"");
}

static void nesting_stops_at_512_both_ways(void **state) {
    (void)state;
    pgev_value lists[PGEV_MAX_DEPTH + 1];
    for (size_t i = 0; i <= PGEV_MAX_DEPTH; i++)
        lists[i] = pgev_list(i < PGEV_MAX_DEPTH);
    assert_non_null(strstr(encoded(lists), "[1]...: the value is nested more than 512 deep"));
    assert_true(shown.size < 400);

    char text[2 * PGEV_MAX_DEPTH + 3];
    (void)snprintf(text, sizeof text, "[%s]", encoded(lists + 1));
    assert_non_null(strstr(decoded(text), "nested more than 512"));
    text[strlen(text) - 1] = '\0';
    assert_string_equal(decoded(text + 1), text + 1);
}

static void strings_stay_put_while_the_scratch_grows(void **state) {
    (void)state;
    buf text = {0};
    const pgev_value *value;
    for (int i = 0; i < 100000; i++)
        buf_printf(&text, "%c\"\\n%d\"", i ? ',' : '[', i);
    buf_byte(&text, ']');
    assert_null(pgev_json_decode(text.data, text.size, scratch, &value));
    assert_string_equal(encoded(value), buf_string(&text));
    pgev_scratch_trim(scratch);
    assert_string_equal(decoded("\"\\t\""), "'%09'");
    buf_free(&text);
}

static void random_text_keeps_the_laws_of_json(void **state) {
    (void)state;
    const char *const pieces[] = {"[",    "]", "]", "{\"k\":",     "}",  ",",  "\"",
                                  "\\",   "1", "0", "-",           ".5", "e9", "\\u00e9",
                                  "null", " ", "é", "99999999999", NULL};
    try_mixtures(json_laws, test_seed(), "[", pieces);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_objects_and_null_stay_apart),
        cmocka_unit_test(a_number_becomes_whatever_holds_all_its_digits),
        cmocka_unit_test(escapes_are_read_and_written),
        cmocka_unit_test(bad_json_is_refused_with_its_place),
        cmocka_unit_test(what_json_cannot_hold_is_refused_with_its_path),
        cmocka_unit_test(only_well_formed_utf8_is_written),
        cmocka_unit_test(nesting_stops_at_512_both_ways),
        cmocka_unit_test(strings_stay_put_while_the_scratch_grows),
        cmocka_unit_test(random_text_keeps_the_laws_of_json),
    };
    scratch = pgev_scratch_new();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    pgev_scratch_free(scratch);
    buf_free(&shown);
    return failed;
}
