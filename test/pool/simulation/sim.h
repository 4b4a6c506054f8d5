/* Runs the real engine, through pgev.h and libpq, against a modelled server on a fake clock. No
 * real time counts, so every run of a scenario gives the same figures. */
#ifndef SIMULATION_SIM_H
#define SIMULATION_SIM_H

#include "callers.h"
#include "database.h"
#include "support.h"

/* The manual's: a stall costs calls on other tables less than this. */
#define PROMISE_MS 150

typedef struct sim_config {
    int connections;      /* by default 4 */
    double round_trip_ms; /* by default 1 */
    uint64_t seed;
    bool lazy; /* it connects only as calls need it to */
    /* What the program's own work takes, for each call and each send; by default no time. */
    double call_ms, send_ms;
} sim_config;

/* Points `name` at each of the values in turn. */
#define EACH(type, name, ...)                                         \
    for (const type name##_all[] = {__VA_ARGS__}, *name = name##_all; \
         name < name##_all + sizeof name##_all / sizeof *name##_all; name++)

/* Around all scenarios. */
void sim_set_up(void);
void sim_tear_down(void);
/* After each test. */
int sim_clean_up(void **state);
#define sim_test(test) cmocka_unit_test_teardown(test, sim_clean_up)

/* Starts afresh, with a new pool. The name is for failures. */
__attribute__((format(printf, 2, 3))) void sim_start(sim_config config, const char *name, ...);
/* Has the workload's statements classed, prepared and timed. */
void sim_warm(workload calls);
crowd *sim_add(workload calls);
void sim_run(double ms);
/* Until the crowd has made all of its calls. Gives how long that took. */
double sim_await(const crowd *c);
/* From now on the program holds the loop for this long between its turns. */
void sim_hold_loop(double ms);
/* The pool takes this for its round trip, as after a connect that was slow. */
void sim_misjudge_round_trip(double ms);
pgev_stats sim_stats(void);
/* Lets the calls under way end. Each must have run once, or been rolled back before it ran again,
 * and only those that were meant to may have failed. */
void sim_finish(void);

/* A figure that is out of range fails the test once it has ended, so that one run shows them all.
 */
#define expect_under(figure, limit) sim_expect(#figure, figure, -1, limit)
#define expect_over(figure, limit) sim_expect(#figure, figure, limit, 1e18)
void sim_expect(const char *what, double figure, double over, double under);

int run_stalls(void);
int run_fairness(void);
int run_throughput(void);
int run_mixes(int count);

#endif
