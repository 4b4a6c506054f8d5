#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dialing.h"

/* Long enough for a healthy server on a loaded machine. */
#define SHORT_TIMEOUT_MS 1000

static int standby_port;

static int prepare_servers(void **state) {
    (void)state;
    test_sql("SET password_encryption = 'scram-sha-256'; "
             "CREATE ROLE ann LOGIN PASSWORD 'it''s \\ hunter'; "
             ""
             "CREATE ROLE crowd LOGIN CONNECTION LIMIT 0");
    test_shell("sed -i '1i host all ann all scram-sha-256' \"$PGEV_SERVER/data/pg_hba.conf\" && "
               "\"$PGEV_POSTGRES\" restart \"$PGEV_SERVER\"");
    standby_port = (int)strtol(
        test_shell("cat \"$(\"$PGEV_POSTGRES\" standby \"$PGEV_SERVER\")/port\""), NULL, 10);
    return 0;
}

static test_proxy *proxy_that(const char *command) {
    test_proxy *proxy = test_proxy_start(test_port());
    test_proxy_command(proxy, command);
    return proxy;
}

static const char *option_of(const outcome *result, const char *key) {
    static char value[64];
    PQconninfoOption *all = PQconninfo(connected(result)->pq), *option = all;
    while (strcmp(option->keyword, key) != 0)
        option++;
    snprintf(value, sizeof value, "%s", option->val ? option->val : "");
    PQconninfoFree(all);
    return value;
}

/* ---- Options ---- */

static void a_connection_comes_with_safe_defaults(void **state) {
    (void)state;
    const outcome *result = try_dial("client_encoding=LATIN1");
    PGconn *pq = connected(result)->pq;
    assert_true(PQisnonblocking(pq));
    assert_int_equal(PQsetErrorVerbosity(pq, PQERRORS_DEFAULT), PQERRORS_DEFAULT);
    assert_string_equal(ask(result, "SHOW client_encoding"), "UTF8");
    assert_string_equal(ask(result, "SHOW application_name"), "pgev");
    assert_string_equal(option_of(result, "gssencmode"), "disable");
    assert_string_not_equal(option_of(result, "sslpassword"), "");
    int on = 0;
    getsockopt(PQsocket(pq), SOL_SOCKET, SO_KEEPALIVE, &on, &(socklen_t){sizeof on});
    assert_true(on);
}

static void the_users_values_beat_the_defaults(void **state) {
    (void)state;
    const outcome *result = try_dial("application_name='a\\' b\\\\' sslpassword=x");
    assert_string_equal(ask(result, "SHOW application_name"), "a' b\\");
    assert_string_equal(option_of(result, "sslpassword"), "x");
}

static void a_service_file_names_the_hosts(void **state) {
    (void)state;
    set_zone("db.test 0 127.0.0.1");
    setenv("PGSERVICEFILE",
           test_shell("cd \"$PGEV_TMP\" && printf '[game]\\r\\nhost=gone.test,db.test\\r\\n"
                      "dbname=postgres\\r\\n' >services && realpath services"),
           1);
    const outcome *result = try_dial("service=game");
    unsetenv("PGSERVICEFILE");
    assert_string_equal(PQhost(connected(result)->pq), "db.test");
    assert_string_equal(ask(result, "SELECT current_database()"), "postgres");
    assert_contains(failed(try_dial("service=game"), PGEV_E_CONNECTION_FAILED, true)->message,
                    "game");
}

static void a_socket_folder_ignores_the_address_of_another_host(void **state) {
    (void)state;
    setenv("PGHOSTADDR", ",127.0.0.1", 1);
    const outcome *result = try_dial("host='%s, db.test'", getenv("PGEV_SERVER"));
    unsetenv("PGHOSTADDR");
    assert_string_equal(ask(result, "SELECT inet_client_addr() IS NULL"), "t");
}

static void hostaddr_needs_no_dns(void **state) {
    (void)state;
    set_zone("db.test silent");
    assert_string_equal(PQhost(connected(try_dial("host=db.test hostaddr=127.0.0.1"))->pq),
                        "db.test");
}

/* ---- Logins ---- */

static void the_password_argument_replaces_the_option(void **state) {
    (void)state;
    outcome result;
    start_dial(&result, "user=ann password=stale", "it's \\ hunter");
    wait_for(&result.done);
    assert_string_equal(ask(&result, "SELECT current_user"), "ann");
    outcome_free(&result);
}

