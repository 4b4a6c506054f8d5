/* pgev.h: loops, pools, statements and results. */
#include "fixture.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

static void assert_bytes(const pgev_value *value, const char *bytes, size_t size) {
    assert_int_equal(value->kind, PGEV_STRING);
    assert_int_equal(value->size, size);
    assert_memory_equal(value->as.bytes, bytes, size);
}

static void values_of_each_kind_come_back_as_they_went(void **state) {
    (void)state;
    pgev_call *call = succeed(
        pgev_query(pool, "SELECT ?::int[] AS list, ?::bool, ?::float8, ?::bytea, ?::jsonb, ?::text",
                   PARAMS(pgev_list(6), pgev_list(2), pgev_int(7), pgev_null(), pgev_bool(true),
                          pgev_float(0.1), pgev_bytes("a\0b", 3), pgev_map(1), pgev_text("k"),
                          pgev_int(INT64_MAX), pgev_text(NULL)),
                   on(NULL)));
    const pgev_result *result = pgev_call_result(call, 0);
    assert_null(pgev_call_result(call, 1));
    assert_int_equal(pgev_result_rows(result), 1);
    assert_int_equal(pgev_result_columns(result), 6);
    assert_in_range(pgev_result_bytes(result), 40, 10000);
    assert_string_equal(pgev_result_name(result, 0), "list");
    const char *element = NULL;
    assert_string_equal(pgev_result_type(result, 0, &element), "_int4");
    assert_string_equal(element, "int4");
    assert_true(pgev_result_has_type(result, 0, "int4", true));
    assert_false(pgev_result_has_type(result, 0, "text", true));
    assert_null(pgev_result_type(result, 6, &element));
    assert_null(element);
    assert_false(pgev_result_has_type(result, 6, "text", false));

    pgev_scratch *scratch = pgev_scratch_new();
    const pgev_value *list;
    assert_null(pgev_result_row(result, 0, scratch, &list));
    assert_true(list[0].kind == PGEV_LIST && list[1].as.integer == 7 && list[2].kind == PGEV_NULL);
    const pgev_value *rest = pgev_value_next(list);
    assert_true(rest[0].as.boolean && rest[1].as.real == 0.1);
    assert_bytes(&rest[2], "a\0b", 3);
    assert_true(rest[3].kind == PGEV_MAP && rest[5].as.integer == INT64_MAX);
    assert_int_equal(pgev_value_next(&rest[3])->kind, PGEV_NULL);

    pgev_error *past_the_end = pgev_result_row(result, 1, scratch, &list);
    assert_int_equal(past_the_end->code, PGEV_E_MISUSE);
    assert_null(pgev_result_text(result, 1, 0));
    assert_null(pgev_result_name(result, 6));
    pgev_error_free(past_the_end);
    pgev_scratch_free(scratch);
}

static void arguments_are_copied_before_submit_returns(void **state) {
    (void)state;
    char sql[] = "INSERT INTO ledger VALUES (1, :note)", note[] = "kept";
    size_t count;
    assert_string_equal(pgev_pool_names(pool, sql, &count)[0], "note");
    assert_int_equal(count, 1);
    pgev_call *call = start(
        pgev_query(pool, sql, PARAMS(pgev_map(1), pgev_text("note"), pgev_text(note)), on(NULL)));
    sql[0] = note[0] = 'x';
    assert_int_equal(pgev_call_affected(succeed(call)), 1);
    assert_true(pgev_call_ms(call) >= pgev_call_wait_ms(call) && pgev_call_wait_ms(call) > 0);
    assert_string_equal(test_sql("SELECT note FROM ledger"), "kept");
}

static void flags_drop_the_rows_or_skip_the_cache(void **state) {
    (void)state;
    pgev_call *call = succeed(pgev_query(pool, "SELECT generate_series(1, 3)", NULL,
                                         flagged(PGEV_NO_ROWS | PGEV_UNPREPARED)));
    assert_int_equal(pgev_call_affected(call), 3);
    assert_string_equal(text_of(NULL, "SELECT count(*) FROM pg_prepared_statements "
                                      "WHERE statement LIKE 'SELECT generate%'"),
                        "0");
    pgev_pool_flush_statements(pool);
    assert_null(text_of(NULL, "SELECT NULL"));
}

