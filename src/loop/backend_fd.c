#include "loop/backend_fd.h"

#include <fcntl.h>
#include <math.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "loop/loop.h"

bool backend_fd_open(backend_fd *m) {
    *m = (backend_fd){.epoll = epoll_create1(EPOLL_CLOEXEC), .at = INFINITY};
    if (m->epoll < 0)
        return false;
    m->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (m->timer < 0) {
        close(m->epoll);
        return false;
    }
    m->open = true;
    epoll_ctl(m->epoll, EPOLL_CTL_ADD, m->timer, &(struct epoll_event){.events = EPOLLIN});
    return true;
}

void backend_fd_close(backend_fd *m) {
    if (!m->open)
        return;
    close(m->timer);
    close(m->epoll);
    m->open = false;
}

void backend_fd_watch(const backend_fd *m, int fd, int *duplicate, unsigned events) {
    struct epoll_event event = {.events = (events & LOOP_READ ? EPOLLIN : 0u) |
                                          (events & LOOP_WRITE ? EPOLLOUT : 0u)};
    if (m->open && *duplicate >= 0) {
        epoll_ctl(m->epoll, events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, *duplicate, &event);
    } else if (m->open && events) {
        *duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        epoll_ctl(m->epoll, EPOLL_CTL_ADD, *duplicate, &event);
    }
    if (!events && *duplicate >= 0) {
        close(*duplicate);
        *duplicate = -1;
    }
}

void backend_fd_wake_at(backend_fd *m, double at) {
    if (!m->open || at == m->at)
        return;
    m->at = at;
    struct itimerspec when = {0}; /* disarms, which also ends its being readable */
    if (at < 1e15) {
        when.it_value.tv_sec = (time_t)(at / 1e3);
        when.it_value.tv_nsec = (long)fmin(fmod(at, 1e3) * 1e6 + 1, 999999999);
    }
    timerfd_settime(m->timer, TFD_TIMER_ABSTIME, &when, NULL);
}
