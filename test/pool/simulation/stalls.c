/* A stall of any kind stays with its own table's calls. */
#include "sim.h"

enum {
    TROUBLED,
    OTHER,
    STALL_MS = 400
};

static table *const troubled = &db.tables[TROUBLED];

static void lock_row(void) {
    troubled->row_locked_until = pgev_now() + STALL_MS;
}

static void lock_table(void) {
    troubled->locked_until = pgev_now() + STALL_MS;
}

static void slow_commits(void) {
    troubled->commit_ms = STALL_MS;
}

static void slow_to_just_under_the_guard(void) {
    troubled->ms = 45;
}

static void slow_to_over_the_guard(void) {
    troubled->ms = 200;
}

static void slow_a_little(void) {
    troubled->ms = 8;
}

static void stall_on(int connections, workload load, void (*trouble)(void)) {
    static const work kinds[] = {READS, WRITES, FENCED_WRITES};
    crowd *others[3];
    sim_start((sim_config){.connections = connections}, "%d callers of %s", load.callers,
              work_names[load.work]);
    sim_warm(load);
    for (int i = 0; i < 3; i++) {
        workload other = {kinds[i], OTHER + i, .callers = 2, .pause_ms = 20};
        sim_warm(other);
    }
    trouble();
    load.on_locked_row = true;
    sim_add(load);
    for (int i = 0; i < 3; i++)
        others[i] = sim_add((workload){kinds[i], OTHER + i, .callers = 2, .pause_ms = 20});
    sim_run(STALL_MS);
    *troubled = (table){.ms = 0.02};
    sim_finish();
    expect_under(others[0]->longest_ms, PROMISE_MS);
    expect_under(others[1]->longest_ms, PROMISE_MS);
    expect_under(others[2]->longest_ms, PROMISE_MS);
}

static void stall_each(int statements, void (*trouble)(void)) {
    static const int pools[] = {2, 4, 32};
    for (work w = READS; w < TRANSACTIONS; w++)
        for (int i = 0; i < 3; i++)
            for (int callers = statements; callers <= 40; callers += 39)
            stall_on(pools[i], (workload){w, TROUBLED, .callers = callers, .statements = statements, .pause_ms = 10}, trouble);
}
#define T(n, s, f) static void n(void **state) { (void)state; stall_each(s, f); }
T(row,1,lock_row) T(tab,1,lock_table) T(many,20,lock_table) T(commit,1,slow_commits) T(under,1,slow_to_just_under_the_guard) T(over,1,slow_to_over_the_guard) T(little,1,slow_a_little)
int run_stalls(void) {
    const struct CMUnitTest tests[] = {sim_test(row),sim_test(tab),sim_test(many),sim_test(commit),sim_test(under),sim_test(over),sim_test(little)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
