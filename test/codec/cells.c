/* Parameters, COPY fields and result cells, by type. */
#include "fuzz/laws.h"
#include "support.h"
#include "values.h"

static types *known;
static buf shown;

static void use_rules(type_rules rules) {
    types_release(known);
    known = sample_types(&rules);
}

static int use_default_rules(void **state) {
    (void)state;
    use_rules((type_rules){0});
    return 0;
}

/* What is in `shown`, or the error's message. */
static const char *outcome(pgev_error *error, pgev_code code) {
    if (error) {
        assert_int_equal(error->code, code);
        buf_reset(&shown);
        buf_text(&shown, error->message);
    }
    pgev_error_free(error);
    return buf_string(&shown);
}

static const char *decoded(uint32_t oid, cell from, bool binary) {
    pgev_scratch *scratch = pgev_scratch_new();
    pgev_error *error = decode_cell(scratch, types_find(known, oid), from, binary);
    buf_reset(&shown);
    if (!error)
        show_value(&shown, decode_values(scratch));
    pgev_scratch_free(scratch);
    return outcome(error, PGEV_E_DECODE_FAILED);
}

static void reads(uint32_t oid, const char *text, const char *expected) {
    assert_string_equal(decoded(oid, (cell){text, strlen(text)}, false), expected);
}

/* The value is given as JSON. What is sent in binary shows in hex. */
static const char *encoded(uint32_t oid, const char *json, bool for_copy) {
    pgev_scratch *scratch = pgev_scratch_new();
    const type *t = types_find(known, oid);
    const pgev_value *value;
    buf out = {0};
    bool binary = false;
    assert_null(pgev_json_decode(json, strlen(json), scratch, &value));
    pgev_error *error =
        for_copy ? encode_copy_field(t, value, &out) : encode_param(t, value, &out, &binary);
    buf_reset(&shown);
    for (size_t i = 0; i < out.size; i++)
        buf_printf(&shown, binary ? "%02x" : "%c", (unsigned char)out.data[i]);
    buf_free(&out);
    pgev_scratch_free(scratch);
    return outcome(error, PGEV_E_INVALID_PARAMETER);
}

static void sends(uint32_t oid, const char *json, const char *expected) {
    assert_string_equal(encoded(oid, json, false), expected);
}

static void a_numeric_is_an_integer_or_a_float_only_if_nothing_is_lost(void **state) {
    (void)state;
    reads(NUMERIC, "100.00", "100");
    reads(NUMERIC, "-9223372036854775808.000", "-9223372036854775808");
    reads(NUMERIC, "0.50000000000000000000000000", "0x1p-1");
    reads(NUMERIC, "100000000000000000000", "0x1.5af1d78b58c4p+66");
    reads(NUMERIC, "9223372036854775808", "'9223372036854775808'");
    reads(NUMERIC, "12345678901234567890.10", "'12345678901234567890.10'");
    reads(NUMERIC, "0.10000000000000001", "'0.10000000000000001'");
    reads(NUMERIC_ARRAY, "{NaN,-Infinity}", "[nan -inf]");
}

static void bytea_is_read_in_both_of_its_spellings(void **state) {
    (void)state;
    reads(BYTEA, "\\x00415c", "'%00A\\'");
    reads(BYTEA, "\\000A\\\\", "'%00A\\'");
    reads(BYTEA, "\\x", "''");
}

static void only_hex_digits_are_read_as_hex_wherever_they_stand(void **state) {
    (void)state;
    for (int byte = 1; byte < 256; byte++) {
        for (size_t place = 2; place < 12; place++) {
            char text[] = "\\x4a4a4a4a4a";
            text[place] = (char)byte;
            const char *got = decoded(BYTEA, (cell){text, sizeof text - 1}, false);
            assert_int_equal(!strstr(got, "malformed"), !!strchr("0123456789abcdef", byte));
        }
    }
}

static void arrays_are_read_with_their_quotes_bounds_and_delimiter(void **state) {
    (void)state;
    reads(TEXT_ARRAY, "{x,NULL,\"NULL\",\"\",\"a,b\",\"q\\\"r\",\"{z}\"}",
          "['x' null 'NULL' '' 'a,b' 'q\"r' '{z}']");
    reads(INT4_ARRAY, "[0:1][-1:0]={{1,2},{3,NULL}}", "[[1 2] [3 null]]");
    reads(INT4_ARRAY, "{}", "[]");
    reads(BOX_ARRAY, "{(1,1),(0,0);(2,2),(1,1)}", "['(1,1),(0,0)' '(2,2),(1,1)']");
    reads(BAG_ARRAY, "{\"{1,2}\",\"{}\",NULL}", "[[1 2] [] null]");
    reads(JSONB_ARRAY, "{\"{\\\"a\\\": []}\",\"null\"}", "[{'a'=[]} null]");
}

