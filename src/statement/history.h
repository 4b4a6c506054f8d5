/* What a statement's recent runs were like. It decides whether its next call may share a
 * connection. Nothing here reads a clock. */
#ifndef PGEV_STATEMENT_HISTORY_H
#define PGEV_STATEMENT_HISTORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* The guard: the statement_timeout of calls that share a connection. */
    GUARD_MS = 50,
    /* The most that is sent to one connection at once, in statements, server time and bytes. */
    PIPELINE_STATEMENTS = 128,
    PIPELINE_MS = 25,
    PIPELINE_BYTES = 1 << 20,
    AVERAGED_RUNS = 8
};

typedef struct history {
    uint16_t outlasted; /* a bit for each run: it took longer than the guard */
    uint8_t runs;
    bool slow;
    bool overrunning; /* a call has run past the guard, and none has been quick since */
    uint8_t stalls;   /* guard hits in quick succession */
    double stalled;   /* when the last one was */
    double ms, bytes; /* moving averages */
    double failures;  /* the share of its recent calls that failed */
} history;

static inline double moving_average(double average, double sample, int runs) {
    return average + (sample - average) / runs;
}

void history_add(history *h, double ms, size_t bytes);
/* For a run whose time says nothing of the statement by itself. */
void history_add_size(history *h, size_t bytes);
void history_add_stall(history *h, double now);
/* A call that is still running has outlasted the guard. */
void history_note_overrun(history *h);
void history_add_failure(history *h);
/* Its pipeline was late, so it may have become slow. Its next run measures it afresh. */
void history_forget(history *h);
/* Whether it fails so often that its neighbours would lose by sharing a Sync with it. */
bool history_is_failing(const history *h);
/* Whether it takes the server so long that a queue of its calls would hold others up. */
bool history_is_heavy(const history *h);
/* Whether its calls keep outlasting the guard just now, as when its table is locked. */
bool history_is_stalling(const history *h, double now);

#endif
