/* The arithmetic of dispatch. It touches no connection and reads no clock. */
#ifndef PGEV_POOL_PLAN_H
#define PGEV_POOL_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* The statement_timeout of calls that share a connection. */
    GUARD_MS = 50,
    TRIP_STATEMENTS = 128,
    TRIP_MS = 25,
    TRIP_BYTES = 1 << 20,
    /* A call with more parameter bytes than this goes alone. */
    SHARED_PARAM_BYTES = 64 << 10
};

/* What a statement's recent runs were like. */
typedef struct history {
    uint16_t outlasted; /* a bit for each run: it took longer than the guard */
    uint8_t runs;
    bool slow;
    uint8_t stalls;   /* guard hits in quick succession */
    double stalled;   /* when the last one was */
    double ms, bytes; /* moving averages */
} history;

void history_add(history *h, double ms, size_t bytes);
void history_add_stall(history *h, double now);
/* Whether its calls keep hitting the guard just now, as when its table is locked. */
bool history_suspect(const history *h, double now);

/* What a trip holds, or what a call would add to it. */
typedef struct load {
    size_t statements;
    double ms, bytes;
} load;

/* Adds more to the trip if it fits. An empty trip takes anything. */
bool load_add(load *trip, load more);
bool load_fits(load one);

/* Tells whether fast calls are about. */
typedef struct arrivals {
    double last, until;
} arrivals;

void arrivals_add(arrivals *a, double now);
/* How many connections may run unguarded statements. */
size_t plan_unguarded_cap(const arrivals *a, double now, size_t pool_size);

/* Among how many of the idle connections to share work of that much server time. */
size_t plan_takers(double work_ms, size_t idle, bool any_busy);
/* How many Syncs may be in flight on a connection. Each can cost its neighbours a guard, so no more
 * than it takes to keep the server busy. */
size_t plan_most_syncs(double round_trip_ms);
/* The wait after that many failed connects in a row. chance is from 0 to 1. */
double plan_backoff_ms(unsigned failures, double chance);

#endif
