#include "pool/policy.h"
#include "support.h"

static void add_runs(history *h, int count, double ms) {
    for (int i = 0; i < count; i++)
        history_add(h, ms, 0);
}

static void test_a_statement_is_slow_when_over_a_quarter_of_its_recent_runs_were(void **state) {
    (void)state;
    history h = {0};
    add_runs(&h, 100, 1);
    add_runs(&h, 4, GUARD_MS + 1);
    assert_false(h.slow);
    add_runs(&h, 1, GUARD_MS + 1);
    assert_true(h.slow);
    add_runs(&h, 12, 1);
    assert_false(h.slow);
}

static void test_a_slow_first_run_counts_until_three_fast_ones_follow(void **state) {
    (void)state;
    history h = {0};
    add_runs(&h, 1, 2000);
    add_runs(&h, 2, 1);
    assert_true(h.slow);
    add_runs(&h, 1, 1);
    assert_false(h.slow);
}

static void test_one_stall_leaves_room_for_several_calls_in_a_pipeline(void **state) {
    (void)state;
    history h = {0};
    add_runs(&h, 100, 0.01);
    add_runs(&h, 1, 60000);
    assert_true(h.ms * 5 < PIPELINE_MS);
}

static void test_a_statement_is_stalling_only_while_its_stalls_keep_coming(void **state) {
    (void)state;
    history rare = {0}, locked = {0};
    for (int i = 1; i <= 3; i++) {
        history_add_stall(&rare, 1000 * i);
        history_add_stall(&locked, 1000 + GUARD_MS * i);
    }
    assert_false(history_is_stalling(&rare, 3000));
    assert_true(history_is_stalling(&locked, 1200));
    assert_false(history_is_stalling(&locked, 2000));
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

static void test_little_work_goes_to_few_connections_but_keeps_two_busy(void **state) {
    (void)state;
    assert_int_equal(policy_takers(0.01, false, 4, false), 2);
    assert_int_equal(policy_takers(0.01, false, 3, true), 1);
    assert_int_equal(policy_takers(0.01, false, 1, false), 1);
    assert_int_equal(policy_takers(0.5, false, 4, false), 4);
    assert_int_equal(policy_takers(0.5, true, 4, false), 2);
    assert_int_equal(policy_takers(10, true, 4, false), 4);
}

static void test_backoff_doubles_up_to_a_limit_and_varies_by_half(void **state) {
    (void)state;
    assert_true(connector_backoff_ms(2, 1) == 2 * connector_backoff_ms(1, 1));
    assert_true(connector_backoff_ms(UINT32_MAX, 1) == 1000);
    assert_true(connector_backoff_ms(UINT32_MAX, 0) == 500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_statement_is_slow_when_over_a_quarter_of_its_recent_runs_were),
        cmocka_unit_test(test_a_slow_first_run_counts_until_three_fast_ones_follow),
        cmocka_unit_test(test_one_stall_leaves_room_for_several_calls_in_a_pipeline),
        cmocka_unit_test(test_a_statement_is_stalling_only_while_its_stalls_keep_coming),
        cmocka_unit_test(test_a_pipeline_is_bounded_in_statements_time_and_bytes),
        cmocka_unit_test(test_little_work_goes_to_few_connections_but_keeps_two_busy),
        cmocka_unit_test(test_backoff_doubles_up_to_a_limit_and_varies_by_half),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