static void a_server_error_has_its_fields(void **state) {
    (void)state;
    succeed(insert(NULL, 1));
    const pgev_error *error = fail_with(PGEV_E_CONSTRAINT_VIOLATION, insert(NULL, 1));
    assert_string_equal(error->sqlstate, "23505");
    assert_string_equal(error->constraint, "ledger_pkey");
    assert_string_equal(pgev_code_name(error->code), "constraint_violation");
    assert_false(error->maybe_applied || pgev_code_retryable(error->code));
}

static void a_refused_call_has_its_error_at_once_and_its_callback_later(void **state) {
    (void)state;
    pgev_call *call = start(pgev_query(pool, "BEGIN", NULL, on(NULL)));
    assert_non_null(pgev_call_error(call));
    fail_with(PGEV_E_MISUSE, call);
    fail_with(PGEV_E_INVALID_PARAMETER, pgev_query(pool, INSERT, NULL, on(NULL)));
    fail_with(PGEV_E_MISUSE, pgev_commit(pool, on(NULL)));
    fail_with(PGEV_E_MISUSE, pgev_copy_from(pool, "COPY ledger FROM STDIN", on(NULL)));
}

static void a_batch_is_all_or_nothing(void **state) {
    (void)state;
    const pgev_statement statements[] = {{INSERT, PARAMS(pgev_list(1), pgev_int(1))},
                                         {"INSERT INTO ledger VALUES (2), (3)", NULL},
                                         {INSERT, PARAMS(pgev_list(1), pgev_int(1))}};
    assert_int_equal(
        fail_with(PGEV_E_CONSTRAINT_VIOLATION, pgev_batch(pool, statements, 3, on(NULL)))->index,
        3);
    assert_ledger("");
    pgev_call *call = succeed(pgev_batch(pool, statements, 2, on(NULL)));
    assert_int_equal(pgev_call_affected(call), 3);
    assert_int_equal(pgev_result_affected(pgev_call_result(call, 1)), 2);
    assert_ledger("1,2,3");
}

static void a_script_leaves_neither_state_nor_a_transaction(void **state) {
    (void)state;
    succeed(pgev_script(pool, "SET work_mem = '9MB'; INSERT INTO ledger VALUES (1)", on(NULL)));
    fail_with(PGEV_E_QUERY_FAILED,
              pgev_script(pool, "BEGIN; INSERT INTO ledger VALUES (2)", on(NULL)));
    assert_clean();
    assert_ledger("1");
}

static pgev_call *start_stall(void) {
    succeed(pgev_query(pool, "SELECT 1", NULL, on(NULL)));
    pgev_call *call =
        start(pgev_query(pool, "SELECT pg_sleep(60)", NULL, within(PGEV_NO_LIMIT, NULL)));
    fail_with(PGEV_E_TIMEOUT, pgev_query(pool, "SELECT 2", NULL, within(50, NULL)));
    return call;
}

static void a_cancelled_call_ends_once_and_a_freed_one_never_calls_back(void **state) {
    (void)state;
    pgev_call *stall = start_stall();
    drop(insert(NULL, 1));
    pgev_call_cancel(stall);
    pgev_call_cancel(stall);
    fail_with(PGEV_E_CANCELLED, stall);
    pgev_call_cancel(stall);
    drop(start_stall());
    assert_clean();
    assert_ledger("");
}

static void close_waits_for_accepted_calls_and_refuses_others(void **state) {
    (void)state;
    pgev_call *accepted = insert(NULL, 1), *closing = start(pgev_pool_close(pool, on(NULL)));
    fail_with(PGEV_E_CLOSED, insert(NULL, 2));
    succeed(closing);
    succeed(accepted);
    assert_ledger("1");
}

static void abort_fails_each_accepted_call_once(void **state) {
    (void)state;
    pgev_call *running = start_stall(), *queued = insert(NULL, 1);
    assert_int_equal(pgev_pool_abort(pool), 2);
    assert_int_equal(pgev_pool_abort(pool), 0);
    fail_with(PGEV_E_CLOSED, running);
    assert_false(fail_with(PGEV_E_CLOSED, queued)->maybe_applied);
    test_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
}

