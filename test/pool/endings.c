/* Pools and leases that the C API ends at awkward moments. */
#include "pgev.h"
#include "support.h"

typedef struct owner {
    pgev_pool *pool;
    int notices;
} owner;

static void free_pool(void *data, const char *severity, const pgev_error *notice) {
    (void)severity, (void)notice;
    owner *o = data;
    o->notices++;
    pgev_pool_free(o->pool);
    o->pool = NULL;
}

static void no_hook_runs_after_one_has_freed_the_pool(void **state) {
    (void)state;
    pgev_loop *loop = pgev_loop_new(NULL);
    owner o = {0};
    pgev_hooks hooks = {.notice = free_pool, .data = &o};
    assert_null(pgev_pool_new(loop, pgev_config_new(), &hooks, &o.pool));
    pgev_call *call = pgev_query(o.pool, "DROP TABLE IF EXISTS a, b, c, d, e, f, g, h", NULL, NULL);
    pgev_loop_run(loop);
    assert_int_equal(o.notices, 1);
    pgev_call_free(call);
    pgev_loop_free(loop);
}

static void expect_success(pgev_call *call) {
    assert_true(pgev_call_wait(call));
    assert_null(pgev_call_error(call));
}

static void returning_a_connection_stops_its_endless_copy(void **state) {
    (void)state;
    pgev_loop *loop = pgev_loop_new(NULL);
    pgev_pool *pool;
    assert_null(pgev_pool_new(loop, pgev_config_new(), NULL, &pool));
    pgev_call *acquire = pgev_acquire(pool, NULL);
    expect_success(acquire);
    pgev_options options = {.lease = pgev_call_take_lease(acquire), .timeout_ms = 30000};
    pgev_call *copy =
        pgev_copy_to(pool, "COPY (SELECT generate_series(1, 1e15::int8)) TO STDOUT", &options);
    expect_success(copy);
    pgev_call *rollback = pgev_rollback(pool, &options);
    expect_success(rollback);
    pgev_loop_run(loop);
    pgev_stats stats;
    pgev_pool_stats(pool, &stats);
    assert_int_equal(stats.in_use, 0);

    pgev_call_free(rollback);
    pgev_call_free(copy);
    pgev_call_free(acquire);
    pgev_lease_free(options.lease);
    pgev_pool_free(pool);
    pgev_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_hook_runs_after_one_has_freed_the_pool),
        cmocka_unit_test(returning_a_connection_stops_its_endless_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
