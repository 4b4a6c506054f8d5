#include "conn/cancel.h"

#include <stdlib.h>
#include <string.h>

#include "dialing.h"

#define SLEEPERS "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

typedef struct ending {
    bool done, settled;
} ending;

static void on_cancelled(void *data, bool settled) {
    ending *end = data;
    assert_false(end->done);
    *end = (ending){true, settled};
}

static void wait_for_sleepers(const char *count) {
    while (strcmp(test_sql(SLEEPERS), count) != 0)
        ;
}

static const dialed *start_sleeping(const outcome *result) {
    assert_true(PQsendQuery(connected(result)->pq, "SELECT pg_sleep(100)"));
    wait_for_sleepers("1");
    return &result->connection;
}

static bool settles(const dialed *connection, double timeout_ms) {
    ending end = {0};
    assert_non_null(cancel_start(loop, connection, timeout_ms, on_cancelled, &end));
    assert_false(end.done);
    wait_for(&end.done);
    return end.settled;
}

static void assert_cancels(const outcome *result) {
    assert_true(settles(start_sleeping(result), 20000));
    PGresult *answer = PQgetResult(result->connection.pq);
    assert_string_equal(PQresultErrorField(answer, PG_DIAG_SQLSTATE), "57014");
    PQclear(answer);
    assert_string_equal(ask(result, "SELECT 'next'"), "next");
}

static void a_cancel_stops_the_statement_over_tcp(void **state) {
    (void)state;
    /* Half of all keys are negative. */
    for (int i = 0; i < 8; i++)
        assert_cancels(try_dial("host=127.0.0.1"));
}

static void a_cancel_stops_the_statement_over_a_unix_socket(void **state) {
    (void)state;
    assert_cancels(try_dial("host=%s", getenv("PGEV_SERVER")));
}

static void a_cancel_asks_dns_nothing(void **state) {
    (void)state;
    set_zone("db.test 0 127.0.0.1");
    const outcome *result = try_dial("host=db.test");
    set_zone("db.test silent");
    assert_cancels(result);
}

static void a_cancel_outlives_its_connection(void **state) {
    (void)state;
    outcome result;
    ending end = {0};
    start_dial(&result, "", NULL);
    wait_for(&result.done);
    assert_non_null(cancel_start(loop, start_sleeping(&result), 20000, on_cancelled, &end));
    outcome_free(&result);
    wait_for(&end.done);
    assert_true(end.settled);
    wait_for_sleepers("0");
}

static void a_local_cancel_is_sent_without_the_loop(void **state) {
    (void)state;
    ending end = {0};
    const dialed *connection = start_sleeping(try_dial("host=%s", getenv("PGEV_SERVER")));
    cancel *c = cancel_start(loop, connection, 20000, on_cancelled, &end);
    wait_for_sleepers("0");
    cancel_stop(c);
    run_for(5);
    assert_false(end.done);
}

static void a_cancel_that_nobody_answers_is_not_settled(void **state) {
    (void)state;
    test_proxy *proxy = test_proxy_start(test_port());
    const dialed *connection = connected(try_dial("port=%d", test_proxy_port(proxy)));
    ending end = {0};
    test_proxy_command(proxy, "ignore");
    assert_false(settles(connection, 50));

    cancel_stop(cancel_start(loop, connection, 1, on_cancelled, &end));
    run_for(5);
    assert_false(end.done);

    test_proxy_command(proxy, "refuse");
    if (cancel_start(loop, connection, 20000, on_cancelled, &end))
        wait_for(&end.done);
    assert_false(end.settled);
    test_proxy_stop(proxy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DIALING_TEST(a_cancel_stops_the_statement_over_tcp),
        DIALING_TEST(a_cancel_stops_the_statement_over_a_unix_socket),
        DIALING_TEST(a_cancel_asks_dns_nothing),
        DIALING_TEST(a_cancel_outlives_its_connection),
        DIALING_TEST(a_local_cancel_is_sent_without_the_loop),
        DIALING_TEST(a_cancel_that_nobody_answers_is_not_settled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
