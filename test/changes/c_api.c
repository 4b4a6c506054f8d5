/* pgev_changes.h, on each kind of loop. */
#include <pgev_changes.h>
#include <stdio.h>
#include <stdlib.h>

#include "../flows/fixture.h"

#define SLOTS "SELECT count(*) FROM pg_replication_slots"

static const char *const publications[] = {"books", NULL};

static pgev_stream *follow(pgev_stream_options settings) {
    test_sql("DROP PUBLICATION IF EXISTS books; CREATE PUBLICATION books FOR TABLE ledger");
    settings.publications = publications;
    return pgev_call_take_stream(succeed(pgev_changes(pool, &settings, on(NULL))));
}

static const pgev_row_change *next_change(pgev_stream *stream) {
    const pgev_row_change *change;
    while (!(change = pgev_stream_take(stream)))
        succeed(pgev_stream_wait(stream, within(20000, NULL)));
    return change;
}

static int64_t id_of(const pgev_result *row) {
    pgev_scratch *scratch = pgev_scratch_new();
    const pgev_value *values;
    assert_int_equal(pgev_result_rows(row), 1);
    assert_string_equal(pgev_result_name(row, 0), "id");
    assert_null(pgev_result_row(row, 0, scratch, &values));
    int64_t id = values->as.integer;
    pgev_scratch_free(scratch);
    return id;
}

static void changes_come_with_their_rows(void **state) {
    (void)state;
    pgev_stream *stream = follow((pgev_stream_options){0});
    assert_null(pgev_stream_take(stream));
    fail_with(PGEV_E_TIMEOUT, pgev_stream_wait(stream, within(10, NULL)));
    test_sql("INSERT INTO ledger (id) VALUES (1); UPDATE ledger SET id = 2");

    const pgev_row_change *change = next_change(stream);
    uint64_t lsn = change->lsn;
    assert_true(change->op == PGEV_INSERT && !change->old && !change->last);
    assert_string_equal(change->table, "ledger");
    assert_int_equal(id_of(change->row), 1);

    change = next_change(stream);
    pgev_call *waiting = start(pgev_stream_wait(stream, on(NULL)));
    pgev_stream_close(stream);
    fail_with(PGEV_E_CLOSED, waiting);
    assert_true(change->op == PGEV_UPDATE && change->last && change->lsn == lsn);
    assert_true(id_of(change->old) == 1 && id_of(change->row) == 2);
    pgev_stream_free(stream);
    await_sql(SLOTS, "0");
}

static void only_what_was_confirmed_is_forgotten(void **state) {
    (void)state;
    const pgev_stream_options named = {.publications = publications, .slot = "books"};
    pgev_stream *stream = follow(named);
    assert_true(pgev_stream_is_new(stream));
    test_sql("INSERT INTO ledger (id) VALUES (1)");
    test_sql("INSERT INTO ledger (id) VALUES (2)");
    assert_int_equal(id_of(next_change(stream)->row), 1);
    pgev_stream_confirm(stream);
    assert_int_equal(id_of(next_change(stream)->row), 2);
    for (int i = 0; i < 2000 && stats().stream_lag_ms < 50; i++)
        nap();
    assert_true(stats().stream_lag_ms >= 50);
    pgev_stream_free(stream);

    stream = pgev_call_take_stream(succeed(pgev_changes(pool, &named, on(NULL))));
    assert_false(pgev_stream_is_new(stream));
    assert_int_equal(id_of(next_change(stream)->row), 2);
    pgev_call *dropping = start(pgev_stream_drop(stream, on(NULL)));
    pgev_stream_free(stream);
    succeed(dropping);
    assert_string_equal(test_sql(SLOTS), "0");
}

static void count_loss(void *losses) {
    ++*(int *)losses;
}

static void a_reconnect_is_told_and_marked_in_the_stream(void **state) {
    (void)state;
    int losses = 0;
    pgev_stream *stream = follow((pgev_stream_options){.lost = count_loss, .data = &losses});
    test_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_replication");
    const pgev_row_change *gap = next_change(stream);
    assert_true(gap->op == PGEV_GAP && losses == 1);
    assert_string_equal(gap->reason, "reconnect");
    pgev_stream_free(stream);
    await_sql(SLOTS, "0");
}

static void assert_snapshot_has(const pgev_stream *stream, const char *ids) {
    char sql[128];
    assert_non_null(pgev_stream_snapshot(stream));
    (void)snprintf(sql, sizeof sql, "SET TRANSACTION SNAPSHOT '%s'", pgev_stream_snapshot(stream));
    const pgev_transaction modes = {.isolation = PGEV_REPEATABLE_READ, .read_only = true};
    pgev_lease *lease = pgev_call_take_lease(succeed(pgev_begin(pool, &modes, on(NULL))));
    succeed(pgev_script(pool, sql, on(lease)));
    assert_string_equal(text_of(lease, "SELECT string_agg(id::text, ',' ORDER BY id) FROM ledger"),
                        ids);
    succeed(pgev_commit(pool, on(lease)));
    pgev_lease_free(lease);
}

