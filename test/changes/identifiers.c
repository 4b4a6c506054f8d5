/* Transaction ids, the names of standbys, and timelines. */
#include "changes/survey.h"

#include "changes/history.h"
#include "support.h"

static void an_id_takes_the_epoch_that_puts_it_nearest(void **state) {
    (void)state;
    const uint64_t wrap = (uint64_t)8 << 32;
    assert_int_equal(survey_widen_xid(&(survey){.recent_xid = wrap + 10}, 12), wrap + 12);
    assert_int_equal(survey_widen_xid(&(survey){.recent_xid = wrap + 10}, UINT32_MAX), wrap - 1);
    assert_int_equal(survey_widen_xid(&(survey){.recent_xid = wrap - 10}, 3), wrap + 3);
}

static void a_count_or_a_method_is_no_standbys_name(void **state) {
    (void)state;
    assert_false(standby_names_match("", ""));
    assert_false(standby_names_match("ANY 1 (a)", "any"));
    assert_false(standby_names_match("2 (a, b)", "2"));
    assert_true(standby_names_match("1, 2", "2"));
}

static uint64_t shared_with(timeline earlier) {
    timeline current = {.system = 9, .number = 4};
    uint64_t shared = timeline_trace(
        &current, "1\t0/3000\tno recovery target\n\n# 3 0/1\n2\t1/A0\tat restore point \"7\"\n",
        &earlier);
    assert_int_equal(current.began, 0x1000000A0);
    return shared;
}

static void a_timeline_shares_its_ancestors_wal_up_to_each_fork(void **state) {
    (void)state;
    assert_int_equal(shared_with((timeline){9, 1, 0}), 0x3000);
    assert_int_equal(shared_with((timeline){9, 2, 0x3000}), 0x1000000A0);
    assert_int_equal(shared_with((timeline){9, 4, 0x1000000A0}), UINT64_MAX);
}

static void it_shares_none_with_a_sibling_a_namesake_or_another_system(void **state) {
    (void)state;
    assert_int_equal(shared_with((timeline){9, 3, 0x3000}), 0);
    assert_int_equal(shared_with((timeline){9, 2, 0x4000}), 0);
    assert_int_equal(shared_with((timeline){9, 4, 0x3000}), 0);
    assert_int_equal(shared_with((timeline){8, 1, 0}), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_takes_the_epoch_that_puts_it_nearest),
        cmocka_unit_test(a_count_or_a_method_is_no_standbys_name),
        cmocka_unit_test(a_timeline_shares_its_ancestors_wal_up_to_each_fork),
        cmocka_unit_test(it_shares_none_with_a_sibling_a_namesake_or_another_system),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
