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

static void test_work_is_spread_behind_the_pipelines_under_way(void **state) {
    (void)state;
    sim_start((sim_config){.round_trip_ms = 20}, "fenced writes");
    db.tables[0].ms = 1;
    sim_warm((workload){.work = FENCED_WRITES});
    sim_add((workload){FENCED_WRITES, .callers = 20, .calls = 1});
    sim_run(1);
    expect_under(sim_await(sim_add((workload){FENCED_WRITES, .callers = 32, .calls = 1})), 34);
    sim_finish();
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
    sim_warm((workload){READS, .table = 1});
    const crowd *readers = sim_add((workload){READS, 1, .callers = 2, .pause_ms = 2});
    expect_under(time_of((workload){GROUP_COMMITS, .callers = 40, .calls = 4, .pause_ms = 4}), 75);
    expect_under(db.commits - before.commits, 12);
    expect_under(readers->longest_ms, 2);
}

static void test_a_slow_flush_is_shared_too(void **state) {
    (void)state;
    sim_start((sim_config){0}, "group commits");
    db.tables[0].commit_ms = 20;
    time_of((workload){GROUP_COMMITS, .callers = 40, .calls = 20, .pause_ms = 4});
    expect_under(db.commits - before.commits, 80);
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

static void test_on_a_long_link_sparse_calls_follow_each_other(void **state) {
    (void)state;
    EACH(work, w, FENCED_WRITES, GROUP_COMMITS) {
        const crowd *last = NULL;
        sim_start((sim_config){.round_trip_ms = 20}, "%s", work_names[*w]);
        db.tables[0].ms = 0.5;
        sim_warm((workload){.work = *w});
        sim_await(sim_add((workload){*w, .callers = 2, .calls = 1}));
        if (*w == FENCED_WRITES) /* on a quiet pool each would go alone */
            sim_add((workload){READS, 1, .callers = 2, .calls = 1});
        for (int i = 0; i < (*w == FENCED_WRITES ? 4 : 2); i++) {
            sim_run(3);
            last = sim_add((workload){*w, .calls = 1});
        }
        sim_run(3);
        expect_over((double)sim_stats().idle, 1);
        sim_finish();
        expect_under(last->longest_ms, 21);
    }
}

static void test_guarded_writes_may_travel_with_fenced_ones(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 1, .round_trip_ms = 10}, "writes");
    sim_warm((workload){.work = FENCED_WRITES});
    sim_warm((workload){.work = WRITES});
    sim_add((workload){FENCED_WRITES, .callers = 4, .calls = 1});
    expect_under(sim_await(sim_add((workload){WRITES, .callers = 4, .calls = 1})), 11);
    sim_finish();
}

static void test_a_lone_call_between_bursts_changes_no_setting(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 1}, "reads");
    time_of((workload){READS, .callers = 4, .calls = 1});
    before = db;
    sim_await(sim_add((workload){READS, .calls = 1}));
    expect_under(db.settings - before.settings, 1);
}

/* A group that stalls may be in a deadlock with another process's. */
static void test_writes_commit_apart_after_a_stall_and_later_together_again(void **state) {
    (void)state;
    const workload burst = {GROUP_COMMITS, .callers = 50, .calls = 1};
    sim_start((sim_config){.connections = 1}, "group commits");
    sim_warm(burst);
    sim_await(sim_add((workload){GROUP_COMMITS, .calls = 1, .extra_ms = 100}));
    time_of(burst);
    expect_over(db.commits - before.commits, 49);
    sim_await(sim_add((workload){GROUP_COMMITS, .callers = 50, .calls = 10}));
    time_of(burst);
    expect_under(db.commits - before.commits, 2);
}

/* ---- Work that is sent in vain ---- */

static void expect_no_error_from(workload load) {
    before = db;
    sim_await(sim_add(load));
    sim_finish();
    expect_under(db.errors - before.errors, 1);
}

static void test_a_batch_that_is_known_to_be_long_is_not_cut_short(void **state) {
    (void)state;
    sim_start((sim_config){0}, "batches");
    db.tables[0].ms = 10;
    sim_warm((workload){.work = BATCHES});
    expect_no_error_from((workload){BATCHES, .callers = 4, .calls = 2});
}

static void test_a_long_batch_among_quick_ones_is_cut_short_only_once(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 2}, "batches");
    sim_warm((workload){.work = BATCHES});
    db.tables[0].commit_ms = 0.5;
    sim_add((workload){BATCHES, .callers = 4, .pause_ms = 1});
    sim_add((workload){BATCHES, .calls = 1, .extra_ms = 21});
    sim_run(150);
    sim_finish();
    expect_under(db.errors, 2);
}

static void test_one_run_is_enough_to_size_a_pipeline(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 1}, "fenced writes");
    db.tables[0].ms = 10;
    sim_await(sim_add((workload){FENCED_WRITES, .calls = 1}));
    expect_no_error_from((workload){FENCED_WRITES, .callers = 10, .calls = 1});
}

