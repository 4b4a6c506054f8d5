/* pgev.h: settings for one call, and looking at statements. */
#include "../flows/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WHO "SELECT concat_ws('/', current_user, nullif(current_setting('app.tenant', true), ''))"
#define TENANT(id)                                                                           \
    PARAMS(pgev_map(2), pgev_text("role"), pgev_text("pg_monitor"), pgev_text("app.tenant"), \
           pgev_int(id))

static pgev_options *with(const pgev_value *settings, pgev_lease *lease) {
    pgev_options *options = on(lease);
    options->settings = settings;
    options->flags |= PGEV_AS_TEXT;
    return options;
}

static void assert_who(pgev_call *call, const char *who) {
    assert_string_equal(pgev_result_text(pgev_call_result(succeed(call), 0), 0, 0), who);
}

static void settings_are_copied_and_hold_for_one_call(void **state) {
    (void)state;
    char tenant[] = "7";
    pgev_value settings[] = {pgev_map(1), pgev_text("app.tenant"), pgev_text(tenant)};
    pgev_call *call = pgev_query(pool, WHO, NULL, with(settings, NULL));
    tenant[0] = '8';
    assert_who(call, "pgev/7");
    assert_string_equal(text_of(NULL, WHO), "pgev");
}

static void a_lease_has_its_settings_under_those_of_each_call(void **state) {
    (void)state;
    for (int is_bare = 0; is_bare < 2; is_bare++) {
        pgev_lease *lease =
            pgev_call_take_lease(succeed(is_bare ? pgev_acquire(pool, with(TENANT(1), NULL))
                                                 : pgev_begin(pool, NULL, with(TENANT(1), NULL))));
        assert_who(
            pgev_query(pool, WHO, NULL,
                       with(PARAMS(pgev_map(1), pgev_text("APP.TENANT"), pgev_int(2)), lease)),
            "pg_monitor/2");
        assert_string_equal(text_of(lease, WHO), "pg_monitor/1");
        fail_with(PGEV_E_MISUSE, pgev_script(pool, "SELECT 1", with(TENANT(3), lease)));
        pgev_lease_free(lease);
        assert_string_equal(text_of(NULL, WHO), "pgev");
    }
}

static void a_savepoint_takes_no_other_settings(void **state) {
    (void)state;
    pgev_lease *lease = begin(NULL);
    fail_with(PGEV_E_MISUSE, pgev_begin(pool, NULL, with(TENANT(1), lease)));
    pgev_lease_free(lease);
}

static void settings_of_a_wrong_shape_are_refused(void **state) {
    (void)state;
    fail_with(PGEV_E_MISUSE, pgev_query(pool, WHO, NULL, with(PARAMS(pgev_list(0)), NULL)));
    fail_with(PGEV_E_MISUSE, pgev_query(pool, WHO, NULL,
                                        with(PARAMS(pgev_map(1), pgev_int(1), pgev_int(1)), NULL)));
    fail_with(PGEV_E_INVALID_PARAMETER,
              pgev_query(pool, WHO, NULL,
                         with(PARAMS(pgev_map(1), pgev_text("role"), pgev_null()), NULL)));

    char names[PGEV_MAX_SETTINGS + 1][16];
    pgev_value many[1 + 2 * (PGEV_MAX_SETTINGS + 1)] = {pgev_map(PGEV_MAX_SETTINGS + 1)};
    for (int i = 0; i <= PGEV_MAX_SETTINGS; i++) {
        (void)snprintf(names[i], sizeof names[i], "app.n%d", i);
        many[1 + 2 * i] = many[2 + 2 * i] = pgev_text(names[i]);
    }
    fail_with(PGEV_E_MISUSE, pgev_query(pool, WHO, NULL, with(many, NULL)));
    many[0].size--;
    assert_who(pgev_query(pool, WHO, NULL, with(many, NULL)), "pgev");
}

static void describe_gives_names_and_types(void **state) {
    (void)state;
    const pgev_description *shape = pgev_call_description(succeed(
        pgev_describe(pool, "SELECT ?::int8[] AS ids, ?::date AS day, 1 AS one", on(NULL))));
    assert_true(shape->parameters == 2 && shape->columns == 3);
    assert_string_equal(shape->parameter_types[0], "int8[]");
    assert_string_equal(shape->column_names[1], "day");
    assert_string_equal(shape->column_types[2], "int4");

    pgev_call *failed = finish(pgev_describe(pool, "SELECT nope", on(NULL)));
    assert_string_equal(pgev_call_error(failed)->sqlstate, "42703");
    assert_null(pgev_call_description(failed));
    assert_null(pgev_call_description(succeed(pgev_classify(pool, "SELECT 1", on(NULL)))));
    fail_with(PGEV_E_SYNTAX_ERROR, pgev_classify(pool, "SELECT nope", on(NULL)));
}

static void *allocate(void *succeeds, size_t size) {
    return *(bool *)succeeds ? malloc(size) : NULL;
}

static void the_reports_on_statements_outlast_the_cache(void **state) {
    (void)state;
    size_t count;
    succeed(insert(NULL, 1));
    fail_with(PGEV_E_CONSTRAINT_VIOLATION, insert(NULL, 1));
    assert_null(pgev_pool_statements(pool, &count, allocate, &(bool){false}));
    pgev_statement_report *reports = pgev_pool_statements(pool, &count, allocate, &(bool){true});
    pgev_pool_flush_statements(pool);
    assert_int_equal(count, 1);
    assert_string_equal(reports->sql, INSERT);
    assert_true(reports->calls == 2 && reports->errors == 1 && reports->total_ms > 0);
    assert_int_equal(stats().statement_miss_total, 1);
    free(reports);
}

static void note_label(void *found, pgev_level level, const char *message) {
    (void)level;
    *(bool *)found |= strstr(message, "slow call shop\\nbuy: ") != NULL;
}

static void the_slow_log_has_the_label(void **state) {
    (void)state;
    static bool found;
    found = false;
    assert_false(pgev_pool_logs_slow_calls(pool));
    reopen_pool(&(pgev_hooks){.log = note_label, .data = &found},
                (const char *[]){"slow_query_ms", "1", NULL});
    assert_true(pgev_pool_logs_slow_calls(pool));
    pgev_options *options = on(NULL);
    options->label = "shop\nbuy";
    succeed(pgev_query(pool, "SELECT pg_sleep(0.01)", NULL, options));
    nap();
    assert_true(found);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(settings_are_copied_and_hold_for_one_call),
        TEST(a_lease_has_its_settings_under_those_of_each_call),
        TEST(a_savepoint_takes_no_other_settings),
        TEST(settings_of_a_wrong_shape_are_refused),
        TEST(describe_gives_names_and_types),
        TEST(the_reports_on_statements_outlast_the_cache),
        TEST(the_slow_log_has_the_label),
    };
    return run_in_each_mode(tests, sizeof tests / sizeof *tests);
}
