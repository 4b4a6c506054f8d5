/* What sharing gains, in round trips, statements, commits and the server's time. */
#include "sim.h"

static database before;

/* How long the workload takes once it is warm. `before` is then what the server had done. */
static double time_of(workload load) {
    sim_warm(load);
    before = db;
    double ms = sim_await(sim_add(load));
    sim_finish();
    return ms;
}

static void test_a_burst_shares_one_round_trip(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, FENCED_WRITES, GROUP_COMMITS) {
        sim_start((sim_config){.connections = 1, .round_trip_ms = 10}, "%s", work_names[*w]);
        expect_under(time_of((workload){*w, .callers = 100, .calls = 1}), 13);
        expect_under(db.statements - before.statements, *w == READS ? 2 : 101);
        expect_under(db.commits - before.commits, *w == GROUP_COMMITS ? 2 : 101);
    }
}

static void test_work_is_spread_over_the_connections(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, FENCED_WRITES) {
        sim_start((sim_config){0}, "%s", work_names[*w]);
        db.tables[0].ms = 1;
        expect_under(time_of((workload){*w, .callers = 20, .calls = 1}), 6.5);
    }
}

static void test_on_a_long_link_a_call_does_not_wait_for_those_ahead(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, FENCED_WRITES) {
        sim_start((sim_config){.round_trip_ms = 20}, "%s", work_names[*w]);
        sim_warm((workload){.work = *w});
        const crowd *callers = sim_add((workload){*w, .callers = 12, .pause_ms = 10});
        sim_run(100);
        expect_over((double)sim_stats().idle, 1); /* for other kinds of work */
        sim_finish();
        expect_under(callers->longest_ms, 21);
    }
}

static void test_nothing_follows_a_pipeline_that_may_have_stalled(void **state) {
    (void)state;
    sim_start((sim_config){.round_trip_ms = 4}, "reads");
    sim_warm((workload){READS, .table = 0});
    sim_warm((workload){READS, .table = 1});
    db.tables[0].locked_until = pgev_now() + 100;
    sim_add((workload){READS, 0, .callers = 2, .calls = 1});
    sim_run(6);
    expect_under(sim_await(sim_add((workload){READS, 1, .calls = 1})), 5);
    sim_finish();
}

static void test_a_transaction_begins_behind_the_last_ones_commit(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 1}, "transactions");
    expect_under(time_of((workload){TRANSACTIONS, .callers = 20, .calls = 1}), 23);
}

static void test_writes_that_come_during_a_flush_share_the_next(void **state) {
    (void)state;
    sim_start((sim_config){0}, "group commits");
    db.tables[0].commit_ms = 5;
    expect_under(time_of((workload){GROUP_COMMITS, .callers = 40, .calls = 4, .pause_ms = 4}), 75);
    expect_under(db.commits - before.commits, 12);
}

static void test_a_write_is_answered_without_waiting_for_later_flushes(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 1}, "writes");
    db.tables[0].commit_ms = 2;
    sim_warm((workload){.work = WRITES});
    const crowd *writers = sim_add((workload){WRITES, .callers = 10, .calls = 1});
    sim_finish();
    expect_under(writers->total_ms / 10, 13);
}

static void test_a_statement_that_often_fails_costs_its_neighbours_no_round_trip(void **state) {
    (void)state;
    EACH(work, w, WRITES, FENCED_WRITES, GROUP_COMMITS) {
        workload failing = {*w, 1, .callers = 10, .calls = 1, .fails = true};
        sim_start((sim_config){.connections = 1}, "%s", work_names[*w]);
        sim_warm(failing);
        sim_warm((workload){.work = *w});
        sim_await(sim_add(failing));
        sim_add(failing);
        expect_under(sim_await(sim_add((workload){*w, .callers = 10, .calls = 1})), 4);
        sim_finish();
    }
}

static void test_a_call_with_no_neighbour_is_never_run_twice(void **state) {
    (void)state;
    sim_start((sim_config){0}, "writes");
    sim_await(sim_add((workload){WRITES, .callers = 2, .calls = 6}));
    sim_await(sim_add((workload){LONE_WRITES, 1, .callers = 4, .calls = 1}));
    db.tables[0].ms = 200;
    expect_under(sim_await(sim_add((workload){WRITES, .calls = 1})), 202);
    sim_finish();
}

static void test_reads_that_turn_slow_waste_little_of_the_servers_time(void **state) {
    (void)state;
    EACH(double, ms, 44, 100) {
        sim_start((sim_config){0}, "reads of %g ms", *ms);
        sim_warm((workload){.work = READS});
        db.tables[0].ms = *ms;
        double wasted = sim_await(sim_add((workload){READS, .callers = 40, .calls = 1})) - 10 * *ms;
        expect_under(wasted, 110);
        sim_finish();
    }
}

/* On a short link the program's own time counts, and each send costs it more than a call does. */
static double calls_per_ms(int connections, workload load, table costs) {
    sim_start((sim_config){connections, 0.04, .call_ms = 0.002, .send_ms = 0.01}, "%d callers of %s",
              load.callers, work_names[load.work]);
    db.tables[0] = costs;
    sim_warm(load);
    load.calls = 1500 / load.callers;
    double ms = sim_await(sim_add(load));
    sim_finish();
    return load.calls * load.callers / ms;
}

static void test_cheap_calls_keep_both_the_program_and_the_server_busy(void **state) {
    (void)state;
    const table merged = {.ms = 0.002, .statement_ms = 0.02}, written = {.ms = 0.01};
    expect_over(calls_per_ms(32, (workload){READS, .callers = 64}, merged), 0);
    expect_over(calls_per_ms(4, (workload){READS, .callers = 256}, merged), 0);
    expect_over(calls_per_ms(32, (workload){WRITES, .callers = 32}, written), 0);
    expect_over(calls_per_ms(4, (workload){WRITES, .callers = 256}, written), 0);
    expect_over(calls_per_ms(4, (workload){GROUP_COMMITS, .callers = 64}, (table){.ms = 0.004}), 0);
}

int run_throughput(void) {
    const struct CMUnitTest tests[] = {
        sim_test(test_a_burst_shares_one_round_trip),
        sim_test(test_work_is_spread_over_the_connections),
        sim_test(test_on_a_long_link_a_call_does_not_wait_for_those_ahead),
        sim_test(test_nothing_follows_a_pipeline_that_may_have_stalled),
        sim_test(test_a_transaction_begins_behind_the_last_ones_commit),
        sim_test(test_writes_that_come_during_a_flush_share_the_next),
        sim_test(test_a_write_is_answered_without_waiting_for_later_flushes),
        sim_test(test_a_statement_that_often_fails_costs_its_neighbours_no_round_trip),
        sim_test(test_a_call_with_no_neighbour_is_never_run_twice),
        sim_test(test_cheap_calls_keep_both_the_program_and_the_server_busy),
        sim_test(test_reads_that_turn_slow_waste_little_of_the_servers_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
