#include "pool/plan.h"

#include <math.h>

enum {
    HISTORY_RUNS = 16,
    AVERAGED_RUNS = 8,
    SUSPECT_STALLS = 3,
    SUSPECT_MS = 4 * GUARD_MS,
    /* Fast calls count as about for this many of the gaps between them, within limits. */
    GAPS_ABOUT = 4,
    LONGEST_ABOUT_MS = 1000,
    NEARBY_SYNCS = 32,
    SYNCS_PER_MS = 32,
    FIRST_BACKOFF_MS = 50,
    LONGEST_BACKOFF_MS = 1000
};

void history_add(history *h, double ms, size_t bytes) {
    h->outlasted = (uint16_t)(h->outlasted << 1 | (ms > GUARD_MS));
    if (h->runs < HISTORY_RUNS)
        h->runs++;
    double weight = 1.0 / (h->runs < AVERAGED_RUNS ? h->runs : AVERAGED_RUNS);
    /* One stall must not make the next trips tiny. */
    h->ms += ((ms < TRIP_MS ? ms : TRIP_MS) - h->ms) * weight;
    h->bytes += ((double)bytes - h->bytes) * weight;
    h->slow = h->outlasted && __builtin_popcount(h->outlasted) * 4 > h->runs;
}

void history_add_stall(history *h, double now) {
    if (now - h->stalled > SUSPECT_MS)
        h->stalls = 0;
    if (h->stalls < SUSPECT_STALLS)
        h->stalls++;
    h->stalled = now;
}

bool history_suspect(const history *h, double now) {
    return h->stalls >= SUSPECT_STALLS && now - h->stalled <= SUSPECT_MS;
}

bool load_fits(load one) {
    return one.statements <= TRIP_STATEMENTS && one.ms <= TRIP_MS && one.bytes <= TRIP_BYTES;
}

bool load_add(load *trip, load more) {
    load sum = {trip->statements + more.statements, trip->ms + more.ms, trip->bytes + more.bytes};
    if (trip->statements && !load_fits(sum))
        return false;
    *trip = sum;
    return true;
}

void arrivals_add(arrivals *a, double now) {
    double gap = now - a->last;
    double about = gap > LONGEST_ABOUT_MS ? 0 : gap * GAPS_ABOUT;
    about = about < GUARD_MS ? GUARD_MS : about > LONGEST_ABOUT_MS ? LONGEST_ABOUT_MS : about;
    a->last = now;
    if (now + about > a->until)
        a->until = now + about;
}

size_t plan_unguarded_cap(const arrivals *a, double now, size_t pool_size) {
    return now < a->until && pool_size > 1 ? pool_size - 1 : pool_size;
}

/* Waking a backend costs as much as several reads, but with fewer than two at work the server would
 * idle while this process handles their answers. */
size_t plan_takers(double work_ms, size_t idle, bool any_busy) {
    const double worth_waking_ms = 0.08;
    double takers = fmax(work_ms / worth_waking_ms, any_busy ? 1 : 2);
    return (size_t)fmin(takers, (double)idle);
}

size_t plan_most_syncs(double round_trip_ms) {
    return (size_t)fmin(NEARBY_SYNCS + SYNCS_PER_MS * round_trip_ms, TRIP_STATEMENTS);
}

double plan_backoff_ms(unsigned failures, double chance) {
    double most = fmin(FIRST_BACKOFF_MS * exp2(fmin(failures, 16) - 1), LONGEST_BACKOFF_MS);
    return most * (1 + chance) / 2;
}
