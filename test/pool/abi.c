/* What a program built against libpgev.so.1 relies on. A new field takes reserved room, and leaves
 * these numbers as they are. */
#include "pgev.h"
#include "support.h"

static void test_structs_that_callers_allocate_keep_their_size(void **state) {
    (void)state;
    assert_int_equal(sizeof(pgev_options), 80);
    assert_int_equal(sizeof(pgev_hooks), 96);
    assert_int_equal(sizeof(pgev_stats), 640);
    assert_int_equal(sizeof(pgev_transaction), 48);
    assert_int_equal(sizeof(pgev_listener), 56);
    assert_int_equal(sizeof(pgev_error), 128);
    assert_int_equal(sizeof(pgev_value), 16);
    assert_int_equal(sizeof(pgev_statement), 16);
    assert_int_equal(sizeof(pgev_statement_report), 104);
}

static void test_fields_keep_their_place(void **state) {
    (void)state;
    assert_int_equal(offsetof(pgev_options, flags), 28);
    assert_int_equal(offsetof(pgev_options, settings), 48);
    assert_int_equal(offsetof(pgev_hooks, data), 24);
    assert_int_equal(offsetof(pgev_stats, rerun_total), 136);
    assert_int_equal(offsetof(pgev_stats, latency), 512);
    assert_int_equal(offsetof(pgev_transaction, idle_ms), 12);
    assert_int_equal(offsetof(pgev_listener, data), 16);
    assert_int_equal(offsetof(pgev_error, constraint), 88);
}

static void test_codes_keep_their_number(void **state) {
    (void)state;
    assert_string_equal(pgev_code_name((pgev_code)0), "timeout");
    assert_string_equal(pgev_code_name((pgev_code)17), "misuse");
}

static void test_a_code_from_a_later_release_is_safe_to_ask_about(void **state) {
    (void)state;
    assert_string_equal(pgev_code_name((pgev_code)1000), "unknown");
    assert_false(pgev_code_retryable((pgev_code)1000));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_structs_that_callers_allocate_keep_their_size),
        cmocka_unit_test(test_fields_keep_their_place),
        cmocka_unit_test(test_codes_keep_their_number),
        cmocka_unit_test(test_a_code_from_a_later_release_is_safe_to_ask_about),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
