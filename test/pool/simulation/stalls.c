/* A stall of any kind stays with its own table's calls. */
#include <math.h>

#include "sim.h"

enum {
    STALL_MS = 320,
    BYSTANDERS = 3
};

static table *const troubled = &db.tables[0];
static const workload bystanders[BYSTANDERS] = {{READS, 1, .callers = 2, .pause_ms = 20},
                                                {WRITES, 2, .callers = 2, .pause_ms = 20},
                                                {FENCED_WRITES, 3, .callers = 2, .pause_ms = 20}};
static crowd *others[BYSTANDERS];

static void start_warm(int connections, workload load) {
    sim_start((sim_config){.connections = connections}, "%s", work_names[load.work]);
    sim_warm(load);
    for (int i = 0; i < BYSTANDERS; i++)
        sim_warm(bystanders[i]);
}

/* Their first calls travel with whatever has just been added. */
static void add_bystanders(void) {
    for (int i = 0; i < BYSTANDERS; i++)
        others[i] = sim_add(bystanders[i]);
}

static void end_stall(double after_ms) {
    sim_run(after_ms);
    for (int i = 0; i < TABLES; i++)
        db.tables[i] = (table){.ms = BY_KEY_MS};
    sim_finish();
}

static void expect_the_promise(void) {
    const crowd *reads = others[0], *writes = others[1], *fenced = others[2];
    expect_under(reads->longest_ms, PROMISE_MS);
    expect_under(writes->longest_ms, PROMISE_MS);
    expect_under(fenced->longest_ms, PROMISE_MS);
}

/* The times in `trouble` count from the start of the stall. */
static void stall(int connections, workload load, table trouble) {
    start_warm(connections, load);
    *troubled = trouble;
    troubled->ms = fmax(trouble.ms, BY_KEY_MS);
    troubled->locked_until += pgev_now();
    troubled->row_locked_until += pgev_now();
    load.pause_ms = 40;
    sim_add(load);
    add_bystanders();
    end_stall(STALL_MS);
}

static void test_a_locked_row_delays_no_other_table(void **state) {
    (void)state;
    EACH(work, w, WRITES, FENCED_WRITES, GROUP_COMMITS, LONE_WRITES, BATCHES) {
        EACH(int, pool, 2, 4) {
            stall(*pool, (workload){*w, .callers = 12, .on_locked_row = true},
                  (table){.row_locked_until = STALL_MS});
            expect_the_promise();
        }
    }
}

static void test_a_locked_table_delays_no_other(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, FENCED_WRITES) {
        EACH(int, pool, 2, 4, 32) {
            stall(*pool, (workload){*w, .callers = 40}, (table){.locked_until = STALL_MS});
            expect_the_promise();
        }
    }
}

static void test_many_statements_on_a_locked_table_delay_no_other(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, FENCED_WRITES, LONE_WRITES) {
        EACH(int, pool, 2, 4) {
            stall(*pool, (workload){*w, .callers = 16, .statements = 16},
                  (table){.locked_until = STALL_MS});
            expect_the_promise();
        }
    }
}

/* Each is still thought quick when it comes, and the last find only the reserve free. */
static void test_statements_that_reach_a_locked_table_one_by_one_delay_no_other(void **state) {
    (void)state;
    EACH(work, first, READS, WRITES, FENCED_WRITES) {
        start_warm(4, (workload){.work = *first});
        sim_warm((workload){FENCED_WRITES, .statements = 6});
        troubled->locked_until = pgev_now() + 6 * 70 + STALL_MS;
        sim_add((workload){*first, .callers = 2});
        add_bystanders();
        for (int i = 1; i < 6; i++) {
            sim_run(70);
            sim_add((workload){FENCED_WRITES, .first_statement = i, .calls = 1});
        }
        end_stall(70 + STALL_MS);
        expect_the_promise();
    }
}

static void test_new_statements_on_a_locked_table_delay_no_other(void **state) {
    (void)state;
    EACH(int, pool, 2, 4) {
        start_warm(*pool, (workload){READS, .table = 4});
        troubled->locked_until = pgev_now() + STALL_MS;
        sim_add((workload){WRITES, .callers = 8, .statements = 8, .calls = 1});
        add_bystanders();
        end_stall(STALL_MS);
        expect_the_promise();
    }
}

