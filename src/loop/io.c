/* Watching descriptors, and letting go of them in the child of a fork. */
#include <math.h>

#include "loop/family.h"

/* ---- Forks ---- */

/* The parent shares the sockets and the kernel's side of the watchers, so those must not change. */
static void disown(family *f) {
    *f->unforked = true;
    f->generation++;
    mirror_close(&f->mirror);
    if (!f->hosted)
        ev_loop_fork(f->ev);
    LIST_EACH (node, &f->main.ios)
        loop_io_stop(OWNER(node, loop_io, link));
    LIST_EACH (node, &f->lane.ios)
        loop_io_stop(OWNER(node, loop_io, link));
}

family *loop_family(const pgev_loop *loop) {
    if (!*loop->family->unforked)
        disown(loop->family);
    return loop->family;
}

unsigned loop_generation(pgev_loop *loop) {
    return loop_family(loop)->generation;
}

/* ---- Descriptors ---- */

static void on_ready(struct ev_loop *ev, ev_io *watcher, int events) {
    loop_io *io = watcher->data;
    ev_feed_event(ev, &io->loop->alarm, EV_CUSTOM);
    loop_family(io->loop);
    if (io->events)
        io->ready(io, events & EV_WRITE ? LOOP_WRITE : LOOP_READ);
}

static void switch_watcher(loop_io *io, ev_io *watcher, int event, bool on) {
    struct ev_loop *ev = io->loop->family->ev;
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
    *io = (loop_io){.loop = loop, .fd = -1, .twin = -1, .ready = ready};
    list_init(&io->link);
    ev_init(&io->reader, on_ready);
    ev_init(&io->writer, on_ready);
    io->reader.data = io->writer.data = io;
}

static void set_events(loop_io *io, unsigned events) {
    const family *f = loop_family(io->loop);
    if (events == io->events)
        return;
    mirror_watch(&f->mirror, io->fd, &io->twin, events);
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

static void mirror_all(const pgev_loop *loop) {
    LIST_EACH (node, &loop->ios) {
        loop_io *io = OWNER(node, loop_io, link);
        mirror_watch(&loop->family->mirror, io->fd, &io->twin, io->events);
    }
}

int pgev_loop_fd(pgev_loop *loop) {
    family *f = loop_family(loop);
    if (!f->mirror.open) {
        if (!mirror_open(&f->mirror))
            return -1;
        mirror_all(&f->main);
        mirror_all(&f->lane);
        mirror_wake_at(&f->mirror, fmin(f->main.alarm_at, f->lane.alarm_at));
    }
    return f->mirror.epoll;
}
