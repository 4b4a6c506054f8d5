#include "fuzz/laws.h"
#include "sql/merge.h"
#include "sql/quote.h"
#include "sql/scan.h"
#include "support.h"
#include "values.h"

static void rewrites(sql_style style, const char *sql, const char *sent, size_t count) {
    sql_scan scan;
    assert_null(sql_scan_text(sql, style, &scan));
    assert_string_equal(scan.text, sent ? sent : sql);
    assert_int_equal(scan.count, count);
    sql_scan_free(&scan);
}

static void refuses(sql_style style, const char *sql, const char *reason) {
    sql_scan scan;
    pgev_error *error = sql_scan_text(sql, style, &scan);
    assert_non_null(error);
    assert_int_equal(error->code, PGEV_E_INVALID_PARAMETER);
    assert_non_null(strstr(error->message, reason));
    assert_null(scan.text);
    pgev_error_free(error);
}

static char *repeated(const char *start, const char *piece, size_t times) {
    buf text = {0};
    buf_text(&text, start);
    while (times--)
        buf_printf(&text, piece, times);
    return buf_string(&text);
}

static void question_marks_are_numbered_and_kept_apart_from_their_neighbours(void **state) {
    (void)state;
    rewrites(SQL_POSITIONAL, "", NULL, 0);
    rewrites(SQL_POSITIONAL, "SELECT ?,?::int", "SELECT $1,$2::int", 2);
    rewrites(SQL_POSITIONAL, "SELECT 1 LIMIT?OFFSET?", "SELECT 1 LIMIT $1 OFFSET $2", 2);
    rewrites(SQL_POSITIONAL, "SELECT ?||'x', ?1, é?", "SELECT $1||'x', $2 1, é $3", 3);
    rewrites(SQL_POSITIONAL, "j ?? ?, j ?\?| a, j ???", "j ? $1, j ?| a, j ?$2", 2);
}

static void strings_names_and_comments_hide_question_marks(void **state) {
    (void)state;
    const char *const hidden[] = {
        "'a''?'",   "E'b\\'?'",      "e'a' -- ?\n '\\'?'", "\"d\"\"?\"",   "/* ? /* ? */ it's ? */",
        "/*/ ? */", "-- it's ?\r",   "$$ ' ? $$",          "$a$ $$ ? $a$", "$é1$ $é$ ? $$é1$",
        "'c\\'",    "date'c\\'",     "E'a' 'b\\'",         "a$b$",         "a$1",
        "U&'\\?'",  "1+-- '\n2 '$1'"};
    for (size_t i = 0; i < sizeof hidden / sizeof *hidden; i++) {
        char sql[80];
        char sent[80];
        (void)snprintf(sql, sizeof sql, "%s ?", hidden[i]);
        (void)snprintf(sent, sizeof sent, "%s $1", hidden[i]);
        rewrites(SQL_POSITIONAL, sql, sent, 1);
    }
}

static void what_is_left_open_runs_to_the_end(void **state) {
    (void)state;
    const char *const open[] = {"' ?", "E'? \\", "\" ?", "/* /* */ ?", "$a$ ? $a", "-- ?"};
    for (size_t i = 0; i < sizeof open / sizeof *open; i++)
        rewrites(SQL_POSITIONAL, open[i], NULL, 0);
}

static void sql_with_dollar_numbers_is_sent_unchanged(void **state) {
    (void)state;
    rewrites(SQL_POSITIONAL, "SELECT j ? $2, j ?? $1, $2", NULL, 2);
    rewrites(SQL_POSITIONAL, "PREPARE p AS SELECT $1", NULL, 0);
    rewrites(SQL_POSITIONAL, "CREATE OR REPLACE FUNCTION f(int) RETURNS int RETURN $1", NULL, 0);
}

static void a_repeated_name_is_one_parameter(void **state) {
    (void)state;
    sql_scan scan;
    assert_null(sql_scan_text("SELECT :uid, :Uid, :uid::int LIMIT:é_2", SQL_NAMED, &scan));
    assert_string_equal(scan.text, "SELECT $1, $2, $1::int LIMIT $3");
    assert_int_equal(scan.count, 3);
    assert_string_equal(scan.names[0], "uid");
    assert_string_equal(scan.names[1], "Uid");
    assert_string_equal(scan.names[2], "é_2");
    sql_scan_free(&scan);
}

static void casts_and_slices_are_not_names(void **state) {
    (void)state;
    rewrites(SQL_NAMED, "a::int, a[1:n], a[lo : hi], a[lo:hi], a[f(x):n], a[b[1]:n]", NULL, 0);
    rewrites(SQL_NAMED, "a[:E'\\' :b']", NULL, 0);
    rewrites(SQL_NAMED, "f(a := 1), ':a', json_object('k':v)", NULL, 0);
    rewrites(SQL_NAMED, "a[:i], a[1: :j], a[:i:n], a[f(:j)]", "a[$1], a[1: $2], a[$1:n], a[f($2)]",
             2);
    rewrites(SQL_NAMED, "ARRAY[:a, CASE WHEN :b THEN :a END]",
             "ARRAY[$1, CASE WHEN $2 THEN $1 END]", 2);
    rewrites(SQL_NAMED, "DISTINCT ON (a) :b, j ?? :k", "DISTINCT ON (a) $1, j ? $2", 2);
    rewrites(SQL_POSITIONAL, "SELECT :a", NULL, 0);
}

