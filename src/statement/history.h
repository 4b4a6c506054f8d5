/* What a statement's recent runs were like. It decides whether its next call may share a
 * connection. Nothing here reads a clock. */
#ifndef PGEV_STATEMENT_HISTORY_H
#define PGEV_STATEMENT_HISTORY_H

#include <stdbool.h>
#include <stddef.h>

#include "base/tuning.h"

struct cache;
struct stmt;

typedef struct history {
    /* Its latest run outlasted the guard, or may have. One quick run clears that. */
    bool slow;
    int runs; /* that the averages are over */
    double ms, bytes;
    double merged_ms; /* for each call of a merged run; 0 if that is not known */
    double failures;  /* the share of its recent calls that failed */
} history;

void history_add(history *h, double ms, size_t bytes);
void history_add_merged(history *h, double ms_each, size_t bytes);
void history_add_failure(history *h);
/* A run was cut short, is overdue, or was among those that made a pipeline late. */
void history_note_slow(history *h);
/* Likewise, where that statement is known to be the cause. If it used to be quick, something is in
 * its way, so the others that share a table with it count as slow too. */
void history_note_stall(struct stmt *stalled, const struct cache *all);
/* A group commit that it was in has stalled, perhaps in a deadlock with another process's. */
void history_note_group_stall(history *h);

static inline bool history_is_failing(const history *h) {
    return h->failures > FAILING_SHARE;
}

static inline double history_expected_ms(const history *h, bool merged) {
    return merged && h->merged_ms > 0 ? h->merged_ms : h->runs ? h->ms : UNMEASURED_MS;
}

#endif