static void test_a_statement_that_turns_slow_delays_no_other_table(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, FENCED_WRITES, BATCHES) {
        EACH(double, ms, 8, 45, 200) {
            EACH(int, pool, 2, 4) {
                stall(*pool, (workload){*w, .callers = 24}, (table){.ms = *ms});
                expect_the_promise();
            }
        }
    }
}

/* Its other calls keep showing the statement to be quick. */
static void test_slow_calls_of_a_quick_statement_delay_no_other_table(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, BATCHES) {
        start_warm(4, (workload){.work = *w});
        sim_add((workload){*w, .callers = 2, .pause_ms = 4});
        add_bystanders();
        for (int i = 0; i < 5; i++) {
            sim_add((workload){*w, .calls = 1, .extra_ms = *w == BATCHES ? 48 : 500});
            sim_run(70);
        }
        end_stall(0);
        expect_the_promise();
    }
}

static void test_many_statements_that_turn_slow_delay_no_other_table(void **state) {
    (void)state;
    EACH(double, ms, 45, 55) {
        EACH(work, w, FENCED_WRITES, LONE_WRITES) {
            stall(2, (workload){*w, .callers = 8, .statements = 8}, (table){.ms = *ms});
            expect_the_promise();
        }
    }
}

static void test_a_call_waits_behind_only_one_of_several_locked_tables(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES) {
        sim_start((sim_config){.connections = 16}, "%s", work_names[*w]);
        for (int i = 3; i < TABLES; i++) {
            db.tables[i].ms = 0.002; /* so that they travel together */
            sim_warm((workload){*w, .table = i});
        }
        for (int i = 4; i < TABLES; i++) {
            db.tables[i].locked_until = pgev_now() + STALL_MS;
            sim_add((workload){*w, i, .calls = 1});
        }
        const crowd *behind = sim_add((workload){*w, 3, .callers = 2, .calls = 1});
        end_stall(STALL_MS);
        expect_under(behind->longest_ms, 70);
    }
}

static void test_a_lone_call_may_stall_before_it_is_sent(void **state) {
    (void)state;
    start_warm(2, (workload){READS, .table = 4});
    troubled->locked_until = pgev_now() + STALL_MS;
    sim_add((workload){LONE_WRITES, .calls = 1}); /* it waits for the lock as it is described */
    add_bystanders();
    end_stall(STALL_MS);
    expect_the_promise();
}

/* As for a deferred constraint, which makes a statement opaque. */
static void test_a_slow_commit_delays_no_other_table(void **state) {
    (void)state;
    EACH(int, pool, 2, 4, 32) {
        stall(*pool, (workload){FENCED_WRITES, .callers = 40}, (table){.commit_ms = STALL_MS});
        expect_the_promise();
    }
}

/* As for a slow disk, or a lost standby. Only a guarded write shows that this is the cause, so on a
 * pool of 2 it holds only until the first of those has committed. */
static void test_reads_go_on_while_every_commit_is_slow(void **state) {
    (void)state;
    EACH(work, w, WRITES, GROUP_COMMITS, BATCHES) {
        EACH(int, pool, 2, 4) {
            const workload same_table = {READS, .table = 3, .pause_ms = 20};
            start_warm(*pool, (workload){.work = *w});
            sim_warm(same_table);
            sim_await(sim_add((workload){WRITES, 2, .first_statement = 1, .callers = 2, .calls = 4,
                                         .extra_ms = 60}));
            for (int i = 0; i < TABLES; i++)
                db.tables[i].commit_ms = *pool == 2 ? 600 : 250;
            sim_add((workload){*w, .callers = 2});
            add_bystanders();
            const crowd *readers = sim_add(same_table);
            for (int i = 0; i < 5; i++) {
                sim_run(30);
                sim_add((workload){*w, .callers = 2});
            }
            sim_add((workload){WRITES, 2, .first_statement = 1, .calls = 1}); /* it is slow */
            end_stall(STALL_MS);
            expect_under(others[0]->longest_ms, PROMISE_MS);
            expect_under(readers->longest_ms, PROMISE_MS);
        }
    }
}

