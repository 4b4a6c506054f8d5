/* When there is more to do than connections to do it, no kind of call shuts out another. */
#include "sim.h"

static const workload reads = {READS, 1, .callers = 2, .pause_ms = 20};
static const workload writes = {WRITES, 1, .callers = 2, .pause_ms = 20};

static void test_a_backlog_of_one_statement_delays_no_other(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, FENCED_WRITES) {
        EACH(int, pool, 1, 4) {
            sim_start((sim_config){.connections = *pool}, "%s", work_names[*w]);
            db.tables[0].ms = *pool == 1 ? 0.5 : 4;
            workload other = {*w, 1, .pause_ms = 10};
            sim_warm((workload){.work = *w});
            sim_warm(other);
            const crowd *backlog = sim_add((workload){*w, .callers = 300, .calls = 1});
            const crowd *same_kind = sim_add(other);
            sim_await(backlog);
            sim_finish();
            expect_under(same_kind->longest_ms, 60);
        }
    }
}

static void test_a_backlog_of_cheap_calls_waits_in_the_queue(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 1}, "writes");
    sim_warm((workload){.work = WRITES});
    sim_warm(writes);
    sim_add((workload){WRITES, .callers = 1000, .calls = 1});
    sim_run(0.5);
    expect_under(sim_await(sim_add((workload){WRITES, 1, .calls = 1})), 15);
    sim_finish();
}

static void test_calls_that_were_skipped_keep_their_place_in_a_backlog(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 1}, "writes");
    sim_warm((workload){.work = WRITES});
    sim_add((workload){WRITES, .calls = 1, .fails = true});
    const crowd *skipped = sim_add((workload){WRITES, .callers = 4, .calls = 1});
    sim_add((workload){WRITES, .callers = 1000, .calls = 1});
    sim_finish();
    expect_under(skipped->longest_ms, 10);
}

static void test_a_backlog_of_many_costly_statements_delays_no_quick_one(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, LONE_WRITES) {
        sim_start((sim_config){.connections = 2}, "%s", work_names[*w]);
        db.tables[0].ms = 20;
        workload other = {*w, 1, .pause_ms = 10};
        sim_warm((workload){*w, .statements = 20});
        sim_warm(other);
        sim_add((workload){*w, .callers = 40, .statements = 20});
        const crowd *quick = sim_add(other);
        sim_run(400);
        sim_finish();
        expect_under(quick->longest_ms, 70);
    }
}

static void test_a_pile_of_one_slow_statement_delays_no_other_slow_one(void **state) {
    (void)state;
    sim_start((sim_config){0}, "reads");
    db.tables[0].ms = db.tables[1].ms = 60;
    sim_warm((workload){READS, .table = 0});
    sim_warm((workload){READS, .table = 1});
    sim_add((workload){READS, 0, .callers = 40, .calls = 1});
    expect_under(sim_await(sim_add((workload){READS, 1, .calls = 1})), 130);
    sim_finish();
}

/* ---- The reserve ---- */

static void start_with_slow_table(work w) {
    sim_start((sim_config){0}, "%s", work_names[w]);
    db.tables[0].ms = 500;
    sim_warm((workload){.work = w});
}

static void test_slow_calls_leave_a_connection_for_a_games_next_tick(void **state) {
    (void)state;
    EACH(work, w, READS, FENCED_WRITES, LONE_WRITES, TRANSACTIONS) {
        start_with_slow_table(FENCED_WRITES);
        sim_warm((workload){*w, .table = 1});
        sim_add((workload){FENCED_WRITES, .callers = 8, .calls = 1});
        sim_run(1);
        const crowd *ticks = sim_add((workload){*w, 1, .pause_ms = 200});
        sim_run(1000);
        sim_finish();
        expect_under(ticks->longest_ms, 5);
    }
}

static void test_slow_calls_with_no_rival_use_every_connection(void **state) {
    (void)state;
    start_with_slow_table(READS);
    expect_under(sim_await(sim_add((workload){READS, .callers = 8, .calls = 1})), 1010);
    sim_warm(writes);
    db.tables[0].ms = 5000; /* they get the last one a second later */
    expect_under(sim_await(sim_add((workload){READS, .callers = 4, .calls = 1})), 6010);
    sim_finish();
}