static void test_a_write_makes_a_pipeline_late_only_once(void **state) {
    (void)state;
    const workload slowed = {WRITES, .calls = 1, .extra_ms = 45};
    const workload behind = {WRITES, 1, .callers = 4, .calls = 1};
    sim_start((sim_config){.connections = 1}, "writes");
    sim_warm(slowed);
    sim_warm(behind);
    sim_add(slowed);
    sim_await(sim_add(behind));
    sim_add(slowed);
    expect_no_error_from(behind);
}

static void test_a_merged_read_that_turns_slow_is_cut_short_only_once(void **state) {
    (void)state;
    const workload burst = {READS, .callers = 20, .calls = 1};
    sim_start((sim_config){0}, "reads");
    sim_warm(burst);
    sim_await(sim_add(burst));
    db.tables[0].ms = 20;
    sim_await(sim_add(burst));
    expect_no_error_from(burst);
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
    sim_start((sim_config){connections, 0.04, .call_ms = 0.002, .send_ms = 0.01},
              "%d callers of %s", load.callers, work_names[load.work]);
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
    expect_over(calls_per_ms(32, (workload){READS, .callers = 64}, merged), 145);
    expect_over(calls_per_ms(32, (workload){WRITES, .callers = 32}, written), 200);
    expect_over(calls_per_ms(4, (workload){GROUP_COMMITS, .callers = 64}, (table){.ms = 0.004}),
                200);
}

static void test_a_few_cheap_writes_still_go_to_two_backends(void **state) {
    (void)state;
    sim_start((sim_config){.round_trip_ms = 0.02}, "writes");
    db.tables[0].ms = 0.01;
    expect_under(time_of((workload){WRITES, .callers = 12, .calls = 1}), 0.1);
}

static void test_cheap_reads_on_a_short_link_stay_in_few_merges(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 16, .round_trip_ms = 0.02}, "reads");
    db.tables[0] = (table){.ms = 0.008};
    time_of((workload){READS, .callers = 100, .calls = 1});
    expect_under(db.statements - before.statements, 3);
}

static void test_costly_reads_are_spread_though_a_cheap_one_is_first(void **state) {
    (void)state;
    const workload cheap = {READS, 0, .calls = 1}, costly = {READS, 1, .callers = 39, .calls = 1};
    sim_start((sim_config){.round_trip_ms = 0.02}, "reads");
    db.tables[0].ms = 0.002;
    db.tables[1].ms = 0.2;
    sim_warm(cheap);
    sim_warm(costly);
    sim_await(sim_add(costly));
    sim_add(cheap);
    expect_under(sim_await(sim_add(costly)), 2.5);
    sim_finish();
}

static void test_a_new_statements_burst_waits_for_its_class_to_share_a_flush(void **state) {
    (void)state;
    sim_start((sim_config){0}, "group commits");
    db.tables[0].commit_ms = 0.5;
    sim_await(sim_add((workload){GROUP_COMMITS, .callers = 200, .calls = 1}));
    expect_under(db.commits, 20);
    sim_finish();
}

int run_throughput(void) {
    const struct CMUnitTest tests[] = {
        sim_test(test_a_burst_shares_one_round_trip),
        sim_test(test_work_is_spread_over_the_connections),
        sim_test(test_on_a_long_link_a_call_does_not_wait_for_those_ahead),
        sim_test(test_nothing_follows_a_pipeline_that_may_have_stalled),
        sim_test(test_a_transaction_begins_behind_the_last_ones_commit),
        sim_test(test_writes_that_come_during_a_flush_share_the_next),
        sim_test(test_a_slow_flush_is_shared_too),
        sim_test(test_a_write_is_answered_without_waiting_for_later_flushes),
        sim_test(test_a_statement_that_often_fails_costs_its_neighbours_no_round_trip),
        sim_test(test_a_call_with_no_neighbour_is_never_run_twice),
        sim_test(test_cheap_calls_keep_both_the_program_and_the_server_busy),
        sim_test(test_reads_that_turn_slow_waste_little_of_the_servers_time),
        sim_test(test_on_a_long_link_sparse_calls_follow_each_other),
        sim_test(test_guarded_writes_may_travel_with_fenced_ones),
        sim_test(test_a_lone_call_between_bursts_changes_no_setting),
        sim_test(test_writes_commit_apart_after_a_stall_and_later_together_again),
        sim_test(test_a_batch_that_is_known_to_be_long_is_not_cut_short),
        sim_test(test_one_run_is_enough_to_size_a_pipeline),
        sim_test(test_a_write_makes_a_pipeline_late_only_once),
        sim_test(test_a_merged_read_that_turns_slow_is_cut_short_only_once),
        sim_test(test_work_is_spread_behind_the_pipelines_under_way),
        sim_test(test_a_long_batch_among_quick_ones_is_cut_short_only_once),
        sim_test(test_a_few_cheap_writes_still_go_to_two_backends),
        sim_test(test_cheap_reads_on_a_short_link_stay_in_few_merges),
        sim_test(test_costly_reads_are_spread_though_a_cheap_one_is_first),
        sim_test(test_a_new_statements_burst_waits_for_its_class_to_share_a_flush),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
