/* The program's side: groups of callers, each of which makes one call after another. */
#ifndef SIMULATION_CALLERS_H
#define SIMULATION_CALLERS_H

#include "pgev.h"

typedef enum work {
    READS,
    WRITES,        /* under the guard */
    FENCED_WRITES, /* their statement is opaque */
    GROUP_COMMITS,
    LONE_WRITES,  /* with PGEV_ALONE */
    BATCHES,      /* of BATCH_ROWS writes */
    TRANSACTIONS, /* of one write */
    WORK_KINDS
} work;

enum {
    BATCH_ROWS = 8
};

extern const char *const work_names[WORK_KINDS];

typedef struct workload {
    work work;
    int table;
    int callers;         /* by default 1 */
    int statements;      /* different texts, which the callers share out; by default 1 */
    int first_statement; /* their numbers start here */
    int calls;           /* of each caller; by default until the scenario ends */
    double pause_ms;     /* between a caller's calls, on average */
    double extra_ms;     /* of the server's time, besides the table's */
    int timeout_ms;
    bool on_locked_row, fails;
    bool is_sampled; /* a read that is left to chance, and so undoable */
} workload;

/* A workload's callers, and what they have seen. A transaction counts as one call. */
typedef struct crowd {
    workload load;
    int calls, failures;
    int wrong; /* calls that ran too often, or whose outcome is not what the server did */
    double longest_ms, total_ms;
    int active; /* callers */
    bool stopping;
    pgev_loop *loop;
    pgev_pool *pool;
    struct caller *callers;
} crowd;

void crowd_start(crowd *c, pgev_loop *loop, pgev_pool *pool, workload load);
/* Its callers make no more calls. */
void crowd_stop(crowd *c);
void crowd_free(crowd *c);

#endif
