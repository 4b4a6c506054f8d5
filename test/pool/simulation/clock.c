#include "clock.h"

#include <math.h>
#include <sys/types.h>
#include <time.h>

#define SECOND_NS INT64_C(1000000000)

static int64_t now_ns;
static uint64_t engine_state, scenario_state;

void clock_restart(uint64_t seed) {
    now_ns = 1000 * SECOND_NS;
    engine_state = scenario_state = seed;
}

/* One more, so that rounding cannot leave it short. */
void clock_advance(double to) {
    int64_t ns = (int64_t)ceil(to * 1e6) + 1;
    now_ns = ns > now_ns ? ns : now_ns;
}

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 33);
}

int random_below(int limit) {
    return (int)(next_random(&scenario_state) % (uint32_t)limit);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    *time = (struct timespec){now_ns / SECOND_NS, now_ns % SECOND_NS};
    return 0;
}

ssize_t __wrap_getrandom(void *bytes, size_t size, unsigned flags) {
    (void)flags;
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)next_random(&engine_state);
    return (ssize_t)size;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
