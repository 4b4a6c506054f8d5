#include "fixture.h"

#include <ev.h>
#include <string.h>
#include <unistd.h>

typedef struct record {
    pgev_options options;
    pgev_call *call;
    int runs, expected_runs;
} record;

wait_mode mode;
pgev_loop *loop;
pgev_pool *pool;

static struct ev_loop *host;
static record records[4096];
static size_t record_count;
static size_t descriptors_before;

void reopen_pool(const pgev_hooks *hooks, const char *const *settings) {
    if (pool)
        pgev_pool_free(pool);
    pgev_config *config = pgev_config_new();
    assert_null(pgev_config_set(config, "pool_size", "1"));
    for (; settings && *settings; settings += 2)
        assert_null(pgev_config_set(config, settings[0], settings[1]));
    assert_null(pgev_pool_new(loop, config, hooks, &pool));
}

int fixture_open(void **state) {
    (void)state;
    test_sql("DELETE FROM ledger");
    descriptors_before = count_descriptors();
    record_count = 0;
    host = mode == HOST_LOOP ? ev_loop_new(0) : NULL;
    loop = pgev_loop_new(host);
    pool = NULL;
    reopen_pool(NULL, NULL);
    return 0;
}

int fixture_close(void **state) {
    (void)state;
    for (size_t i = 0; i < record_count; i++) {
        assert_int_equal(records[i].runs, records[i].expected_runs);
        if (records[i].call)
            pgev_call_free(records[i].call);
    }
    memset(records, 0, sizeof records); /* or the leak checker would find leaks reachable */
    pgev_pool_free(pool);
    pgev_loop_free(loop);
    if (host) {
        assert_false(ev_run(host, EVRUN_NOWAIT));
        ev_loop_destroy(host);
    }
    assert_int_equal(count_descriptors(), descriptors_before);
    return 0;
}

int run_in_each_mode(const struct CMUnitTest *tests, size_t count) {
    static const char *const names[] = {"own loop", "host loop", "blocking"};
    alarm(300);
    test_shell("\"$PGEV_PG_BIN/psql\" -Xqf test/flows/schema.sql");
    int failed = 0;
    for (mode = OWN_LOOP; mode <= BLOCKING; mode++)
        failed += _cmocka_run_group_tests(names[mode], tests, count, NULL, NULL);
    return failed != 0;
}

static void count_run(pgev_call *call, void *data) {
    record *r = data;
    assert_ptr_equal(call, r->call); /* unset while the call is being submitted */
    r->runs++;
}

pgev_options *on(pgev_lease *lease) {
    assert_in_range(record_count, 0, sizeof records / sizeof *records - 1);
    record *r = &records[record_count++];
    *r = (record){.options = {.done = count_run, .data = r, .lease = lease}, .expected_runs = 1};
    r->options.flags = mode == BLOCKING ? PGEV_BLOCKING : 0;
    return &r->options;
}

pgev_options *within(int timeout_ms, pgev_lease *lease) {
    pgev_options *options = on(lease);
    options->timeout_ms = timeout_ms;
    return options;
}

pgev_options *flagged(unsigned flags) {
    pgev_options *options = on(NULL);
    options->flags |= flags;
    return options;
}

static record *record_of(pgev_call *call) {
    assert_non_null(call);
    for (size_t i = 0; i < record_count; i++)
        if (records[i].call == call)
            return &records[i];
    record *newest = &records[record_count - 1];
    assert_null(newest->call);
    newest->call = call;
    return newest;
}

pgev_call *start(pgev_call *call) {
    return record_of(call)->call;
}

pgev_call *finish(pgev_call *call) {
    const record *r = record_of(call);
    while (host && !r->runs)
        ev_run(host, EVRUN_ONCE);
    assert_true(host || pgev_call_wait(call));
    assert_int_equal(r->runs, 1);
    return call;
}

pgev_call *succeed(pgev_call *call) {
    const pgev_error *error = pgev_call_error(finish(call));
    if (error)
        fail_msg("%s: %s", pgev_code_name(error->code), error->message);
    return call;
}

const pgev_error *fail_with(pgev_code code, pgev_call *call) {
    const pgev_error *error = pgev_call_error(finish(call));
    if (!error || error->code != code)
        fail_msg("%s, where %s was expected", error ? error->message : "success",
                 pgev_code_name(code));
    return error;
}

void drop(pgev_call *call) {
    record *r = record_of(call);
    r->expected_runs = r->runs;
    r->call = NULL;
    pgev_call_free(call);
}

pgev_lease *acquire(void) {
    return pgev_call_take_lease(succeed(pgev_acquire(pool, on(NULL))));
}

pgev_lease *begin(pgev_lease *parent) {
    return pgev_call_take_lease(succeed(pgev_begin(pool, NULL, on(parent))));
}

pgev_call *insert(pgev_lease *lease, int64_t id) {
    return start(pgev_query(pool, INSERT, PARAMS(pgev_list(1), pgev_int(id)), on(lease)));
}

const char *text_of(pgev_lease *lease, const char *sql) {
    pgev_options *options = on(lease);
    options->flags |= PGEV_AS_TEXT;
    return pgev_result_text(pgev_call_result(succeed(pgev_query(pool, sql, NULL, options)), 0), 0,
                            0);
}

pgev_stats stats(void) {
    pgev_stats now;
    pgev_pool_stats(pool, &now);
    return now;
}

void nap(void) {
    pgev_options *options = on(NULL);
    options->flags = 0;
    drop(succeed(pgev_sleep(loop, 10, options)));
}

void await_sql(const char *sql, const char *output) {
    for (double deadline = pgev_now() + 20000; strcmp(test_sql(sql), output) != 0; nap())
        if (pgev_now() > deadline)
            fail_msg("%s never gave %s", sql, output);
}

void assert_ledger(const char *ids) {
    assert_string_equal(test_sql("SELECT string_agg(id::text, ',' ORDER BY id) FROM ledger"), ids);
}

void assert_clean(void) {
    assert_string_equal(text_of(NULL, "SELECT leftovers()"), "");
    assert_int_equal(stats().holding, 0);
    await_sql("SELECT count(*) FROM pg_stat_activity WHERE state <> 'idle' "
              "AND backend_type = 'client backend' AND pid <> pg_backend_pid()",
              "0");
}
