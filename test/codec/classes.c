#include <string.h>

#include "sql/scan.h"
#include "sql/words.h"
#include "support.h"

enum {
    ALONE = SQL_PLANNED,
    PIPELINED = ALONE | SQL_SHAREABLE,
    GROUPED = PIPELINED | SQL_PURE,
    DDL = SQL_DDL | SQL_RENAMES,
    OUTSIDE = SQL_OUTSIDE | SQL_COMMITS,
    RENAMES_SESSION = SQL_SESSION | SQL_RENAMES
};

/* Each statement has just these flags, and a refusal that names `advice`, or none. */
#define CLASS(flags, advice, ...) check_class(flags, advice, (const char *[]){__VA_ARGS__, NULL})

static void check_class(unsigned flags, const char *advice, const char *const *statements) {
    for (; *statements; statements++) {
        sql_scan scan;
        assert_null(sql_scan_text(*statements, SQL_POSITIONAL, &scan));
        bool advised = advice ? scan.refusal && strstr(scan.refusal, advice) : !scan.refusal;
        if (scan.flags != flags || !advised)
            fail_msg("%s: flags %#x, not %#x; %s", *statements, scan.flags, flags,
                     scan.refusal ? scan.refusal : "no refusal");
        sql_scan_free(&scan);
    }
}

static void everyday_reads_may_be_grouped(void **state) {
    (void)state;
    CLASS(
        GROUPED, NULL, "select 1;", "; /* begin */ ((SELECT 1)) UNION ALL (TABLE t);;",
        "VALUES (1), (2)", "SELECT * FROM t WHERE a IN (?, ?) AND (b = ANY(?) OR NOT (c))",
        "SELECT ?::numeric(10,2), CAST(a AS varchar(3)), b::character varying(3)",
        "SELECT COUNT(*) FILTER (WHERE a), rank() OVER (PARTITION BY (a) ORDER BY (b)) FROM t",
        "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY a), coalesce(max(a), 0) FROM t",
        "SELECT * FROM unnest(?) u(a) JOIN (VALUES (1)) AS v(a) USING (a)",
        "SELECT * FROM unnest(?) WITH ORDINALITY u(a, n), LATERAL (SELECT 1) l",
        "WITH RECURSIVE a(x) AS (SELECT 1), b(y) AS (TABLE a) SELECT * FROM b",
        "WITH a(x) AS NOT MATERIALIZED (SELECT 1), b(y) AS (TABLE a) SELECT * FROM b",
        "SELECT DISTINCT ON (a) lower(b), EXISTS (SELECT 1), extract(year FROM d) FROM s.t",
        "SELECT 'debit(), unknown', \"update\", t.into, 1 AS into, temp, temp x FROM t -- FOR UPDATE");
}

static void writes_locks_and_harmless_functions_are_only_pipelined(void **state) {
    (void)state;
    CLASS(PIPELINED, NULL, "INSERT INTO t (a) VALUES (?) ON CONFLICT (a) DO NOTHING",
          "INSERT INTO \"s\".\"t\"(a) SELECT 1 RETURNING (a)", "INSERT INTO temp VALUES (1)",
          "INSERT INTO temp AS x (a) VALUES (1)", "UPDATE t SET (a, b) = (1, now())",
          "DELETE FROM t WHERE a = ?",
          "MERGE INTO t USING (SELECT 1) s ON (true) WHEN NOT MATCHED THEN INSERT (a) VALUES (1)",
          "WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", "SELECT 1 FROM t FOR UPDATE",
          "SELECT 1 FROM t FOR KEY SHARE", "SELECT now()", "SELECT CURRENT_TIMESTAMP",
          "SELECT current_user", "SELECT nextval('s')", "SELECT pg_sleep(1)",
          "SELECT pg_notify(?, ?)", "SELECT current_setting('a')",
          "SELECT pg_advisory_xact_lock(1)");
}

static void a_function_that_is_not_known_runs_alone(void **state) {
    (void)state;
    CLASS(ALONE, NULL, "SELECT debit(1)", "SELECT debit /* c */ (1)", "SELECT s.lower(a)",
          "SELECT \"lower\"(a)", "SELECT lower(debit(1))", "SELECT s.values(1)",
          "SELECT DISTINCT ON (a) debit(a) FROM t", "SELECT DISTINCT ON (a) s.debit(a) FROM t",
          "SELECT * FROM json_to_record(j) AS (a int), debit(1) AS (b int)",
          "WITH a AS (SELECT 1) SELECT (1), debit(1)", "SELECT filter(1)", "SELECT conflict(1)",
          "SELECT 1. + debit(1)", "SELECT setval('s', 1)", "INSERT INTO t VALUES (debit(1))",
          "SELECT a_function_whose_name_is_longer_than_any_built_in(1)");
}

