/* pgev.h: seconds, hstores, composites, tags and the encode hook. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../flows/fixture.h"

static pgev_scratch *scratch;

static const pgev_value *row_of(const char *sql, const pgev_value *params) {
    const pgev_value *values;
    const pgev_result *result =
        pgev_call_result(succeed(pgev_query(pool, sql, params, on(NULL))), 0);
    assert_null(pgev_result_row(result, 0, scratch, &values));
    return values;
}

static void assert_text(const pgev_value *value, const char *text) {
    assert_int_equal(value->kind, PGEV_STRING);
    assert_int_equal(value->size, strlen(text));
    assert_memory_equal(value->as.bytes, text, value->size);
}

static void numbers_are_literals_and_seconds(void **state) {
    (void)state;
    reopen_pool(NULL, (const char *[]){"decode.timestamptz", "epoch", NULL});
    for (int run = 0; run < 2; run++) {
        const pgev_value *row =
            row_of("SELECT greatest(?, ?), ?::timestamptz, to_timestamp(1798761101)",
                   PARAMS(pgev_list(3), pgev_int(9), pgev_int(10), pgev_float(-1.25)));
        assert_true(row[0].kind == PGEV_INT && row[0].as.integer == 10);
        assert_true(row[1].kind == PGEV_FLOAT && row[1].as.real == -1.25);
        assert_true(row[2].kind == PGEV_INT && row[2].as.integer == 1798761101);
    }
}

static void maps_are_hstores_and_composites(void **state) {
    (void)state;
    succeed(pgev_script(pool,
                        "CREATE EXTENSION IF NOT EXISTS hstore; DROP TYPE IF EXISTS item;"
                        "CREATE TYPE item AS (n int, attrs hstore)",
                        on(NULL)));
    reopen_pool(NULL, (const char *[]){"decode.hstore", "table", "decode.item", "table", NULL});
    const pgev_value *item =
        row_of("SELECT ?::item", PARAMS(pgev_list(1), pgev_map(1), pgev_text("attrs"), pgev_map(1),
                                        pgev_text("k"), pgev_null()));
    assert_true(item[0].kind == PGEV_MAP && item[0].size == 1);
    assert_text(&item[1], "attrs");
    assert_true(item[2].kind == PGEV_MAP && item[2].size == 1 && item[4].kind == PGEV_NULL);
    assert_text(&item[3], "k");
}

static void tags_name_the_key_that_asked_for_text(void **state) {
    (void)state;
    reopen_pool(NULL, (const char *[]){"decode.bigint", "text", NULL});
    assert_text(row_of("SELECT 7::int8", NULL), "7");
    pgev_scratch_tag(scratch, true);
    const pgev_value *row = row_of("SELECT 7::int8, 8", NULL);
    pgev_scratch_tag(scratch, false);
    assert_int_equal(row->kind, PGEV_TAGGED);
    assert_string_equal(row->as.bytes, "bigint");
    assert_text(row + 1, "7");
    assert_int_equal(pgev_value_next(row)->as.integer, 8);
}

static char *encode_point(void *data, const char *key, const pgev_value *value, bool *failed) {
    char text[64];
    assert_string_equal(key, data);
    *failed = value->kind != PGEV_LIST;
    if (!*failed)
        (void)snprintf(text, sizeof text, "(%d,%d)", (int)value[1].as.integer,
                       (int)value[2].as.integer);
    return strdup(*failed ? "a point is a pair" : text);
}

static void the_encode_hook_gives_a_text_or_a_reason(void **state) {
    (void)state;
    reopen_pool(&(pgev_hooks){.encode = encode_point, .data = "point"},
                (const char *[]){"encode.point", "hook", NULL});
    for (int run = 0; run < 2; run++) {
        assert_text(
            row_of("SELECT ?::point", PARAMS(pgev_list(1), pgev_list(2), pgev_int(1), pgev_int(2))),
            "(1,2)");
        pgev_call *call =
            pgev_query(pool, "SELECT ?::point", PARAMS(pgev_list(1), pgev_int(1)), on(NULL));
        const pgev_error *error = fail_with(PGEV_E_INVALID_PARAMETER, call);
        assert_string_equal(error->message, "parameter 1: a point is a pair");
        assert_string_equal(error->sql, "SELECT ?::point");
    }
    pgev_pool_set_hooks(pool, NULL);
    fail_with(PGEV_E_INVALID_PARAMETER,
              pgev_query(pool, "SELECT ?::point", PARAMS(pgev_list(1), pgev_int(1)), on(NULL)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(numbers_are_literals_and_seconds),
        TEST(maps_are_hstores_and_composites),
        TEST(tags_name_the_key_that_asked_for_text),
        TEST(the_encode_hook_gives_a_text_or_a_reason),
    };
    scratch = pgev_scratch_new();
    int failed = run_in_each_mode(tests, sizeof tests / sizeof *tests);
    pgev_scratch_free(scratch);
    return failed;
}