static void calls_and_results_outlive_their_pool(void **state) {
    (void)state;
    pgev_pool_free(pgev_pool_retain(pool));
    const char *text = text_of(NULL, "SELECT 'kept'");
    pgev_call *pending = insert(NULL, 1);
    reopen_pool(NULL, NULL);
    fail_with(PGEV_E_CLOSED, pending);
    assert_string_equal(text, "kept");
}

typedef struct heard {
    char log[128], notice[128];
    int passwords;
} heard;

static void hear_log(void *data, pgev_level level, const char *message) {
    heard *h = data;
    if (level == PGEV_ERROR)
        snprintf(h->log, sizeof h->log, "%s", message);
}

static void hear_notice(void *data, const char *severity, const pgev_error *notice) {
    heard *h = data;
    snprintf(h->notice, sizeof h->notice, "%s %s", severity, notice->message);
}

static char *give_password(void *data) {
    ((heard *)data)->passwords++;
    return strdup("secret");
}

static void hooks_get_log_lines_notices_and_password_requests(void **state) {
    (void)state;
    heard h = {0};
    const char *const settings[] = {"name", "bank", "async", "immediate", NULL};
    reopen_pool(
        &(pgev_hooks){
            .log = hear_log, .notice = hear_notice, .password = give_password, .data = &h},
        settings);
    assert_string_equal(pgev_pool_name(pool), "bank");
    assert_int_equal(pgev_pool_mode(pool), PGEV_MODE_IMMEDIATE);
    pgev_pool_log(pool, PGEV_ERROR, "a line");
    succeed(pgev_query(pool, "DO $$ BEGIN RAISE NOTICE 'hello'; END $$", NULL, on(NULL)));
    assert_non_null(strstr(h.log, "a line"));
    assert_string_equal(h.notice, "NOTICE hello");
    assert_int_equal(h.passwords, 1);
    pgev_pool_set_hooks(pool, &(pgev_hooks){0});
}

static uint64_t password_request;

static void give_password_now(pgev_call *call, void *data) {
    (void)data;
    pgev_call_free(call);
    pgev_pool_give_password(pool, password_request + 1, NULL); /* nobody asked for that one */
    pgev_pool_give_password(pool, password_request, "secret");
}

static void request_password(void *data, uint64_t request, bool blocking) {
    ((heard *)data)->passwords++;
    assert_int_equal(blocking, mode == BLOCKING);
    password_request = request;
    if (blocking)
        give_password_now(NULL, NULL);
    else
        assert_non_null(pgev_sleep(loop, 30, &(pgev_options){.done = give_password_now}));
}

static void a_password_may_be_given_later(void **state) {
    (void)state;
    heard h = {0};
    reopen_pool(&(pgev_hooks){.request_password = request_password, .data = &h}, NULL);
    pgev_call *call = succeed(pgev_query(pool, "SELECT 1", NULL, on(NULL)));
    assert_true(mode == BLOCKING || pgev_call_wait_ms(call) >= 30);
    assert_int_equal(h.passwords, 1);
    pgev_pool_give_password(pool, password_request, NULL); /* too late to matter */
    assert_string_equal(text_of(NULL, "SELECT 2"), "2");
    pgev_pool_set_hooks(pool, NULL);
}

static void free_everything(pgev_call *call, void *data) {
    pgev_call_free(call);
    pgev_pool_free(data);
}

static void a_callback_may_free_its_call_and_its_pool(void **state) {
    (void)state;
    pgev_options last = {.done = free_everything, .flags = mode == BLOCKING ? PGEV_BLOCKING : 0};
    pgev_pool *doomed = last.data = pool;
    pool = NULL;
    assert_non_null(pgev_query(doomed, "SELECT 1", NULL, &last));
    fail_with(PGEV_E_CLOSED, pgev_query(doomed, "SELECT pg_sleep(1)", NULL, on(NULL)));
    reopen_pool(NULL, NULL);
}

