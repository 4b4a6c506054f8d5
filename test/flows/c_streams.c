/* pgev.h: COPY, cursors and LISTEN. */
#include "fixture.h"

#include <string.h>

#define IDS_IN "COPY ledger (id) FROM STDIN"

static void start_copy(pgev_lease *lease) {
    succeed(pgev_copy_from(pool, IDS_IN, on(lease)));
    succeed(pgev_copy_write(pool, "1\n2\n", 4, on(lease)));
}

static void chunks_go_in_and_whole_rows_come_out(void **state) {
    (void)state;
    pgev_lease *conn = acquire();
    start(pgev_copy_from(pool, IDS_IN, on(conn)));
    start(pgev_copy_write(pool, "1\n2", 3, on(conn)));
    start(pgev_copy_write(pool, "0\n", 2, on(conn)));
    assert_int_equal(pgev_call_affected(succeed(pgev_copy_end(pool, NULL, on(conn)))), 2);
    assert_ledger("1,20");

    succeed(
        pgev_copy_to(pool, "COPY (SELECT generate_series(100000, 199999)) TO STDOUT", on(conn)));
    size_t total = 0, size;
    pgev_call *read;
    do {
        read = succeed(pgev_copy_read(pool, on(conn)));
        const char *chunk = pgev_call_chunk(read, &size);
        assert_true(size == 0 || chunk[size - 1] == '\n');
        total += size;
    } while (size);
    assert_int_equal(total, 700000);
    assert_int_equal(pgev_call_affected(read), 100000);
    pgev_lease_free(conn);
    assert_clean();
}

static void rows_are_encoded_for_their_columns(void **state) {
    (void)state;
    static const char *const columns[] = {"note", "id"};
    pgev_lease *tx = begin(NULL);
    succeed(pgev_copy_into(pool, "public", "ledger", columns, 2, on(tx)));
    succeed(pgev_copy_rows(pool,
                           PARAMS(pgev_list(2), pgev_list(2), pgev_text("a\tb"), pgev_float(1.0),
                                  pgev_list(2), pgev_null(), pgev_int(2)),
                           on(tx)));
    succeed(pgev_copy_end(pool, NULL, on(tx)));
    assert_ledger("");
    succeed(pgev_commit(pool, on(tx)));
    pgev_lease_free(tx);
    assert_string_equal(test_sql("SELECT * FROM ledger ORDER BY id"), "1|a\tb\n2|");
}

static void a_copy_that_lost_a_part_cannot_be_ended_well(void **state) {
    (void)state;
    static const char *const columns[] = {"id"};
    pgev_lease *conn = acquire();
    succeed(pgev_copy_into(pool, NULL, "ledger", columns, 1, on(conn)));
    start(pgev_copy_rows(pool, PARAMS(pgev_list(1), pgev_list(1), pgev_int(1)), on(conn)));
    start(pgev_copy_rows(pool, PARAMS(pgev_list(1), pgev_list(1), pgev_float(1.5)), on(conn)));
    assert_non_null(pgev_call_error(finish(pgev_copy_end(pool, NULL, on(conn)))));

    start(pgev_copy_from(pool, IDS_IN, on(conn)));
    start(pgev_copy_write(pool, "1\n", 2, on(conn)));
    drop(pgev_copy_write(pool, "2\n", 2, on(conn)));
    assert_non_null(pgev_call_error(finish(pgev_copy_end(pool, NULL, on(conn)))));
    pgev_lease_free(conn);
    assert_clean();
    assert_ledger("");
}

static void a_copy_that_is_aborted_or_left_stores_nothing(void **state) {
    (void)state;
    pgev_lease *conn = acquire();
    start_copy(conn);
    const pgev_error *error = pgev_call_error(finish(pgev_copy_end(pool, "no disk", on(conn))));
    assert_non_null(strstr(error->message, "no disk"));
    start_copy(conn);
    pgev_lease_free(conn);

    pgev_lease *tx = begin(NULL);
    start_copy(tx);
    assert_non_null(pgev_call_error(finish(pgev_commit(pool, on(tx)))));
    pgev_lease_free(tx);
    assert_clean();
    assert_ledger("");
}