static void pgpass_is_searched_by_host_name(void **state) {
    (void)state;
    set_zone("db.test 0 127.0.0.1");
    const char *file = test_shell("cd \"$PGEV_TMP\" && umask 077 && printf '%%s\\n' "
                                  "\"db.test:*:*:ann:it's \"'\\\\ hunter' >pass && realpath pass");
    connected(try_dial("host=db.test user=ann passfile=%s", file));
}

static void a_refused_login_ends_the_walk(void **state) {
    (void)state;
    test_proxy *second = proxy_that("forward");
    const pgev_error *error = failed(try_dial("host=127.0.0.1,127.0.0.1 port=%d,%d user=ann "
                                              "password=hunter",
                                              test_port(), test_proxy_port(second)),
                                     PGEV_E_AUTH_FAILED, true);
    assert_string_equal(error->sqlstate, "28P01");
    assert_contains(error->message, "FATAL: password authentication failed for user \"ann\"");
    assert_null(strpbrk(error->message, "\n\t"));
    assert_null(strstr(error->message, "hunter"));
    assert_null(strstr(error->message, "LOCATION"));
    assert_int_equal(test_proxy_stat(second, "connections"), 0);
    test_proxy_stop(second);
}

static void each_refusal_says_whether_to_try_again(void **state) {
    (void)state;
    failed(try_dial("user=ann"), PGEV_E_AUTH_FAILED, true);
    failed(try_dial("sslmode=require"), PGEV_E_CONNECTION_FAILED, true);
    failed(try_dial("host=/absent"), PGEV_E_CONNECTION_FAILED, false);
    assert_string_equal(failed(try_dial("dbname=absent"), PGEV_E_CONNECTION_FAILED, true)->sqlstate,
                        "3D000");
    assert_string_equal(failed(try_dial("user=crowd"), PGEV_E_CONNECTION_FAILED, false)->sqlstate,
                        "53300");
}

static void a_name_that_looks_like_a_cause_is_not_one(void **state) {
    (void)state;
    failed(try_dial("host=/absent/certificate"), PGEV_E_CONNECTION_FAILED, false);
}

static void notices_during_a_connect_are_not_printed(void **state) {
    (void)state;
    FILE *capture = tmpfile();
    int saved = dup(STDERR_FILENO);
    dup2(fileno(capture), STDERR_FILENO);
    const outcome *result = try_dial("options='-c client_min_messages=debug5'");
    dup2(saved, STDERR_FILENO);
    close(saved);
    connected(result);
    assert_int_equal(lseek(fileno(capture), 0, SEEK_END), 0);
    fclose(capture);
}

/* ---- The walk ---- */

static void a_host_that_fails_in_any_way_gives_way_to_the_next(void **state) {
    (void)state;
    dial_timeout_ms = SHORT_TIMEOUT_MS;
    test_proxy *bad[] = {proxy_that("refuse"), proxy_that("hang_up"), proxy_that("ignore")};
    const outcome *result = try_dial("host=gone.test,127.0.0.1,127.0.0.1,127.0.0.1,127.0.0.1 "
                                     "port=1,%d,%d,%d,%d",
                                     test_proxy_port(bad[0]), test_proxy_port(bad[1]),
                                     test_proxy_port(bad[2]), test_port());
    assert_int_equal(strtol(PQport(connected(result)->pq), NULL, 10), test_port());
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        test_proxy_stop(bad[i]);
}

static void the_failure_tells_of_every_host(void **state) {
    (void)state;
    dial_timeout_ms = 200;
    set_zone("mute.test silent");
    test_proxy *silent = proxy_that("ignore");
    double began = pgev_now();
    const pgev_error *error =
        failed(try_dial("host=/absent,mute.test,127.0.0.1 port=%d", test_proxy_port(silent)),
               PGEV_E_CONNECTION_FAILED, false);
    assert_true(pgev_now() - began >= 200);
    assert_contains(error->message, "/absent");
    assert_contains(error->message, "could not resolve host name \"mute.test\"");
    assert_contains(error->message, "timed out after 200 ms");
    assert_null(error->sqlstate);
    test_proxy_stop(silent);
}

static void a_name_that_dns_answers_late_or_by_half_still_connects(void **state) {
    (void)state;
    dial_timeout_ms = 2 * SHORT_TIMEOUT_MS;
    set_zone("slow.test 400 127.0.0.1\nhalf.test deaf6 127.0.0.1");
    connected(try_dial("host=slow.test"));
    connected(try_dial("host=half.test"));
}