static void test_a_statement_that_locks_no_row_is_not_its_own_rival(void **state) {
    (void)state;
    EACH(bool, is_sampled, false, true) {
        sim_start((sim_config){0}, *is_sampled ? "sampled reads" : "plain reads");
        sim_warm((workload){READS, .is_sampled = *is_sampled});
        db.tables[0].ms = 500;
        workload burst = {READS, .callers = 4, .calls = 1, .is_sampled = *is_sampled};
        expect_under(sim_await(sim_add(burst)), 570);
        sim_finish();
    }
}

static void test_a_locked_row_leaves_a_connection_for_its_statements_other_rows(void **state) {
    (void)state;
    sim_start((sim_config){0}, "writes");
    sim_warm((workload){.work = WRITES});
    db.tables[0].row_locked_until = pgev_now() + 2000;
    sim_add((workload){WRITES, .callers = 6, .calls = 1, .on_locked_row = true});
    sim_run(600);
    const crowd *others = sim_add((workload){WRITES, .callers = 4, .calls = 1});
    sim_run(600);
    expect_under(4 - others->calls, 1);
    sim_finish();
}

static void test_a_statement_that_is_quick_again_need_not_wait_for_a_stall_to_end(void **state) {
    (void)state;
    start_with_slow_table(WRITES);
    db.tables[2].ms = 2000;
    sim_warm(reads);
    sim_add(reads);
    sim_add((workload){WRITES, 2, .callers = 3, .calls = 1});
    sim_run(200);
    db.tables[0].ms = BY_KEY_MS;
    expect_under(sim_await(sim_add((workload){WRITES, .callers = 8, .calls = 2})), 10);
    sim_finish();
}

static void test_trials_take_a_quarter_of_the_reserve(void **state) {
    (void)state;
    start_with_slow_table(WRITES);
    sim_warm(reads);
    const crowd *quick = sim_add(reads);
    sim_add((workload){WRITES, .callers = 16, .calls = 1});
    int64_t reruns = sim_stats().rerun_total;
    sim_run(480);
    expect_under((double)(sim_stats().rerun_total - reruns), 4);
    expect_under(quick->longest_ms, 55);
    sim_finish();
}

static void test_no_trial_goes_ahead_of_a_call_that_is_late_already(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 2}, "reads");
    sim_warm((workload){.work = READS});
    sim_warm(writes);
    db.tables[0].locked_until = pgev_now() + 400;
    sim_add((workload){LONE_WRITES, .calls = 1});
    sim_run(70);
    sim_add((workload){READS, .callers = 4, .calls = 1});
    sim_run(5);
    expect_under(sim_await(sim_add((workload){WRITES, 1, .calls = 1})), 55);
    sim_finish();
}

static void test_a_stall_makes_suspects_of_its_tables_statements_only_once(void **state) {
    (void)state;
    const workload innocent = {FENCED_WRITES, .pause_ms = 10};
    sim_start((sim_config){0}, "writes");
    sim_await(sim_add((workload){WRITES, .callers = 2, .calls = 3, .extra_ms = 400}));
    sim_warm(innocent);
    const crowd *quick = sim_add(innocent);
    sim_add((workload){WRITES, .callers = 6, .calls = 1, .extra_ms = 400});
    sim_run(390);
    sim_finish();
    expect_under(quick->longest_ms, 55);
}

static void test_calls_that_were_cut_short_run_in_the_order_made(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 2}, "writes");
    sim_warm((workload){.work = WRITES});
    sim_warm(reads);
    sim_add(reads);
    db.tables[0].ms = 200;
    const crowd *writers = sim_add((workload){WRITES, .callers = 4});
    sim_run(2000);
    sim_finish();
    expect_under(writers->longest_ms, 1300);
}

/* ---- Transactions ---- */

static void test_transactions_and_reads_take_turns(void **state) {
    (void)state;
    EACH(int, pool, 1, 2, 4, 32) {
        sim_start((sim_config){.connections = *pool}, "transactions and reads");
        db.tables[0].ms = db.tables[1].ms = 1;
        sim_warm(reads);
        const crowd *readers = sim_add((workload){READS, 1, .callers = 8});
        const crowd *transactions = sim_add((workload){TRANSACTIONS, .callers = *pool + 4});
        sim_run(*pool == 32 ? 15 : 80);
        sim_finish();
        expect_under(readers->longest_ms, 20);
        expect_under(transactions->longest_ms, 80);
    }
}

