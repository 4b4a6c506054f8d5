#include "support.h"

static void a_suite_reaches_its_server_directly_and_through_the_proxy(void **state) {
    (void)state;
    assert_string_equal(test_sql("SELECT 'it''s', 2"), "it's|2");
    test_proxy *proxy = test_proxy_start(test_port());
    test_proxy_command(proxy, "delay 0.5");
    assert_string_equal(
        test_shell("\"$PGEV_PG_BIN/psql\" -XAt -p %d -c 'SELECT 7'", test_proxy_port(proxy)), "7");
    assert_int_equal(test_proxy_stat(proxy, "connections"), 1);
    test_proxy_stop(proxy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_suite_reaches_its_server_directly_and_through_the_proxy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