static void a_malformed_cell_fails_and_is_never_guessed_at(void **state) {
    (void)state;
    const struct {
        uint32_t oid;
        const char *text;
    } bad[] = {{INT4, "1x"},       {BOOL, "yes"},         {FLOAT8, ""},
               {BYTEA, "\\x0"},    {BYTEA, "\\x0g"},      {BYTEA, "\\0"},
               {INT4_ARRAY, "{1"}, {INT4_ARRAY, "{1}x"},  {TEXT_ARRAY, "{\"a\\"},
               {NUMERIC, "1.2.3"}, {INT4_ARRAY, "{1,x}"}, {INT4_ARRAY, "{{{{{{{1}}}}}}}"}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        cell from = {bad[i].text, strlen(bad[i].text)};
        assert_non_null(strstr(decoded(bad[i].oid, from, false), "malformed"));
    }
    assert_non_null(strstr(decoded(INT8, (cell){"1234", 4}, true), "malformed"));
    static const char endless[] = "\0\0\0\1\0\0\0\0\0\0\0\27\177\377\377\377\0\0\0\1";
    assert_non_null(
        strstr(decoded(INT4_ARRAY, (cell){endless, sizeof endless - 1}, true), "malformed"));
}

static void numbers_go_in_binary_and_strings_as_their_text(void **state) {
    (void)state;
    sends(INT2, "-2", "fffe");
    sends(INT4, "3.0", "00000003");
    sends(COINS, "1e15", "00038d7ea4c68000");
    sends(FLOAT8, "1", "3ff0000000000000");
    sends(BOOL, "true", "01");
    sends(BYTEA, "\"\\u0000\\\\\"", "005c");
    sends(INT4, "\" 12\"", " 12");
    sends(FLOAT4, "0.1", "0.1");
    sends(NUMERIC, "4.611686018427388e18", "4611686018427387904");
    sends(JSONB, "\"[1]\"", "[1]");
    sends(COINS_ARRAY, "[1,null]",
          "000000010000000000004e230000000200000001000000080000000000000001ffffffff");
    sends(INT4_ARRAY, "[[1,\"2\"],[null,4]]", "{{\"1\",\"2\"},{NULL,\"4\"}}");
    sends(BOX_ARRAY, "[\"a\",\"\\\"\\\\\"]", "{\"a\";\"\\\"\\\\\"}");
    sends(BAG_ARRAY, "[[1],[]]", "{\"{\\\"1\\\"}\",\"{}\"}");
    sends(JSONB_ARRAY, "[[1,2],[3]]", "{\"[1,2]\",\"[3]\"}");
}

static void what_does_not_fit_its_type_is_refused_with_its_path(void **state) {
    (void)state;
    sends(INT2, "32768", ": the number is out of range for int2");
    sends(OID, "-1", ": the number is out of range for oid");
    sends(INT8, "9223372036854775808", ": the number is not an integer that int8 can hold");
    sends(INT4_ARRAY, "[[1],[1.5]]", "[2][1]: the number is not an integer that int4 can hold");
    sends(INT4, "true", ": the server expects int4, not a boolean");
    sends(DATE, "[1]", ": the server expects date, not a table");
    sends(BYTEA, "1", ": the server expects bytea, not a number");
    sends(INT4_ARRAY, "1", ": the server expects int4[], not a number");
    sends(INT4_ARRAY, "{\"a\":1}", ": the server expects int4[], not a table with keys");
    sends(FLOAT8_ARRAY, "[1,[2]]", "[2]: the server expects float8, not a table");
    sends(INT4_ARRAY, "[[1],[2,3]]",
          "[2]: an array must be rectangular, so this must be a sequence of 1");
    sends(INT4_ARRAY, "[[]]", ": an array cannot hold an empty array");
    sends(INT4_ARRAY, "[[[[[[[1]]]]]]]", ": an array has at most 6 dimensions");
    sends(TEXT_ARRAY, "[\"a\",\"past eight bytes \\u0000\"]",
          "[2]: text cannot hold a NUL byte: binary data belongs in bytea");
    sends(JSONB, "{\"k\":[\"\\u0000\"]}", ".k[1]: jsonb cannot hold a NUL byte");
    sends(JSON, "[\"\\u0000\"]", "[\"\\u0000\"]");
}

