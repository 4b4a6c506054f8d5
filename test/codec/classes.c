#include <string.h>

#include "sql/scan.h"
#include "support.h"

enum {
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

static void reads_and_writes_are_planned_whatever_they_call(void **state) {
    (void)state;
    CLASS(
        SQL_PLANNED, NULL, "select 1;", "; /* begin */ ((SELECT 1)) UNION ALL (TABLE t);;",
        "VALUES (1), (2)", "WITH RECURSIVE a(x) AS (SELECT 1), b(y) AS (TABLE a) SELECT * FROM b",
        "SELECT 'debit(), unknown', \"update\", t.into, 1 AS into, temp, temp x FROM t -- FOR UPDATE",
        "INSERT INTO temp VALUES (1)", "INSERT INTO temp AS x (a) VALUES (debit(1))",
        "UPDATE t SET (a, b) = (1, now())", "DELETE FROM t WHERE a = ?",
        "MERGE INTO t USING (SELECT 1) s ON (true) WHEN NOT MATCHED THEN INSERT (a) VALUES (1)",
        "SELECT pg_advisory_xact_lock(1)", "SELECT 'snow', 'nowhere', E'\\n', E'a\\tb'");
}

static void other_commands_and_several_statements_share_nothing(void **state) {
    (void)state;
    CLASS(0, NULL, "", "-- nothing", "SELECT 1; SELECT 2", "SHOW ALL", "EXPLAIN SELECT 1",
          "TRUNCATE t", "LOCK t", "NOTIFY c", "FETCH 10 FROM c", "CLOSE c", "ANALYZE t",
          "REFRESH MATERIALIZED VIEW CONCURRENTLY v", "COPY t TO '/f'", "(",
          "COPY (SELECT 1 FROM stdin) TO '/f'");
    CLASS(SQL_COMMITS, NULL, "CALL p()");
    CLASS(SQL_HIDDEN_DDL | SQL_RENAMES | SQL_SESSION | SQL_COMMITS, NULL, "DO $$ BEGIN END $$");
}

static void a_literal_that_may_name_the_present_is_noted(void **state) {
    (void)state;
    CLASS(SQL_PLANNED | SQL_PRESENT, NULL, "SELECT 'now'::timestamptz",
          "DELETE FROM t WHERE at < '04:00 Today'", "SELECT E'now'", "SELECT $$now$$",
          "SELECT $a$now$a$", "SELECT '{\"now\"}'",
          "SELECT '[\"2000-01-01 00:00:00+00\", \"2000-01-01 00:00:00\", tomorrow)'",
          "SELECT E'\\tnow'", "SELECT E'\\x6eow'", "SELECT U&'\\006eow'", "SELECT 'no'\n'w'",
          "SELECT '{n\\ow}'");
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
    CLASS(SQL_PLANNED | SQL_SESSION, "db:connection", "SELECT pg_advisory_lock(1)",
          "SELECT pg_catalog.PG_TRY_ADVISORY_LOCK_SHARED (1)", "SELECT \"pg_advisory_unlock\"(1)");
}

static void set_config_is_local_only_with_a_literal_true(void **state) {
    (void)state;
    CLASS(SQL_PLANNED, NULL, "SELECT set_config('app.uid', lower(?), TRUE)");
    CLASS(SQL_PLANNED | SQL_RENAMES, NULL, "SELECT set_config('Search_Path', ?, true)",
          "SELECT set_config(?, ?, true)", "SELECT set_config('ro' || 'le', ?, true)");
    CLASS(SQL_PLANNED | SQL_SESSION, NULL, "SELECT set_config('app.uid', ?, false)",
          "SELECT pg_catalog.set_config('app.uid', ?, ?)", "SELECT set_config('a.b', ?, NOT true)",
          "SELECT set_config('a.b', set_config('a.c', '', false), true)", "SELECT setseed(0)");
    CLASS(SQL_PLANNED | RENAMES_SESSION, NULL, "UPDATE pg_catalog.pg_settings SET setting = 'a'");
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
    assert_int_equal(scan.flags, SQL_PLANNED);
    sql_scan_free(&scan);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_and_writes_are_planned_whatever_they_call),
        cmocka_unit_test(other_commands_and_several_statements_share_nothing),
        cmocka_unit_test(a_literal_that_may_name_the_present_is_noted),
        cmocka_unit_test(transaction_control_points_to_transaction),
        cmocka_unit_test(session_commands_name_what_to_use_instead),
        cmocka_unit_test(temporary_objects_are_seen_however_they_are_made),
        cmocka_unit_test(session_locks_are_refused_however_they_are_spelled),
        cmocka_unit_test(set_config_is_local_only_with_a_literal_true),
        cmocka_unit_test(ddl_is_seen_and_its_bodies_are_not_statements),
        cmocka_unit_test(some_commands_cannot_run_in_a_transaction),
        cmocka_unit_test(a_named_placeholder_is_not_taken_for_a_keyword),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