static void other_commands_and_several_statements_share_nothing(void **state) {
    (void)state;
    CLASS(0, NULL, "", "-- nothing", "SELECT 1; SELECT 2", "SHOW ALL", "EXPLAIN SELECT 1",
          "TRUNCATE t", "LOCK t", "NOTIFY c", "FETCH 10 FROM c", "CLOSE c", "ANALYZE t",
          "REFRESH MATERIALIZED VIEW CONCURRENTLY v", "COPY t TO '/f'", "(",
          "COPY (SELECT 1 FROM stdin) TO '/f'");
    CLASS(SQL_COMMITS, NULL, "CALL p()");
    CLASS(DDL | SQL_SESSION | SQL_COMMITS, NULL, "DO $$ BEGIN END $$");
}

static void a_literal_that_names_the_present_is_not_prepared(void **state) {
    (void)state;
    CLASS(0, NULL, "SELECT 'now'::timestamptz", "DELETE FROM t WHERE at < '04:00 Today'");
}

static void transaction_control_points_to_transaction(void **state) {
    (void)state;
    CLASS(SQL_TRANSACTION, "db:transaction", "begin", "/* c */ START TRANSACTION", "COMMIT", "END",
          "ABORT", "ROLLBACK WORK AND CHAIN", "PREPARE TRANSACTION 'x'", "SELECT 1; COMMIT");
    CLASS(0, "tx:transaction", "SAVEPOINT s", "RELEASE s", "ROLLBACK TO s",
          "ROLLBACK TRANSACTION TO SAVEPOINT s");
}

static void session_commands_name_what_to_use_instead(void **state) {
    (void)state;
    CLASS(SQL_SESSION, "settings option", "SET work_mem = 100", "SET SESSION app.role = 'a'");
    CLASS(RENAMES_SESSION, "db:connection", "SET search_path = a", "SET \"search_path\" TO a",
          "SET ROLE r", "SET SESSION AUTHORIZATION r", "SET TIME ZONE 'UTC'", "DEALLOCATE ALL");
    CLASS(0, "db:transaction", "SET LOCAL work_mem = 100", "SET CONSTRAINTS ALL DEFERRED",
          "SET TRANSACTION READ ONLY");
    CLASS(SQL_RENAMES, "db:transaction", "SET LOCAL ROLE r", "SET LOCAL SCHEMA 'a'");
    CLASS(RENAMES_SESSION | SQL_RESETS, "db:connection", "RESET ALL", "DISCARD TEMP");
    CLASS(RENAMES_SESSION | SQL_RESETS | OUTSIDE, "db:connection", "DISCARD ALL");
    CLASS(SQL_SESSION, "db:listen", "LISTEN c", "UNLISTEN *");
    CLASS(SQL_SESSION, "db:connection", "PREPARE p AS SELECT 1", "EXECUTE p", "LOAD 'x'");
    CLASS(0, "db:cursor", "DECLARE c CURSOR WITHOUT HOLD FOR SELECT 1");
    CLASS(SQL_SESSION, "db:cursor", "DECLARE c CURSOR WITH HOLD FOR SELECT 1");
    CLASS(SQL_COPY_IN, "db:copy_from", "COPY t (a) FROM STDIN (FORMAT csv)", "copy t from stdout");
    CLASS(SQL_COPY_OUT, "db:copy_to", "COPY (SELECT 1 FROM t) TO STDOUT");
}

static void temporary_objects_are_seen_however_they_are_made(void **state) {
    (void)state;
    CLASS(RENAMES_SESSION, "temporary", "CREATE TEMP TABLE t ()", "create temporary sequence s",
          "CREATE GLOBAL TEMPORARY TABLE t ()", "CREATE OR REPLACE TEMP VIEW v AS SELECT 1",
          "CREATE OR REPLACE LOCAL TEMP VIEW v AS SELECT 1", "SELECT 1 INTO TEMP t",
          "SELECT 1 INTO LOCAL TEMP TABLE t", "EXPLAIN ANALYZE CREATE TEMP TABLE t AS SELECT 1");
    CLASS(DDL | SQL_SESSION, "temporary", "CREATE TABLE pg_temp.t ()",
          "CREATE TABLE \"pg_temp\" . t ()");
}

static void session_locks_are_refused_however_they_are_spelled(void **state) {
    (void)state;
    CLASS(ALONE | SQL_SESSION, "db:connection", "SELECT pg_advisory_lock(1)",
          "SELECT pg_catalog.PG_TRY_ADVISORY_LOCK_SHARED (1)", "SELECT \"pg_advisory_unlock\"(1)");
}

