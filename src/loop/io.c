/* Watching descriptors, and letting go of them in the child of a fork. */
#include <math.h>
#include <unistd.h>

#include "loop/shared.h"

/* ---- Forks ---- */

/* The parent shares the sockets and the kernel's side of the watchers, so those must not change. */
static void disown(loop_shared *f) {
    *f->unforked = true;
    f->pid = f->pid ? getpid() : 0;
    f->generation++;
    read_fd_disown(&f->read_fd);
    backend_fd_close(&f->backend_fd);
    if (!f->hosted)
        ev_loop_fork(f->ev);
    LIST_EACH (node, &f->main.ios)
        loop_io_stop(OWNER(node, loop_io, link));
    LIST_EACH (node, &f->blocking.ios)
        loop_io_stop(OWNER(node, loop_io, link));
}

loop_shared *loop_shared_of(const pgev_loop *loop) {
    loop_shared *f = loop->shared;
    if (!*f->unforked || (f->pid && f->pid != getpid()))
        disown(f);
    return f;
}

unsigned loop_generation(pgev_loop *loop) {
    return loop_shared_of(loop)->generation;
}

/* ---- Descriptors ---- */

static void on_ready(struct ev_loop *ev, ev_io *watcher, int events) {
    loop_io *io = watcher->data;
    ev_feed_event(ev, &io->loop->alarm, EV_CUSTOM);
    loop_shared_of(io->loop);
    if (io->events)
        io->ready(io, events & EV_WRITE ? LOOP_WRITE : LOOP_READ);
}

static void switch_watcher(loop_io *io, ev_io *watcher, int event, bool on) {
    struct ev_loop *ev = io->loop->shared->ev;
    if (on == ev_is_active(watcher))
        return;
    if (on) {
        ev_io_set(watcher, io->fd, event);
        ev_io_start(ev, watcher);
        ev_unref(ev);
    } else {
        ev_ref(ev);
        ev_io_stop(ev, watcher);
    }
}

void loop_io_init(loop_io *io, pgev_loop *loop, void (*ready)(loop_io *io, unsigned events)) {
    *io = (loop_io){.loop = loop, .fd = -1, .duplicate = -1, .ready = ready};
    list_init(&io->link);
    ev_init(&io->reader, on_ready);
    ev_init(&io->writer, on_ready);
    io->reader.data = io->writer.data = io;
}

static void set_events(loop_io *io, unsigned events) {
    const loop_shared *f = loop_shared_of(io->loop);
    if (events == io->events)
        return;
    backend_fd_watch(&f->backend_fd, io->fd, &io->duplicate, events);
    switch_watcher(io, &io->reader, EV_READ, events & LOOP_READ);
    switch_watcher(io, &io->writer, EV_WRITE, events & LOOP_WRITE);
    io->events = events;
    if (events)
        list_append(&io->loop->ios, &io->link);
    else
        list_remove(&io->link);
}

void loop_io_watch(loop_io *io, int fd, unsigned events) {
    if (fd != io->fd)
        set_events(io, 0);
    io->fd = fd;
    set_events(io, events);
}

void loop_io_stop(loop_io *io) {
    set_events(io, 0);
}

static void backend_fd_watch_all(const pgev_loop *loop) {
    LIST_EACH (node, &loop->ios) {
        loop_io *io = OWNER(node, loop_io, link);
        backend_fd_watch(&loop->shared->backend_fd, io->fd, &io->duplicate, io->events);
    }
}

int pgev_loop_fd(pgev_loop *loop) {
    loop_shared *f = loop_shared_of(loop);
    if (!f->backend_fd.open) {
        if (!backend_fd_open(&f->backend_fd))
            return -1;
        backend_fd_watch_all(&f->main);
        backend_fd_watch_all(&f->blocking);
        backend_fd_wake_at(&f->backend_fd, fmin(f->main.alarm_at, f->blocking.alarm_at));
    }
    return f->backend_fd.epoll;
}

int pgev_loop_read_fd(pgev_loop *loop) {
    int watched = pgev_loop_fd(loop);
    read_fd *r = &loop->shared->read_fd;
    return watched >= 0 && (r->open || read_fd_open(r, watched)) ? r->event : -1;
}
