#include "loop/mirror.h"

#include <fcntl.h>
#include <math.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "loop/loop.h"

bool mirror_open(mirror *m) {
    *m = (mirror){.epoll = epoll_create1(EPOLL_CLOEXEC), .at = INFINITY};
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

void mirror_close(mirror *m) {
    if (!m->open)
        return;
    close(m->timer);
    close(m->epoll);
    m->open = false;
}

void mirror_watch(const mirror *m, int fd, int *twin, unsigned events) {
    struct epoll_event event = {.events = (events & LOOP_READ ? EPOLLIN : 0u) |
                                          (events & LOOP_WRITE ? EPOLLOUT : 0u)};
    if (m->open && *twin >= 0) {
        epoll_ctl(m->epoll, events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, *twin, &event);
    } else if (m->open && events) {
        *twin = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        epoll_ctl(m->epoll, EPOLL_CTL_ADD, *twin, &event);
    }
    if (!events && *twin >= 0) {
        close(*twin);
        *twin = -1;
    }
}

void mirror_wake_at(mirror *m, double at) {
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