static void a_new_slot_and_a_gap_have_a_snapshot_until_the_stream_is_read(void **state) {
    (void)state;
    test_sql("INSERT INTO ledger (id) VALUES (1)");
    pgev_stream *stream = follow((pgev_stream_options){.snapshot = true});
    test_sql("INSERT INTO ledger (id) VALUES (2), (3)");
    assert_snapshot_has(stream, "1");
    const pgev_row_change *change = next_change(stream);
    assert_true(change->first && id_of(change->row) == 2 && pgev_stream_in_transaction(stream));
    assert_int_equal(change->xid,
                     strtoull(test_sql("SELECT xmin FROM ledger WHERE id = 2"), NULL, 10));
    assert_null(pgev_stream_snapshot(stream));
    assert_false(next_change(stream)->first || pgev_stream_in_transaction(stream));

    test_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_replication");
    assert_int_equal(next_change(stream)->op, PGEV_GAP);
    test_sql("INSERT INTO ledger (id) VALUES (4)");
    assert_snapshot_has(stream, "1,2,3");
    assert_int_equal(id_of(next_change(stream)->row), 4);
    pgev_stream_free(stream);
    await_sql(SLOTS, "0");
}

static void a_named_slot_goes_if_its_stream_ends_before_the_snapshot_is_used(void **state) {
    (void)state;
    pgev_stream_free(follow((pgev_stream_options){.slot = "books", .snapshot = true}));
    await_sql(SLOTS, "0");
}

static void a_discarded_snapshot_is_replaced_where_gaps_are_allowed(void **state) {
    (void)state;
    for (int allowed = 0; allowed < 2; allowed++) {
        pgev_stream *stream =
            follow((pgev_stream_options){.slot = "books", .snapshot = true, .allow_gaps = allowed});
        test_sql("DELETE FROM ledger; INSERT INTO ledger (id) VALUES (1)");
        pgev_stream_discard_snapshot(stream);
        if (allowed) {
            assert_int_equal(next_change(stream)->op, PGEV_GAP);
            assert_snapshot_has(stream, "1");
        } else {
            fail_with(PGEV_E_GAP, pgev_stream_wait(stream, on(NULL)));
        }
        pgev_stream_free(stream);
        await_sql(SLOTS, "0");
    }
}

static void a_position_skips_what_was_taken_and_never_confirmed(void **state) {
    (void)state;
    pgev_stream_options named = {.publications = publications, .slot = "books"};
    pgev_stream *first = follow(named);
    test_sql("INSERT INTO ledger (id) VALUES (1)");
    test_sql("INSERT INTO ledger (id) VALUES (2)");
    next_change(first);
    pgev_stream_close(first);
    named.after = pgev_stream_position(first);
    pgev_stream *second = pgev_call_take_stream(succeed(pgev_changes(pool, &named, on(NULL))));
    assert_int_equal(id_of(next_change(second)->row), 2);
    succeed(pgev_stream_drop(second, on(NULL)));
    pgev_stream_free(first);
    pgev_stream_free(second);
}

static void a_stream_and_its_change_outlast_the_pool(void **state) {
    (void)state;
    pgev_stream *stream = follow((pgev_stream_options){.slot = "books"});
    test_sql("INSERT INTO ledger (id) VALUES (1)");
    const pgev_row_change *change = next_change(stream);
    pgev_call *waiting = start(pgev_stream_wait(stream, on(NULL)));
    reopen_pool(NULL, NULL);
    fail_with(PGEV_E_CLOSED, waiting);
    assert_int_equal(id_of(change->row), 1);
    pgev_stream_confirm(stream);
    assert_null(pgev_stream_take(stream));
    fail_with(PGEV_E_CLOSED, pgev_stream_drop(stream, on(NULL)));
    pgev_stream_free(stream);
    await_sql(SLOTS " WHERE NOT active", "1");
    test_sql("SELECT pg_drop_replication_slot('books')");
}

static void an_opening_may_be_refused_freed_or_left_untaken(void **state) {
    (void)state;
    const pgev_stream_options settings = {.publications = publications};
    pgev_stream_free(follow(settings));
    pgev_call *refused = pgev_changes(pool, &(pgev_stream_options){0}, on(NULL));
    fail_with(PGEV_E_MISUSE, refused);
    assert_null(pgev_call_take_stream(refused));
    drop(start(pgev_changes(pool, &settings, on(NULL))));
    drop(succeed(pgev_changes(pool, &settings, on(NULL))));
    await_sql(SLOTS, "0");
    assert_int_equal(stats().streams, 0);
}

/* A new field takes reserved room, or goes at the end of a struct that pgev allocates. */
static void the_structs_keep_their_layout(void **state) {
    (void)state;
    assert_int_equal(sizeof(pgev_stream_options), 88);
    assert_int_equal(offsetof(pgev_stream_options, data), 32);
    assert_int_equal(offsetof(pgev_row_change, reason), 72);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(changes_come_with_their_rows),
        TEST(only_what_was_confirmed_is_forgotten),
        TEST(a_reconnect_is_told_and_marked_in_the_stream),
        TEST(a_new_slot_and_a_gap_have_a_snapshot_until_the_stream_is_read),
        TEST(a_named_slot_goes_if_its_stream_ends_before_the_snapshot_is_used),
        TEST(a_discarded_snapshot_is_replaced_where_gaps_are_allowed),
        TEST(a_position_skips_what_was_taken_and_never_confirmed),
        TEST(a_stream_and_its_change_outlast_the_pool),
        TEST(an_opening_may_be_refused_freed_or_left_untaken),
        cmocka_unit_test(the_structs_keep_their_layout),
    };
    return run_in_each_mode(tests, sizeof tests / sizeof *tests);
}