static void copy_calls_out_of_turn_are_misuse(void **state) {
    (void)state;
    pgev_lease *conn = acquire();
    fail_with(PGEV_E_MISUSE, pgev_copy_write(pool, "1\n", 2, on(conn)));
    fail_with(PGEV_E_MISUSE, pgev_copy_read(pool, on(conn)));
    fail_with(PGEV_E_MISUSE, pgev_copy_end(pool, NULL, on(conn)));
    start_copy(conn);
    fail_with(PGEV_E_MISUSE, insert(conn, 3));
    pgev_lease_free(conn);
    assert_clean();
}

static void a_cursor_is_a_declaration_in_a_transaction(void **state) {
    (void)state;
    pgev_lease *tx = begin(NULL);
    start(pgev_query(pool, "DECLARE c CURSOR FOR SELECT generate_series(?::int, 9)",
                     PARAMS(pgev_list(1), pgev_int(5)), on(tx)));
    assert_string_equal(text_of(tx, "FETCH 2 FROM c"), "5");
    assert_string_equal(text_of(tx, "FETCH 2 FROM c"), "7");
    pgev_lease_free(tx);
    assert_clean();
}

static pgev_subscription *subscribe(const pgev_listener *listener) {
    return pgev_call_take_subscription(succeed(pgev_listen(pool, "news", listener, on(NULL))));
}

static const pgev_message *next_message(pgev_subscription *subscription) {
    succeed(pgev_subscription_wait(subscription, within(20000, NULL)));
    const pgev_message *message = pgev_subscription_take(subscription);
    assert_non_null(message);
    return message;
}

static void messages_are_taken_in_order_until_the_subscription_is_freed(void **state) {
    (void)state;
    drop(succeed(pgev_listen(pool, "untaken", NULL, on(NULL))));
    pgev_subscription *subscription = subscribe(NULL);
    succeed(pgev_notify(pool, "news", "a", on(NULL)));
    succeed(pgev_notify(pool, "news", NULL, on(NULL)));
    const pgev_message *message = next_message(subscription);
    assert_string_equal(message->channel, "news");
    assert_string_equal(message->payload, "a");
    assert_true(message->pid > 0 && !message->gap);
    assert_string_equal(next_message(subscription)->payload, "");
    assert_null(pgev_subscription_take(subscription));
    fail_with(PGEV_E_TIMEOUT, pgev_subscription_wait(subscription, within(5, NULL)));
    pgev_call *waiting = start(pgev_subscription_wait(subscription, on(NULL)));
    pgev_subscription_free(subscription);
    fail_with(PGEV_E_CLOSED, waiting);
}

static void note_change(void *data, pgev_change change, const char *reason) {
    assert_non_null(reason);
    ((int *)data)[change]++;
}

static void a_reconnect_is_told_once_and_marked_in_the_queue(void **state) {
    (void)state;
    int changes[2] = {0};
    pgev_subscription *subscription =
        subscribe(&(pgev_listener){.changed = note_change, .data = changes});
    test_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
             "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()");
    assert_true(next_message(subscription)->gap);
    test_sql("NOTIFY news, 'after'");
    assert_string_equal(next_message(subscription)->payload, "after");
    assert_true(changes[PGEV_LOST] == 1 && changes[PGEV_RESUMED] == 1);
    reopen_pool(NULL, NULL);
    fail_with(PGEV_E_CLOSED, pgev_subscription_wait(subscription, on(NULL)));
    pgev_subscription_free(subscription);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(chunks_go_in_and_whole_rows_come_out),
        TEST(rows_are_encoded_for_their_columns),
        TEST(a_copy_that_lost_a_part_cannot_be_ended_well),
        TEST(a_copy_that_is_aborted_or_left_stores_nothing),
        TEST(copy_calls_out_of_turn_are_misuse),
        TEST(a_cursor_is_a_declaration_in_a_transaction),
        TEST(messages_are_taken_in_order_until_the_subscription_is_freed),
        TEST(a_reconnect_is_told_once_and_marked_in_the_queue),
    };
    return run_in_each_mode(tests, sizeof tests / sizeof *tests);
}
