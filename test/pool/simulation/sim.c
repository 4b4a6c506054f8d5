#include "sim.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "clock.h"
#include "loop/shared.h"
#include "pool/pool.h"
#include "postmaster.h"

enum {
    MOST_CROWDS = 64,
    STARVED_MS = 30000
};

static const char *folder;

static struct {
    char name[128];
    pgev_loop *loop;
    pgev_pool *pool;
    crowd crowds[MOST_CROWDS];
    int crowd_count;
    double hold_ms, held_until;
    sim_config config;
    int jobs_paid_for;
    bool has_sent; /* a turn may have, and the server has not looked yet */
    bool has_news; /* on a socket of the engine's */
} sim;

static int misses;

void sim_expect(const char *what, double figure, double over, double under) {
    bool misses_it = !(figure > over && figure < under);
    misses += misses_it;
    if (misses_it || getenv("PGEV_FIGURES"))
        print_message("# %s%s: %s is %.2f\n", misses_it ? "MISSED " : "", sim.name, what, figure);
}

/* ---- Time ---- */

/* libev's own clock is real, so the engine's timers are fired from here. */
static void take_turn(void) {
    if (sim.hold_ms > 0) /* as when it is held between its poll and its timers */
        loop_turn(sim.loop);
    if (sim.has_news)
        pgev_loop_step(sim.loop);
    sim.has_news = false;
    while (loop_next_work(sim.loop) <= pgev_now())
        loop_turn(sim.loop);
    sim.held_until = pgev_now() + sim.config.call_ms * (db.job_count - sim.jobs_paid_for);
    sim.jobs_paid_for = db.job_count;
    sim.has_sent = true;
}

/* What a turn has sent leaves once its calls' time has passed. */
static void end_turn(void) {
    int sends = db.sends;
    sim.has_news |= postmaster_receive();
    sim.held_until = pgev_now() + sim.hold_ms + sim.config.send_ms * (db.sends - sends);
    sim.has_sent = false;
}

static double next_turn(void) {
    return fmax(sim.held_until,
                sim.has_sent || sim.has_news || sim.hold_ms > 0 ? 0 : loop_next_work(sim.loop));
}

static void run_until(double end, const int *active) {
    while (pgev_now() < end && (!active || *active)) {
        clock_advance(fmin(end, fmin(next_turn(), postmaster_next_event())));
        sim.has_news |= postmaster_run();
        if (next_turn() <= pgev_now())
            (sim.has_sent ? end_turn : take_turn)();
    }
}

void sim_run(double ms) {
    run_until(pgev_now() + ms, NULL);
}

double sim_await(const crowd *c) {
    double from = pgev_now();
    run_until(from + STARVED_MS, &c->active);
    expect_under(c->active, 1);
    return pgev_now() - from;
}

void sim_hold_loop(double ms) {
    sim.hold_ms = ms;
}

void sim_misjudge_round_trip(double ms) {
    sim.pool->subpools[SUBPOOL_MAIN].servers.round_trip = ms;
}

/* ---- A scenario ---- */

static void free_scenario(void) {
    while (sim.crowd_count)
        crowd_free(&sim.crowds[--sim.crowd_count]);
    if (sim.pool)
        pgev_pool_free(sim.pool);
    postmaster_restart(0);
    pgev_loop_free(sim.loop);
    sim.pool = NULL;
    sim.loop = NULL;
}

static void drop_log_line(void *data, pgev_level level, const char *line) {
    (void)data, (void)level, (void)line;
}

static pgev_config *configure(sim_config wanted) {
    char size[16];
    (void)snprintf(size, sizeof size, "%d", wanted.connections);
    const char *const keys[][2] = {{"host", folder},
                                   {"port", "5432"},
                                   {"username", "model"},
                                   {"password", "model"},
                                   {"database", "model"},
                                   {"async", "true"},
                                   {"pool_size", size},
                                   {"min_size", wanted.lazy ? "0" : size},
                                   {"query_timeout_ms", "60000"},
                                   {"acquire_timeout_ms", "60000"}};
    pgev_config *config = pgev_config_new();
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        assert_null(pgev_config_set(config, keys[i][0], keys[i][1]));
    return config;
}

void sim_start(sim_config config, const char *name, ...) {
    free_scenario();
    config.connections = config.connections ? config.connections : 4;
    config.round_trip_ms = config.round_trip_ms > 0 ? config.round_trip_ms : 1;
    va_list args;
    va_start(args, name);
    int length = snprintf(sim.name, sizeof sim.name, "pool of %d, ", config.connections);
    (void)vsnprintf(sim.name + length, sizeof sim.name - (size_t)length, name, args);
    va_end(args);
    clock_restart(config.seed);
    database_restart();
    postmaster_restart(config.round_trip_ms);
    sim.config = config;
    sim.hold_ms = sim.held_until = 0;
    sim.jobs_paid_for = 0;
    sim.has_sent = sim.has_news = false;
    sim.loop = pgev_loop_new(NULL);
    assert_null(
        pgev_pool_new(sim.loop, configure(config), &(pgev_hooks){.log = drop_log_line}, &sim.pool));
    for (int ms = 0; !config.lazy && sim_stats().idle < config.connections; ms++) {
        assert_true(ms < STARVED_MS);
        sim_run(1);
    }
}

crowd *sim_add(workload calls) {
    assert_true(sim.crowd_count < MOST_CROWDS);
    crowd *c = &sim.crowds[sim.crowd_count++];
    crowd_start(c, sim.loop, sim.pool, calls);
    return c;
}

void sim_warm(workload calls) {
    sim_await(sim_add((workload){.work = calls.work,
                                 .table = calls.table,
                                 .statements = calls.statements,
                                 .is_sampled = calls.is_sampled,
                                 .callers = calls.statements > 1 ? calls.statements : 2,
                                 .calls = 6,
                                 .pause_ms = 4}));
}

pgev_stats sim_stats(void) {
    pgev_stats stats;
    pgev_pool_stats(sim.pool, &stats);
    return stats;
}

void sim_finish(void) {
    for (crowd *c = sim.crowds; c < sim.crowds + sim.crowd_count; c++)
        crowd_stop(c);
    int wrong = 0, failures = 0, repeated = 0;
    for (crowd *c = sim.crowds; c < sim.crowds + sim.crowd_count; c++) {
        sim_await(c);
        wrong += c->wrong;
        failures += c->load.fails || c->load.timeout_ms ? 0 : c->failures;
    }
    for (int i = 0; i < db.job_count; i++)
        repeated += job_numbered(i)->writes && job_numbered(i)->commits > 1;
    expect_under(wrong, 1);
    expect_under(failures, 1);
    expect_under(repeated + db.overlaps, 1);
}

/* ---- For cmocka ---- */

int sim_clean_up(void **state) {
    (void)state;
    free_scenario();
    int count = misses;
    misses = 0;
    return count;
}

void sim_set_up(void) {
    folder = postmaster_start();
}

void sim_tear_down(void) {
    postmaster_stop();
}
