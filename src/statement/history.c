#include "statement/history.h"

#include "statement/cache.h"

static double moving_average(double average, double sample, int runs) {
    return average + (sample - average) / runs;
}

void history_add(history *h, double ms, size_t bytes) {
    h->runs += h->runs < AVERAGED_RUNS;
    h->ms = moving_average(h->ms, ms, h->runs);
    h->bytes = moving_average(h->bytes, (double)bytes, h->runs);
    h->failures -= h->failures / FAILURE_RUNS;
    h->slow = false;
    if (ms > GUARD_MS)
        history_note_slow(h);
}

void history_add_merged(history *h, double ms_each, size_t bytes) {
    h->merged_ms = moving_average(h->merged_ms, ms_each, h->merged_ms > 0 ? AVERAGED_RUNS : 1);
    h->bytes = moving_average(h->bytes, (double)bytes, AVERAGED_RUNS);
}

void history_add_failure(history *h) {
    h->failures += 1.0 / FAILURE_RUNS;
}

/* Its next run measures it afresh. */
void history_note_slow(history *h) {
    h->slow = true;
    h->runs = 0;
    h->merged_ms = 0;
}

/* A plain read waits for no row, so it is suspected only if the stalled statement is one too. */
static void suspect_among(const list *statements, const stmt *stalled) {
    bool spares_reads = stmt_class_of(stalled) != CLASS_PLAIN_READ;
    LIST_EACH (node, statements) {
        stmt *st = OWNER(node, stmt, link);
        if ((spares_reads && stmt_class_of(st) == CLASS_PLAIN_READ) ||
            !stmt_shares_a_table(st, stalled))
            continue;
        history_note_slow(&st->history);
        suspect_among(&st->variants, stalled);
    }
}

void history_note_stall(stmt *stalled, const cache *all) {
    if (stalled->history.runs) {
        suspect_among(&all->regulars, stalled);
        suspect_among(&all->probation, stalled);
    }
    history_note_slow(&stalled->history);
}

/* Apart they cannot deadlock, and this keeps it out of groups for some hundreds of calls. */
void history_note_group_stall(history *h) {
    h->failures = 1;
}