static void test_the_fence_needs_no_statement_to_stop(void **state) {
    (void)state;
    stall(4, (workload){FENCED_WRITES, .callers = 12}, (table){.ms = STALL_MS, .deaf = true});
    expect_the_promise();
}

/* The probe's answer says nothing of a later call's deadline, so that call could run twice. */
static void test_nothing_follows_a_pipeline_that_is_being_probed(void **state) {
    (void)state;
    sim_start((sim_config){.connections = 2, .round_trip_ms = 10}, "fenced writes");
    sim_warm((workload){.work = FENCED_WRITES});
    sim_warm((workload){FENCED_WRITES, .table = 1});
    sim_warm((workload){FENCED_WRITES, .table = 2});
    troubled->locked_until = pgev_now() + STALL_MS;
    sim_add((workload){FENCED_WRITES, .calls = 1});
    sim_add((workload){FENCED_WRITES, 1, .calls = 1});
    sim_run(75); /* the probe is on its way */
    sim_misjudge_round_trip(100);
    sim_add((workload){FENCED_WRITES, 2, .calls = 1});
    end_stall(STALL_MS);
    expect_over((double)sim_stats().withdrawn_total, 0);
    expect_under((double)sim_stats().withdrawn_total, 2);
}

/* ---- Where the promise cannot hold, calls wait for the stall and no longer ---- */

static void test_work_that_ignores_the_guard_holds_up_its_pipeline(void **state) {
    (void)state;
    stall(4, (workload){WRITES, .calls = 1}, (table){.ms = STALL_MS, .deaf = true});
    expect_under(others[0]->longest_ms, PROMISE_MS);
    expect_under(others[1]->longest_ms, STALL_MS + 10);
}

/* The writes come to count as slow, and a trial's commit then holds the reserve. */
static void test_while_commits_stay_slow_a_read_may_wait_for_one(void **state) {
    (void)state;
    start_warm(4, (workload){.work = WRITES});
    troubled->commit_ms = 200;
    sim_add((workload){WRITES, .callers = 6});
    const crowd *readers = sim_add(bystanders[0]);
    end_stall(1600);
    expect_under(readers->longest_ms, 205);
}

static void test_a_pool_of_one_waits_for_a_stall(void **state) {
    (void)state;
    EACH(work, w, READS, WRITES, FENCED_WRITES) {
        stall(1, (workload){*w, .callers = 12}, (table){.locked_until = STALL_MS});
        for (int i = 0; i < BYSTANDERS; i++)
            expect_under(others[i]->longest_ms, STALL_MS + 10);
    }
}

int run_stalls(void) {
    const struct CMUnitTest tests[] = {
        sim_test(test_a_locked_row_delays_no_other_table),
        sim_test(test_a_locked_table_delays_no_other),
        sim_test(test_many_statements_on_a_locked_table_delay_no_other),
        sim_test(test_statements_that_reach_a_locked_table_one_by_one_delay_no_other),
        sim_test(test_new_statements_on_a_locked_table_delay_no_other),
        sim_test(test_a_statement_that_turns_slow_delays_no_other_table),
        sim_test(test_a_slow_commit_delays_no_other_table),
        sim_test(test_reads_go_on_while_every_commit_is_slow),
        sim_test(test_the_fence_needs_no_statement_to_stop),
        sim_test(test_nothing_follows_a_pipeline_that_is_being_probed),
        sim_test(test_work_that_ignores_the_guard_holds_up_its_pipeline),
        sim_test(test_a_pool_of_one_waits_for_a_stall),
        sim_test(test_slow_calls_of_a_quick_statement_delay_no_other_table),
        sim_test(test_many_statements_that_turn_slow_delay_no_other_table),
        sim_test(test_a_call_waits_behind_only_one_of_several_locked_tables),
        sim_test(test_a_lone_call_may_stall_before_it_is_sent),
        sim_test(test_while_commits_stay_slow_a_read_may_wait_for_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
