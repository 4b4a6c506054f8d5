/* One descriptor that is readable whenever the loop has work, for hosts that do not use libev.
 * libev shows neither its epoll descriptor nor its next deadline, so this repeats both. */
#ifndef PGEV_LOOP_BACKEND_FD_H
#define PGEV_LOOP_BACKEND_FD_H

#include <stdbool.h>

typedef struct backend_fd {
    bool open;
    int epoll, timer;
    double at;
} backend_fd;

bool backend_fd_open(backend_fd *m);
void backend_fd_close(backend_fd *m);
/* These do nothing until it is open. events are LOOP_READ and LOOP_WRITE bits. *duplicate starts as
 * -1, and holds a duplicate of fd: libpq closes its own unannounced, and then epoll cannot be told
 * to forget a socket that a child process keeps open. */
void backend_fd_watch(const backend_fd *m, int fd, int *duplicate, unsigned events);
/* INFINITY is never. */
void backend_fd_wake_at(backend_fd *m, double at);

#endif
