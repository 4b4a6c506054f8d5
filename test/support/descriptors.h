#ifndef TEST_DESCRIPTORS_H
#define TEST_DESCRIPTORS_H

#include <glob.h>
#include <stdlib.h>

/* How many this process has open. */
static inline size_t count_descriptors(void) {
    glob_t found;
    if (glob("/proc/self/fd/*", 0, NULL, &found) != 0)
        abort();
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

#endif
