/* pgev.h: connections, transactions and savepoints. */
#include "fixture.h"

static void commit(pgev_lease *lease) {
    succeed(pgev_commit(pool, on(lease)));
    pgev_lease_free(lease);
}

static void calls_submitted_together_run_in_order_before_the_commit(void **state) {
    (void)state;
    pgev_lease *tx = begin(NULL);
    insert(tx, 1);
    start(pgev_query(pool, "UPDATE ledger SET id = id + 1", NULL, on(tx)));
    insert(tx, 1);
    succeed(pgev_commit(pool, on(tx)));
    fail_with(PGEV_E_TRANSACTION_CLOSED, insert(tx, 3));
    fail_with(PGEV_E_TRANSACTION_CLOSED, pgev_rollback(pool, on(tx)));
    pgev_lease_free(tx);
    assert_ledger("1,2");
    assert_clean();
}

static void the_first_error_is_the_cause_of_later_ones_and_is_given_to_the_commit(void **state) {
    (void)state;
    pgev_lease *tx = begin(NULL);
    insert(tx, 1);
    assert_null(pgev_lease_error(tx));
    insert(tx, 1);
    pgev_call *later = insert(tx, 2);
    fail_with(PGEV_E_CONSTRAINT_VIOLATION, pgev_commit(pool, on(tx)));
    assert_string_equal(fail_with(PGEV_E_TRANSACTION_ROLLED_BACK, later)->cause->sqlstate, "23505");
    assert_string_equal(pgev_lease_error(tx)->sqlstate, "23505");
    pgev_lease_free(tx);
    assert_ledger("");
    assert_clean();
}

static void a_call_queued_behind_the_commit_does_not_run(void **state) {
    (void)state;
    pgev_lease *tx = begin(NULL);
    insert(tx, 1);
    pgev_call *ending = start(pgev_commit(pool, on(tx)));
    fail_with(PGEV_E_TRANSACTION_CLOSED, insert(tx, 2));
    succeed(ending);
    pgev_lease_free(tx);
    assert_ledger("1");
}

static void a_call_that_is_cancelled_or_freed_unsent_stops_the_commit(void **state) {
    (void)state;
    void (*const withdrawals[])(pgev_call *) = {pgev_call_cancel, drop};
    for (size_t i = 0; i < 2; i++) {
        pgev_lease *tx = begin(NULL);
        succeed(insert(tx, 1));
        withdrawals[i](insert(tx, 2));
        fail_with(PGEV_E_CANCELLED, pgev_commit(pool, on(tx)));
        pgev_lease_free(tx);
    }
    assert_ledger("");
}

static void a_failure_that_the_caller_found_stops_the_commit(void **state) {
    (void)state;
    pgev_lease *tx = begin(NULL);
    succeed(insert(tx, 1));
    pgev_lease_fail(tx, &(pgev_error){.code = PGEV_E_DECODE_FAILED, .message = "mine"});
    assert_string_equal(fail_with(PGEV_E_DECODE_FAILED, pgev_commit(pool, on(tx)))->message,
                        "mine");
    pgev_lease_free(tx);
    assert_ledger("");
}

static void the_outer_level_waits_for_its_savepoint_and_survives_it(void **state) {
    (void)state;
    pgev_lease *tx = begin(NULL), *savepoint = begin(tx);
    pgev_call *outer = insert(tx, 1);
    succeed(insert(savepoint, 1));
    fail_with(PGEV_E_CONSTRAINT_VIOLATION, insert(savepoint, 1));
    succeed(pgev_rollback(pool, on(savepoint)));
    pgev_lease_free(savepoint);
    succeed(outer);

    savepoint = begin(tx);
    succeed(insert(savepoint, 2));
    pgev_lease_free(savepoint);
    savepoint = begin(tx);
    insert(savepoint, 3);
    commit(savepoint);
    commit(tx);
    assert_ledger("1,3");
}

static void a_lease_can_be_freed_before_its_savepoint_and_its_calls(void **state) {
    (void)state;
    pgev_lease *tx = begin(NULL), *savepoint = begin(tx);
    succeed(insert(savepoint, 1));
    pgev_call *inner = insert(savepoint, 2), *outer = insert(tx, 3);
    pgev_lease_free(tx);
    assert_non_null(pgev_call_error(finish(inner)));
    fail_with(PGEV_E_CANCELLED, outer);
    assert_non_null(pgev_call_error(finish(pgev_commit(pool, on(savepoint)))));
    pgev_lease_free(savepoint);
    assert_clean();
    assert_ledger("");
}

static void a_lease_that_nobody_took_is_returned_with_its_call(void **state) {
    (void)state;
    drop(succeed(pgev_begin(pool, NULL, on(NULL))));
    drop(succeed(pgev_acquire(pool, on(NULL))));
    drop(pgev_begin(pool, NULL, on(NULL)));
    assert_clean();
}

static void a_transaction_has_its_modes_and_its_idle_cap(void **state) {
    (void)state;
    const pgev_transaction modes = {
        .isolation = PGEV_SERIALIZABLE, .read_only = true, .idle_ms = 500};
    pgev_lease *tx = pgev_call_take_lease(succeed(pgev_begin(pool, &modes, on(NULL))));
    assert_string_equal(text_of(tx, "SELECT leftovers()"), "isolation, read only");
    while (stats().holding)
        nap();
    assert_clean();
    fail_with(PGEV_E_TIMEOUT, pgev_commit(pool, on(tx)));
    pgev_lease_free(tx);
}

static void a_connection_keeps_its_state_until_it_is_returned(void **state) {
    (void)state;
    pgev_lease *conn = acquire();
    succeed(pgev_script(pool, "CREATE TEMP TABLE scratch (n int)", on(conn)));
    fail_with(PGEV_E_QUERY_FAILED, pgev_query(pool, "SELECT 1 / 0", NULL, on(conn)));
    pgev_lease *tx = begin(conn);
    insert(tx, 1);
    commit(tx);
    assert_ledger("1");
    assert_string_equal(text_of(conn, "SELECT leftovers()"), "temporary table");
    assert_int_equal(stats().holding, 1);
    pgev_lease_free(conn);
    assert_clean();
}

static void a_lease_outlives_its_pool_and_is_refused_by_another(void **state) {
    (void)state;
    pgev_lease *tx = begin(NULL);
    succeed(insert(tx, 1));
    reopen_pool(NULL, NULL);
    assert_non_null(pgev_call_error(finish(pgev_commit(pool, on(tx)))));
    pgev_lease_free(tx);
    assert_ledger("");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(calls_submitted_together_run_in_order_before_the_commit),
        TEST(the_first_error_is_the_cause_of_later_ones_and_is_given_to_the_commit),
        TEST(a_call_queued_behind_the_commit_does_not_run),
        TEST(a_call_that_is_cancelled_or_freed_unsent_stops_the_commit),
        TEST(a_failure_that_the_caller_found_stops_the_commit),
        TEST(the_outer_level_waits_for_its_savepoint_and_survives_it),
        TEST(a_lease_can_be_freed_before_its_savepoint_and_its_calls),
        TEST(a_lease_that_nobody_took_is_returned_with_its_call),
        TEST(a_transaction_has_its_modes_and_its_idle_cap),
        TEST(a_connection_keeps_its_state_until_it_is_returned),
        TEST(a_lease_outlives_its_pool_and_is_refused_by_another),
    };
    return run_in_each_mode(tests, sizeof tests / sizeof *tests);
}
