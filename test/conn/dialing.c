#include "dialing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

pgev_loop *loop;
double dial_timeout_ms;

static outcome latest;
static FILE *dns;
static char dns_servers[32] = "127.0.0.1:";
static size_t descriptors_before;

void set_zone(const char *zone) {
    test_shell("echo '%s' >\"$PGEV_TMP/zone\"", zone);
}

int dialing_setup(void **state) {
    (void)state;
    descriptors_before = count_descriptors();
    dial_timeout_ms = 20000;
    loop = pgev_loop_new(NULL);
    dns = popen("exec \"$PGEV_BUILD/test/conn/mock_dns\" \"$PGEV_TMP/zone\"", "re");
    return !loop || !dns || fscanf(dns, "%5s", strchr(dns_servers, ':') + 1) != 1;
}

int dialing_teardown(void **state) {
    (void)state;
    outcome_free(&latest);
    pgev_loop_free(loop);
    pclose(dns);
    assert_int_equal(count_descriptors(), descriptors_before);
    return 0;
}

static void on_dialed(void *data, dialed *connection, dial_failure *failure) {
    outcome *result = data;
    assert_false(result->done);
    assert_true(!connection != !failure);
    result->done = true;
    if (connection)
        result->connection = *connection;
    if (failure)
        result->failure = *failure;
}

dial *start_dial(outcome *result, const char *conninfo, const char *password) {
    conn_options options = {0};
    assert_null(conn_options_set(&options, "dns_servers", dns_servers));
    assert_null(conn_options_add_url(&options, conninfo));
    *result = (outcome){0};
    dial *d = dial_start(loop, &options, password, dial_timeout_ms, on_dialed, result);
    conn_options_free(&options);
    assert_non_null(d);
    assert_false(result->done);
    return d;
}

void wait_for(const bool *done) {
    loop_hold(loop);
    assert_true(loop_wait(loop, done));
    loop_unhold(loop);
}

typedef struct nap {
    loop_timer timer;
    bool over;
} nap;

static void end_nap(loop_timer *timer) {
    OWNER(timer, nap, timer)->over = true;
}

void run_for(double ms) {
    nap n = {.timer.fire = end_nap};
    loop_timer_start(loop, &n.timer, pgev_now() + ms);
    wait_for(&n.over);
}

const outcome *try_dial(const char *format, ...) {
    char conninfo[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(conninfo, sizeof conninfo, format, arguments);
    va_end(arguments);
    outcome_free(&latest);
    start_dial(&latest, conninfo, NULL);
    wait_for(&latest.done);
    return &latest;
}

void outcome_free(outcome *result) {
    PQfinish(result->connection.pq);
    pgev_error_free(result->failure.error);
    *result = (outcome){0};
}

const dialed *connected(const outcome *result) {
    if (result->failure.error)
        fail_msg("%s", result->failure.error->message);
    return &result->connection;
}

const pgev_error *failed(const outcome *result, pgev_code code, bool permanent) {
    assert_non_null(result->failure.error);
    if (result->failure.error->code != code || result->failure.permanent != permanent)
        fail_msg("the wrong kind of failure: %s", result->failure.error->message);
    return result->failure.error;
}

const char *ask(const outcome *result, const char *sql) {
    static char value[256];
    PGresult *rows = PQexec(connected(result)->pq, sql);
    assert_int_equal(PQntuples(rows), 1);
    snprintf(value, sizeof value, "%s", PQgetvalue(rows, 0, 0));
    PQclear(rows);
    return value;
}
