#include "statement/history.h"

enum {
    HISTORY_RUNS = 16,
    FAILURE_RUNS = 128,
    HEAVY_MS = 10,
    /* A statement is stalling after this many guard hits, until this long passes with none. */
    STALLING_HITS = 2,
    STALLING_MS = 4 * GUARD_MS
};

void history_add(history *h, double ms, size_t bytes) {
    h->outlasted = (uint16_t)(h->outlasted << 1 | (ms > GUARD_MS));
    h->overrunning &= ms > GUARD_MS;
    if (h->runs < HISTORY_RUNS)
        h->runs++;
    int runs = h->runs < AVERAGED_RUNS ? h->runs : AVERAGED_RUNS;
    /* The cap keeps one stall from making the next pipelines tiny. */
    h->ms = moving_average(h->ms, ms < PIPELINE_MS ? ms : PIPELINE_MS, runs);
    h->bytes = moving_average(h->bytes, (double)bytes, runs);
    h->failures -= h->failures / FAILURE_RUNS;
    h->slow = h->outlasted && __builtin_popcount(h->outlasted) * 4 > h->runs;
}

void history_add_size(history *h, size_t bytes) {
    h->bytes = moving_average(h->bytes, (double)bytes, AVERAGED_RUNS);
}

void history_add_stall(history *h, double now) {
    if (now - h->stalled > STALLING_MS)
        h->stalls = 0;
    if (h->stalls < STALLING_HITS)
        h->stalls++;
    h->stalled = now;
}

void history_note_overrun(history *h) {
    h->overrunning = true;
}

void history_add_failure(history *h) {
    h->failures += 1.0 / FAILURE_RUNS;
}

void history_forget(history *h) {
    h->runs = 0;
    h->outlasted = 0;
}

bool history_is_failing(const history *h) {
    return h->failures > 0.02;
}

bool history_is_heavy(const history *h) {
    return h->ms > HEAVY_MS && h->runs > 1; /* a first run may only have found the server cold */
}

bool history_is_stalling(const history *h, double now) {
    return h->overrunning || (h->stalls >= STALLING_HITS && now - h->stalled <= STALLING_MS);
}