static void a_copy_field_cannot_end_its_column_or_row(void **state) {
    (void)state;
    assert_string_equal(encoded(TEXT, "null", true), "\\N");
    assert_string_equal(encoded(TEXT, "\"\\\\N\\t\\r\\n\\\\.\"", true), "\\\\N\\t\\r\\n\\\\.");
    assert_string_equal(encoded(BYTEA, "\"\\n\"", true), "\\\\x0a");
    assert_string_equal(encoded(TEXT_ARRAY, "[\"\\\"\"]", true), "{\"\\\\\"\"}");
    assert_string_equal(encoded(INT4, "3.0", true), "3");
}

static void rules_choose_text_by_either_name_and_reach_into_arrays(void **state) {
    (void)state;
    type_rules rules = {.numeric_as_float = true, .integer_json_keys = true};
    const char *const keys[] = {"bigint", "json", "integer[]", "_bool"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        assert_null(rules_add_decode(&rules, keys[i], "text"));
    use_rules(rules);
    rules_free(&rules);
    reads(COINS_ARRAY, "{1}", "['1']");
    reads(JSON, "[1]", "'[1]'");
    reads(INT4, "1", "1");
    reads(INT4_ARRAY, "{1}", "'{1}'");
    reads(BOOL_ARRAY, "{t}", "'{t}'");
    reads(NUMERIC, "2", "0x1p+1");
    reads(JSONB, "{\"-7\":\"7\",\"07\":1}", "{-7='7' '07'=1}");
    assert_false(decode_has_binary(types_find(known, COINS_ARRAY)));
    assert_null(type_element(types_find(known, INT4_ARRAY)));

    use_rules((type_rules){.arrays_as_text = true});
    reads(BAG, "{1}", "'{1}'");
    sends(FLOAT8_ARRAY, "[\"1\"]", "{\"1\"}");
}

static void a_type_is_found_once_all_that_it_is_built_on_is_known(void **state) {
    (void)state;
    size_t before = types_learned(known);
    assert_true(types_learn(known, (const char *[]){"31", "_d", "a", "32", ","}));
    assert_null(types_find(known, 31));
    assert_true(types_learn(known, (const char *[]){"32", "d", "d", "1700", ","}));
    assert_true(types_learn(known, (const char *[]){"32", "d", "d", "1700", ","}));
    assert_string_equal(type_name(type_element(types_find(known, 31))), "numeric");
    assert_int_equal(types_learned(known), before + 2);
    assert_true(types_learn(known, (const char *[]){"33", "loop", "d", "33", ","}));
    assert_null(types_find(known, 33));
}

static void random_text_keeps_the_laws_of_arrays(void **state) {
    (void)state;
    const char *const pieces[] = {"{", "}", "}", ",", "\"", "\\", "1", "NULL", "t", ";", NULL};
    try_mixtures(array_laws, test_seed(), "{", pieces);
    const char *const fields[] = {")", ",",   ",",  "\"",   "\"\"", "\\",
                                  "1", "{1}", "=>", "NULL", NULL};
    try_mixtures(array_laws, test_seed(), "(", fields);
    try_mixtures(array_laws, test_seed(), "\"", fields);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_numeric_is_an_integer_or_a_float_only_if_nothing_is_lost,
                               use_default_rules),
        cmocka_unit_test_setup(bytea_is_read_in_both_of_its_spellings, use_default_rules),
        cmocka_unit_test_setup(only_hex_digits_are_read_as_hex_wherever_they_stand,
                               use_default_rules),
        cmocka_unit_test_setup(arrays_are_read_with_their_quotes_bounds_and_delimiter,
                               use_default_rules),
        cmocka_unit_test_setup(a_malformed_cell_fails_and_is_never_guessed_at, use_default_rules),
        cmocka_unit_test_setup(numbers_go_in_binary_and_strings_as_their_text, use_default_rules),
        cmocka_unit_test_setup(what_does_not_fit_its_type_is_refused_with_its_path,
                               use_default_rules),
        cmocka_unit_test_setup(a_copy_field_cannot_end_its_column_or_row, use_default_rules),
        cmocka_unit_test_setup(rules_choose_text_by_either_name_and_reach_into_arrays,
                               use_default_rules),
        cmocka_unit_test_setup(a_type_is_found_once_all_that_it_is_built_on_is_known,
                               use_default_rules),
        cmocka_unit_test_setup(random_text_keeps_the_laws_of_arrays, use_default_rules),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    types_release(known);
    buf_free(&shown);
    return failed;
}