static void stop_loop(pgev_call *call, void *data) {
    pgev_call_free(call);
    pgev_loop_stop(data);
}

static void a_loop_runs_until_it_is_stopped_or_nothing_is_pending(void **state) {
    (void)state;
    pgev_loop *own = pgev_loop_new(NULL);
    pgev_call *endless = pgev_sleep(own, PGEV_NO_LIMIT, NULL), *later = pgev_sleep(own, 1e6, NULL);
    assert_non_null(pgev_sleep(own, 1, &(pgev_options){.done = stop_loop, .data = own}));
    pgev_loop_run(own);
    assert_true(pgev_loop_step(own));
    pgev_call_free(later);
    later = pgev_sleep(own, 1e6, &(pgev_options){.flags = PGEV_BACKGROUND});
    pgev_loop_run(own);
    pgev_call_free(later);
    assert_false(pgev_call_wait(endless));
    pgev_loop_free(own);
    pgev_call_free(endless);
}

static void another_event_loop_can_drive_a_query_by_descriptor(void **state) {
    (void)state;
    pgev_loop *own = pgev_loop_new(NULL);
    pgev_pool *db;
    assert_null(pgev_pool_new(own, pgev_config_new(), NULL, &db));
    struct pollfd watch = {.fd = pgev_loop_fd(own), .events = POLLIN};
    pgev_call *call = pgev_query(db, "SELECT 1", NULL, NULL);
    do
        assert_int_equal(poll(&watch, 1, 20000), 1);
    while (pgev_loop_step(own));
    assert_int_equal(pgev_call_affected(call), 1);
    pgev_loop_free(own);
    pgev_pool_free(db);
    pgev_call_free(call);
}

static void json_and_config_errors_belong_to_the_caller(void **state) {
    (void)state;
    static const char json[] = "[18446744073709551617,{\"a\":null}]";
    pgev_scratch *decoded = pgev_scratch_new(), *encoded = pgev_scratch_new();
    const pgev_value *value;
    const char *text;
    size_t size;
    assert_null(pgev_json_decode(json, strlen(json), decoded, &value));
    assert_null(pgev_json_encode(value, encoded, &text, &size));
    assert_int_equal(size, strlen(json));
    assert_memory_equal(text, json, size);
    pgev_scratch_trim(decoded);

    pgev_config *config = pgev_config_new();
    pgev_error *errors[] = {pgev_json_decode("[", 1, decoded, &value),
                            pgev_config_set(config, "pool_size", "0")};
    assert_int_equal(errors[0]->code, PGEV_E_DECODE_FAILED);
    assert_non_null(strstr(errors[1]->message, "pool_size"));
    pgev_error_free(errors[0]);
    pgev_error_free(errors[1]);
    pgev_config_free(config);
    pgev_scratch_free(decoded);
    pgev_scratch_free(encoded);
    assert_int_equal(strspn(pgev_version(), "0123456789."), strlen(pgev_version()));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(values_of_each_kind_come_back_as_they_went),
        TEST(arguments_are_copied_before_submit_returns),
        TEST(flags_drop_the_rows_or_skip_the_cache),
        TEST(a_server_error_has_its_fields),
        TEST(a_refused_call_has_its_error_at_once_and_its_callback_later),
        TEST(a_batch_is_all_or_nothing),
        TEST(a_script_leaves_neither_state_nor_a_transaction),
        TEST(a_cancelled_call_ends_once_and_a_freed_one_never_calls_back),
        TEST(close_waits_for_accepted_calls_and_refuses_others),
        TEST(abort_fails_each_accepted_call_once),
        TEST(calls_and_results_outlive_their_pool),
        TEST(hooks_get_log_lines_notices_and_password_requests),
        TEST(a_password_may_be_given_later),
        TEST(a_callback_may_free_its_call_and_its_pool),
        TEST(a_loop_runs_until_it_is_stopped_or_nothing_is_pending),
        TEST(another_event_loop_can_drive_a_query_by_descriptor),
        TEST(json_and_config_errors_belong_to_the_caller),
    };
    return run_in_each_mode(tests, sizeof tests / sizeof *tests);
}
