/* One descriptor that is readable whenever the loop has work, for hosts that do not use libev.
 * libev shows neither its epoll descriptor nor its next deadline, so this repeats both. */
#ifndef PGEV_LOOP_MIRROR_H
#define PGEV_LOOP_MIRROR_H

#include <stdbool.h>

typedef struct mirror {
    bool open;
    int epoll, timer;
    double at;
} mirror;

bool mirror_open(mirror *m);
void mirror_close(mirror *m);
/* These do nothing until it is open. events are LOOP_READ and LOOP_WRITE bits. *twin starts as -1,
 * and holds a duplicate of fd: libpq closes its own unannounced, and then epoll cannot be told to
 * forget a socket that a child process keeps open. */
void mirror_watch(const mirror *m, int fd, int *twin, unsigned events);
/* INFINITY is never. */
void mirror_wake_at(mirror *m, double at);

#endif