static void names_do_not_mix_with_other_placeholders(void **state) {
    (void)state;
    refuses(SQL_NAMED, "SELECT :a, ?", "has a ?");
    refuses(SQL_NAMED, "SELECT :a, $1", "has a $n");
}

static void a_statement_takes_65535_parameters_and_no_more(void **state) {
    (void)state;
    const char *const pieces[] = {[SQL_POSITIONAL] = "?,", [SQL_NAMED] = ":n%zu,"};
    for (sql_style style = SQL_POSITIONAL; style <= SQL_NAMED; style++) {
        sql_scan scan;
        char *most = repeated("", pieces[style], PGEV_MAX_PARAMS);
        char *over = repeated("", pieces[style], PGEV_MAX_PARAMS + 1);
        assert_null(sql_scan_text(most, style, &scan));
        assert_int_equal(scan.count, PGEV_MAX_PARAMS);
        refuses(style, over, "65535");
        sql_scan_free(&scan);
        free(most);
        free(over);
    }
    refuses(SQL_POSITIONAL, "SELECT $18446744073709551617", "65535");
}

/* If one took quadratic time, the suite would run into its time limit. */
static void long_repeats_are_scanned_in_linear_time(void **state) {
    (void)state;
    const char *const pieces[] = {"(",    "/*", "set_config(", "$a", "E''\n",
                                  "set ", "a.", "set local;",  "[:a"};
    for (size_t i = 0; i < sizeof pieces / sizeof *pieces; i++) {
        sql_scan scan;
        char *sql = repeated("", pieces[i], 300000);
        assert_null(sql_scan_text(sql, SQL_NAMED, &scan));
        sql_scan_free(&scan);
        free(sql);
    }
}

static void an_error_position_points_into_the_callers_text(void **state) {
    (void)state;
    /* Sent as: 'é' LIMIT $1 x ? y */
    const int source[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 11, 12, 13, 14, 16, 17, 18};
    for (int i = 0; i < (int)(sizeof source / sizeof *source); i++)
        assert_int_equal(sql_source_position("'é' LIMIT? x ?? y", SQL_POSITIONAL, i + 1),
                         source[i]);
    assert_int_equal(sql_source_position(":naïve x", SQL_NAMED, 4), 8);
    assert_int_equal(sql_source_position("? $1 x", SQL_POSITIONAL, 6), 6);
    assert_int_equal(sql_source_position("? x", SQL_VERBATIM, 3), 3);
    assert_int_equal(sql_source_position("? x", SQL_POSITIONAL, 0), 0);
}

static void quoted_text_stays_text(void **state) {
    (void)state;
    buf out = {0};
    sql_quote_identifier(&out, "a\"b\\'");
    sql_quote_literal(&out, "it's");
    sql_quote_literal(&out, "\\'");
    assert_string_equal(buf_string(&out), "\"a\"\"b\\'\"'it''s' E'\\\\'''");
    buf_free(&out);
}

static bool merges(const char *sql) {
    buf out = {0};
    bool by_equality;
    bool merged = sql_write_merged(&out, sql, 1, &by_equality);
    buf_free(&out);
    return merged;
}

static void merging_never_joins_two_statements(void **state) {
    (void)state;
    assert_true(merges("SELECT 1 WHERE 1 = $1; ; -- done"));
    assert_false(merges("SELECT 1 WHERE 1 = $1; + 1"));
    assert_false(merges("SELECT E'a';\n'\\'' WHERE 1 = $1"));
}

static void merging_reads_nothing_before_the_text(void **state) {
    (void)state;
    const char *after_an_operator = "<= $1";
    buf out = {0};
    bool by_equality;
    assert_true(sql_write_merged(&out, after_an_operator + 1, 1, &by_equality));
    assert_true(by_equality);
    buf_free(&out);
}

static void random_sql_keeps_the_scanners_laws(void **state) {
    (void)state;
    const char *const pieces[] = {"?", ":", "a",  "e",    "'",     "\"",      "\\",    "$",  "1",
                                  "(", ")", "[",  "]",    "/*",    "*/",      "--",    "\n", " ",
                                  ";", ".", "é ", "now(", "into ", "update ", "temp ", NULL};
    try_mixtures(scan_laws, test_seed(), "select ", pieces);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(question_marks_are_numbered_and_kept_apart_from_their_neighbours),
        cmocka_unit_test(strings_names_and_comments_hide_question_marks),
        cmocka_unit_test(what_is_left_open_runs_to_the_end),
        cmocka_unit_test(sql_with_dollar_numbers_is_sent_unchanged),
        cmocka_unit_test(a_repeated_name_is_one_parameter),
        cmocka_unit_test(casts_and_slices_are_not_names),
        cmocka_unit_test(names_do_not_mix_with_other_placeholders),
        cmocka_unit_test(a_statement_takes_65535_parameters_and_no_more),
        cmocka_unit_test(long_repeats_are_scanned_in_linear_time),
        cmocka_unit_test(an_error_position_points_into_the_callers_text),
        cmocka_unit_test(quoted_text_stays_text),
        cmocka_unit_test(merging_never_joins_two_statements),
        cmocka_unit_test(merging_reads_nothing_before_the_text),
        cmocka_unit_test(random_sql_keeps_the_scanners_laws),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