static void set_config_is_local_only_with_a_literal_true(void **state) {
    (void)state;
    CLASS(ALONE, NULL, "SELECT set_config('app.uid', lower(?), TRUE)");
    CLASS(ALONE | SQL_RENAMES, NULL, "SELECT set_config('Search_Path', ?, true)",
          "SELECT set_config(?, ?, true)", "SELECT set_config('ro' || 'le', ?, true)");
    CLASS(ALONE | SQL_SESSION, NULL, "SELECT set_config('app.uid', ?, false)",
          "SELECT pg_catalog.set_config('app.uid', ?, ?)", "SELECT set_config('a.b', ?, NOT true)",
          "SELECT set_config('a.b', set_config('a.c', '', false), true)", "SELECT setseed(0)");
    CLASS(ALONE | RENAMES_SESSION, NULL, "UPDATE pg_catalog.pg_settings SET setting = 'a'");
}

static void ddl_is_seen_and_its_bodies_are_not_statements(void **state) {
    (void)state;
    CLASS(DDL, NULL, "CREATE TABLE temp (temp int)", "ALTER TABLE t ADD temp int", "DROP TABLE t",
          "GRANT TEMP ON DATABASE d TO r", "SELECT 1 INTO t", "SELECT 1. INTO temp FROM t",
          "ALTER DATABASE d SET search_path = a", "ALTER TABLE t SET TABLESPACE s",
          "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)",
          "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; END");
    CLASS(DDL | SQL_TRANSACTION, "db:transaction",
          "CREATE PROCEDURE p() BEGIN ATOMIC SELECT 1; END; END");
}

static void some_commands_cannot_run_in_a_transaction(void **state) {
    (void)state;
    CLASS(OUTSIDE, NULL, "VACUUM (FULL) t", "REINDEX SCHEMA s", "CLUSTER", "COMMIT PREPARED 'x'");
    CLASS(OUTSIDE | DDL, NULL, "CREATE UNIQUE INDEX CONCURRENTLY ON t (a)", "CREATE DATABASE d",
          "DROP INDEX CONCURRENTLY i", "ALTER SYSTEM RESET ALL",
          "ALTER DATABASE d SET TABLESPACE s", "ALTER TABLE t DETACH PARTITION p CONCURRENTLY");
}

static void a_named_placeholder_is_not_taken_for_a_keyword(void **state) {
    (void)state;
    sql_scan scan;
    assert_null(sql_scan_text("SELECT :into, :user", SQL_NAMED, &scan));
    assert_int_equal(scan.flags, GROUPED);
    sql_scan_free(&scan);
}

static const char *words_where(const char *words, const char *condition) {
    return test_shell("\"$PGEV_PG_BIN/psql\" -XAtc \"SELECT w FROM string_to_table('%s', ' ') w "
                      "WHERE %s\"",
                      words, condition);
}

static void the_server_agrees_with_the_lists_of_functions(void **state) {
    (void)state;
    assert_string_equal(words_where(PURE_FUNCTIONS,
                                    "(SELECT bool_or(provolatile = 'v') FROM pg_proc "
                                    "WHERE proname = w) IS NOT false"),
                        "");
    const char *unknown = "w NOT IN (SELECT proname FROM pg_proc) AND w !~ '^uuidv' AND "
                          "w NOT IN (SELECT word FROM pg_get_keywords())";
    assert_string_equal(words_where(HARMLESS_FUNCTIONS, unknown), "");
    assert_string_equal(words_where(SESSION_LOCK_FUNCTIONS, unknown), "");
    assert_string_equal(words_where(SYNTAX_WORDS, unknown), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everyday_reads_may_be_grouped),
        cmocka_unit_test(writes_locks_and_harmless_functions_are_only_pipelined),
        cmocka_unit_test(a_function_that_is_not_known_runs_alone),
        cmocka_unit_test(other_commands_and_several_statements_share_nothing),
        cmocka_unit_test(a_literal_that_names_the_present_is_not_prepared),
        cmocka_unit_test(transaction_control_points_to_transaction),
        cmocka_unit_test(session_commands_name_what_to_use_instead),
        cmocka_unit_test(temporary_objects_are_seen_however_they_are_made),
        cmocka_unit_test(session_locks_are_refused_however_they_are_spelled),
        cmocka_unit_test(set_config_is_local_only_with_a_literal_true),
        cmocka_unit_test(ddl_is_seen_and_its_bodies_are_not_statements),
        cmocka_unit_test(some_commands_cannot_run_in_a_transaction),
        cmocka_unit_test(a_named_placeholder_is_not_taken_for_a_keyword),
        cmocka_unit_test(the_server_agrees_with_the_lists_of_functions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
