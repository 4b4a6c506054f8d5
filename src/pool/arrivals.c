#include "pool/arrivals.h"

#include "statement/history.h"

enum {
    /* The connection is kept for this many of the gaps between calls, within limits. So it stays
     * kept from one tick of a game to the next. */
    GAPS_KEPT = 4,
    LONGEST_KEPT_MS = 1000
};

void arrivals_add(arrivals *a, double now) {
    double gap = now - a->last;
    double kept = gap > LONGEST_KEPT_MS ? 0 : gap * GAPS_KEPT;
    kept = kept < GUARD_MS ? GUARD_MS : kept > LONGEST_KEPT_MS ? LONGEST_KEPT_MS : kept;
    a->last = now;
    if (now + kept > a->until)
        a->until = now + kept;
}

size_t arrivals_unguarded_cap(const arrivals *a, double now, size_t pool_size) {
    return now < a->until && pool_size > 1 ? pool_size - 1 : pool_size;
}
