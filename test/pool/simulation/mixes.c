/* Seeded mixes of workloads, pools, links and stalls. */
#include "clock.h"
#include "sim.h"

#define ANY(type, ...) \
    ((const type[]){__VA_ARGS__})[random_below(sizeof((const type[]){__VA_ARGS__}) / sizeof(type))]

enum {
    STALL_MS = 350,
    CROWDS = 3
};

static int rounds;

static workload random_workload(int table_number, work w) {
    int callers = ANY(int, 1, 2, 4, 12);
    return (workload){w, table_number, .callers = callers, .statements = 1 + random_below(callers),
                      .pause_ms = callers * ANY(double, 5, 15)};
}

/* True if each statement then takes less than the guard. */
static bool start_trouble(table *t) {
    int kind = random_below(4);
    if (kind == 0)
        t->locked_until = pgev_now() + STALL_MS;
    else if (kind == 1)
        t->row_locked_until = pgev_now() + STALL_MS;
    else
        t->ms = kind == 2 ? ANY(double, 55, 70, 300) : ANY(double, 2, 12, 22, 35, 48);
    return kind == 3;
}

static void start_mix(uint64_t seed, int least_connections, bool lazy) {
    clock_restart(seed);
    sim_config config = {.connections = least_connections + ANY(int, 0, 1, 2, 2, 6),
                         .round_trip_ms = ANY(double, 0.05, 1),
                         .seed = seed + 1,
                         .lazy = lazy};
    sim_start(config, "seed %llu", (unsigned long long)seed);
}

static void stall_one_table(uint64_t seed) {
    workload troubled[CROWDS], quiet[CROWDS];
    crowd *others[CROWDS];
    start_mix(seed, 2, false);
    for (int i = 0; i < CROWDS; i++) {
        troubled[i] = random_workload(0, (work)random_below(TRANSACTIONS));
        troubled[i].on_locked_row = troubled[i].work != READS && random_below(3);
        quiet[i] = random_workload(1 + i, ANY(work, READS, WRITES, FENCED_WRITES, GROUP_COMMITS,
                                              LONE_WRITES, TRANSACTIONS));
        sim_warm(troubled[i]);
        sim_warm(quiet[i]);
    }
    for (int i = 0; i < CROWDS; i++)
        others[i] = sim_add(quiet[i]);
    sim_run(random_below(10));
    /* Statements that stay under the guard take turns. So the promise covers only one of those,
     * and not the calls that need a turn each. */
    bool just_one = start_trouble(&db.tables[0]);
    troubled[0].statements = just_one ? 1 : troubled[0].statements;
    for (int i = 0; i < (just_one ? 1 : CROWDS); i++) {
        sim_add(troubled[i]);
        sim_run(ANY(double, 0, 0, 1, 30, 70));
    }
    sim_run(STALL_MS * 2 / 3.0);
    db.tables[0].ms = BY_KEY_MS;
    sim_finish();
    for (int i = 0; i < CROWDS; i++)
        if (!just_one || quiet[i].work < LONE_WRITES)
            expect_under(others[i]->longest_ms, PROMISE_MS);
}

static void test_whatever_stalls_one_table_delays_no_other(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    for (int i = 0; i < rounds; i++)
        stall_one_table(seed + (uint64_t)i);
}

/* Here nothing is warm, any table may stall, and some calls fail or give up. The callers keep the
 * pool busy until each has made a few calls, so one that starved would never let this end. */
static void stall_anything(uint64_t seed) {
    crowd *crowds[2 * CROWDS];
    start_mix(seed, 1, true);
    for (int i = 0; i < 2 * CROWDS; i++) {
        workload load = random_workload(random_below(CROWDS), (work)random_below(WORK_KINDS));
        load.on_locked_row = load.work != READS && !random_below(3);
        load.fails = load.work != READS && !random_below(8);
        load.timeout_ms = ANY(int, 0, 0, 0, 30, 90);
        load.calls = i % 2 ? 4 : 0;
        load.pause_ms *= 2;
        crowds[i] = sim_add(load);
        sim_run(random_below(30));
        if (random_below(3) == 0)
            start_trouble(&db.tables[random_below(CROWDS)]);
    }
    sim_run(100);
    for (int i = 0; i < CROWDS; i++)
        db.tables[i].ms = BY_KEY_MS;
    for (int i = 1; i < 2 * CROWDS; i += 2)
        sim_await(crowds[i]);
    sim_finish();
}

static void test_in_any_mix_each_call_ends_and_takes_effect_once(void **state) {
    (void)state;
    uint64_t seed = test_seed();
    for (int i = 0; i < rounds; i++)
        stall_anything(seed + (uint64_t)i);
}

int run_mixes(int count) {
    const struct CMUnitTest tests[] = {
        sim_test(test_whatever_stalls_one_table_delays_no_other),
        sim_test(test_in_any_mix_each_call_ends_and_takes_effect_once),
    };
    rounds = count;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