static void test_no_transaction_begins_behind_a_slow_commit(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 2}, "transactions");
    sim_warm((workload){.work = TRANSACTIONS});
    sim_warm((workload){TRANSACTIONS, .table = 1});
    db.tables[0].commit_ms = 300;
    sim_add((workload){TRANSACTIONS, .calls = 1});
    sim_add((workload){LONE_WRITES, 1, .calls = 1, .extra_ms = 30});
    sim_run(20);
    expect_under(sim_await(sim_add((workload){TRANSACTIONS, 1, .calls = 1})), 20);
    sim_finish();
}

/* The promise cannot hold here: a lease may have the reserve. */
static void test_reads_wait_while_every_connection_is_leased(void **state) {
    (void)state;
    sim_start((sim_config){0}, "transactions");
    sim_warm(reads);
    db.tables[0].row_locked_until = pgev_now() + 300;
    sim_add((workload){TRANSACTIONS, .callers = 4, .calls = 1, .on_locked_row = true});
    sim_run(1);
    const crowd *readers = sim_add(reads);
    sim_finish();
    expect_over(readers->longest_ms, 299);
    expect_under(readers->longest_ms, 305);
}

/* ---- A busy loop, where answers wait in their sockets ---- */

static void test_calls_share_round_trips_on_a_busy_loop(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, FENCED_WRITES) {
        EACH(double, tick, 15, 60, 100) {
            sim_start((sim_config){0}, "%s, ticks of %g ms", work_names[*w], *tick);
            sim_warm((workload){.work = *w});
            sim_hold_loop(*tick);
            sim_await(sim_add((workload){*w, .calls = 8})); /* each has a whole tick to itself */
            double ticks = sim_await(sim_add((workload){*w, .callers = 50, .calls = 1})) / *tick;
            expect_under(ticks, 2.1);
            expect_under(db.errors + db.cancels, 1);
            sim_finish();
        }
    }
}

static void test_a_slow_statement_is_seen_to_be_on_a_busy_loop(void **state) {
    (void)state;
    sim_start((sim_config){0}, "reads");
    db.tables[0].ms = 150;
    sim_hold_loop(15);
    sim_warm((workload){.work = READS});
    int errors = db.errors;
    sim_await(sim_add((workload){READS, .callers = 8, .calls = 1}));
    expect_under(db.errors - errors, 1);
    sim_finish();
}

int run_fairness(void) {
    const struct CMUnitTest tests[] = {
        sim_test(test_a_backlog_of_one_statement_delays_no_other),
        sim_test(test_a_backlog_of_many_costly_statements_delays_no_quick_one),
        sim_test(test_a_pile_of_one_slow_statement_delays_no_other_slow_one),
        sim_test(test_slow_calls_leave_a_connection_for_a_games_next_tick),
        sim_test(test_slow_calls_with_no_rival_use_every_connection),
        sim_test(test_a_statement_that_locks_no_row_is_not_its_own_rival),
        sim_test(test_a_locked_row_leaves_a_connection_for_its_statements_other_rows),
        sim_test(test_a_statement_that_is_quick_again_need_not_wait_for_a_stall_to_end),
        sim_test(test_trials_take_a_quarter_of_the_reserve),
        sim_test(test_transactions_and_reads_take_turns),
        sim_test(test_reads_wait_while_every_connection_is_leased),
        sim_test(test_calls_share_round_trips_on_a_busy_loop),
        sim_test(test_a_slow_statement_is_seen_to_be_on_a_busy_loop),
        sim_test(test_a_stall_makes_suspects_of_its_tables_statements_only_once),
        sim_test(test_calls_that_were_cut_short_run_in_the_order_made),
        sim_test(test_no_transaction_begins_behind_a_slow_commit),
        sim_test(test_a_backlog_of_cheap_calls_waits_in_the_queue),
        sim_test(test_no_trial_goes_ahead_of_a_call_that_is_late_already),
        sim_test(test_calls_that_were_skipped_keep_their_place_in_a_backlog),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