static void each_address_of_a_name_is_tried(void **state) {
    (void)state;
    set_zone("db.test 0 127.0.0.2 127.0.0.3");
    const char *message =
        failed(try_dial("host=db.test"), PGEV_E_CONNECTION_FAILED, false)->message;
    assert_contains(message, "127.0.0.2");
    assert_contains(message, "127.0.0.3");
}

static void the_hosts_file_is_read(void **state) {
    (void)state;
    connected(try_dial("host=localhost"));
}

static void target_session_attrs_picks_the_server_in_either_order(void **state) {
    (void)state;
    static const struct {
        const char *name, *in_recovery;
        dial_target target;
    } cases[] = {{"read-write", "f", TARGET_READ_WRITE},
                 {"primary", "f", TARGET_PRIMARY},
                 {"read-only", "t", TARGET_READ_ONLY},
                 {"standby", "t", TARGET_STANDBY},
                 {"prefer-standby", "t", TARGET_ANY}};
    int ports[] = {test_port(), standby_port};
    for (size_t i = 0; i < 2 * sizeof cases / sizeof *cases; i++) {
        const outcome *result = try_dial("host=127.0.0.1,127.0.0.1 port=%d,%d "
                                         "target_session_attrs=%s",
                                         ports[i % 2], ports[1 - i % 2], cases[i / 2].name);
        assert_string_equal(ask(result, "SELECT pg_is_in_recovery()"), cases[i / 2].in_recovery);
        assert_int_equal(result->connection.target, cases[i / 2].target);
        assert_true(dialed_on_target(&result->connection));
    }
}

static void only_prefer_standby_settles_for_a_primary(void **state) {
    (void)state;
    assert_true(dialed_on_target(connected(try_dial("target_session_attrs=prefer-standby"))));
    failed(try_dial("target_session_attrs=standby"), PGEV_E_CONNECTION_FAILED, false);
}

static void a_server_that_turns_read_only_is_off_target(void **state) {
    (void)state;
    const outcome *result = try_dial("target_session_attrs=read-write");
    ask(result, "BEGIN READ ONLY; SELECT 1");
    assert_true(dialed_on_target(&result->connection));
    ask(result, "COMMIT; SET default_transaction_read_only = on; SELECT 1");
    assert_false(dialed_on_target(&result->connection));
}

/* ---- Stopping ---- */

static void a_dial_can_be_stopped_after_any_step(void **state) {
    (void)state;
    set_zone("db.test 1 127.0.0.1");
    test_proxy *slow = proxy_that("delay 2");
    char conninfo[128];
    snprintf(conninfo, sizeof conninfo, "host=gone.test,/absent,db.test port=%d",
             test_proxy_port(slow));
    outcome result = {0};
    for (int steps = 0; !result.done; steps++) {
        dial *d = start_dial(&result, conninfo, NULL);
        for (int i = 0; i < steps && !result.done; i++) {
            usleep(500);
            pgev_loop_step(loop);
        }
        if (!result.done) {
            dial_stop(d);
            run_for(2);
            assert_false(result.done);
        }
    }
    connected(&result);
    outcome_free(&result);
    test_proxy_stop(slow);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DIALING_TEST(a_connection_comes_with_safe_defaults),
        DIALING_TEST(the_users_values_beat_the_defaults),
        DIALING_TEST(a_service_file_names_the_hosts),
        DIALING_TEST(a_socket_folder_ignores_the_address_of_another_host),
        DIALING_TEST(hostaddr_needs_no_dns),
        DIALING_TEST(the_password_argument_replaces_the_option),
        DIALING_TEST(pgpass_is_searched_by_host_name),
        DIALING_TEST(a_refused_login_ends_the_walk),
        DIALING_TEST(each_refusal_says_whether_to_try_again),
        DIALING_TEST(a_name_that_looks_like_a_cause_is_not_one),
        DIALING_TEST(notices_during_a_connect_are_not_printed),
        DIALING_TEST(a_host_that_fails_in_any_way_gives_way_to_the_next),
        DIALING_TEST(the_failure_tells_of_every_host),
        DIALING_TEST(a_name_that_dns_answers_late_or_by_half_still_connects),
        DIALING_TEST(each_address_of_a_name_is_tried),
        DIALING_TEST(the_hosts_file_is_read),
        DIALING_TEST(target_session_attrs_picks_the_server_in_either_order),
        DIALING_TEST(only_prefer_standby_settles_for_a_primary),
        DIALING_TEST(a_server_that_turns_read_only_is_off_target),
        DIALING_TEST(a_dial_can_be_stopped_after_any_step),
    };
    return cmocka_run_group_tests(tests, prepare_servers, NULL);
}
