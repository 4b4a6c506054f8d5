/* Preloaded into a server, this gives all its processes one clock that a test can set.
 *
 * PostgreSQL reads the time in a signal handler, where libfaketime, which opens its file for each
 * reading, can deadlock. This only reads a mapping. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum {
    US_PER_SECOND = 1000000
};

/* The file that PGEV_CLOCK names. The test fills in the spare setting, and then makes it current.
 */
static const volatile struct {
    int64_t current;
    struct {
        int64_t runs, offset_us;
    } settings[2];
} * dial;

__attribute__((constructor)) static void map_dial(void) {
    const char *path = getenv("PGEV_CLOCK");
    int fd = path ? open(path, O_RDONLY) : -1;
    dial = mmap(NULL, sizeof *dial, PROT_READ, MAP_SHARED, fd, 0);
    if (dial == MAP_FAILED)
        abort();
    close(fd);
}

int gettimeofday(struct timeval *restrict tv, void *restrict tz) {
    (void)tz;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t current = dial->current, us = dial->settings[current].offset_us;
    if (dial->settings[current].runs)
        us += (int64_t)now.tv_sec * US_PER_SECOND + now.tv_nsec / 1000;
    *tv = (struct timeval){us / US_PER_SECOND, us % US_PER_SECOND};
    return 0;
}
