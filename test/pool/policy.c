#include "pool/policy.h"
#include "support.h"

static void add_runs(history *h, int count, double ms) {
    for (int i = 0; i < count; i++)
        history_add(h, ms, 0);
}

static void test_a_statement_is_slow_from_a_run_past_the_guard_until_a_quick_one(void **state) {
    (void)state;
    history h = {0};
    add_runs(&h, 100, GUARD_MS);
    assert_false(h.slow);
    add_runs(&h, 1, GUARD_MS + 1);
    assert_true(h.slow);
    add_runs(&h, 1, 1);
    assert_false(h.slow);
}

static void test_a_stall_leaves_no_trace_in_the_expected_time(void **state) {
    (void)state;
    history h = {0};
    add_runs(&h, 100, 0.01);
    add_runs(&h, 1, 60000);
    add_runs(&h, 1, 0.02);
    assert_true(history_expected_ms(&h, false) < 0.03);
}

static size_t calls_that_fit(load each) {
    load pipeline = {0};
    size_t count = 0;
    while (load_add(&pipeline, each))
        count++;
    return count;
}

static void test_a_pipeline_is_bounded_in_statements_time_and_bytes(void **state) {
    (void)state;
    assert_int_equal(calls_that_fit((load){1, 0, 0}), PIPELINE_STATEMENTS);
    assert_int_equal(calls_that_fit((load){1, 5, 0}), PIPELINE_MS / 5);
    assert_int_equal(calls_that_fit((load){1, 0, PIPELINE_BYTES / 4.0}), 4);
    assert_int_equal(calls_that_fit((load){1, PIPELINE_MS * 2, 0}), 1);
}

static void test_backoff_doubles_up_to_a_limit_and_varies_by_half(void **state) {
    (void)state;
    assert_true(connector_backoff_ms(2, 1) == 2 * connector_backoff_ms(1, 1));
    assert_true(connector_backoff_ms(UINT32_MAX, 1) == 1000);
    assert_true(connector_backoff_ms(UINT32_MAX, 0) == 500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_statement_is_slow_from_a_run_past_the_guard_until_a_quick_one),
        cmocka_unit_test(test_a_stall_leaves_no_trace_in_the_expected_time),
        cmocka_unit_test(test_a_pipeline_is_bounded_in_statements_time_and_bytes),
        cmocka_unit_test(test_backoff_doubles_up_to_a_limit_and_varies_by_half),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
