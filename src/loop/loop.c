#include "loop/loop.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "loop/heap.h"
#include "loop/mirror.h"

/* After this long a turn leaves its other tasks until the host has had one too. */
#define TURN_MS 2.0
/* A deadline that is always past. 0 would mean stopped. */
#define AT_ONCE 1e-3

enum {
    MAX_LANE_SOCKETS = 1024,
    LINGER_ROUNDS = 8,
    ERRAND_MS = 100
};

typedef struct family family;

struct pgev_loop {
    family *family;
    list ios, tasks, late_tasks, errands;
    loop_timer *timers;
    ev_timer alarm; /* its callback is the turn */
    double alarm_at;
    bool turning;
};

/* One run of the loop. They nest when a task blocks. */
typedef struct run {
    struct run *outer;
    const bool *done;
} run;

/* A loop, its blocking lane, and what the two share. */
struct family {
    pgev_loop main, lane;
    struct ev_loop *ev;
    bool hosted, stopping, keeping_alive;
    size_t references, holds;
    run *running;
    mirror mirror;
    bool *unforked; /* on a page that a fork wipes; getpid would cost a system call */
    unsigned generation;
};

double pgev_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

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

static family *family_now(const pgev_loop *loop) {
    if (!*loop->family->unforked)
        disown(loop->family);
    return loop->family;
}

unsigned loop_generation(pgev_loop *loop) {
    return family_now(loop)->generation;
}

/* ---- Waking ---- */

static bool has_tasks(const pgev_loop *loop) {
    return !list_empty(&loop->tasks) || !list_empty(&loop->late_tasks);
}

static double next_work(const pgev_loop *loop) {
    return has_tasks(loop) ? AT_ONCE : loop->timers ? loop->timers->at : INFINITY;
}

/* Every watcher is unreferenced, so this one reference decides whether ev_run returns. */
static void update_keep_alive(family *f) {
    bool wanted = f->holds > 0 || has_tasks(&f->main) || has_tasks(&f->lane);
    if (wanted != f->keeping_alive)
        (wanted ? ev_ref : ev_unref)(f->ev);
    f->keeping_alive = wanted;
}

static void set_alarm(pgev_loop *loop, double at) {
    family *f = family_now(loop);
    if (ev_is_active(&loop->alarm))
        ev_ref(f->ev);
    ev_timer_stop(f->ev, &loop->alarm);
    loop->alarm_at = at;
    if (isfinite(at)) {
        if (at > AT_ONCE)
            ev_now_update(f->ev); /* libev counts from its cached time */
        /* It repeats so that it never stops itself, which would upset the reference count. */
        ev_timer_set(&loop->alarm, at > AT_ONCE ? fmax(at - pgev_now(), 0) / 1e3 : 0, 1e6);
        ev_timer_start(f->ev, &loop->alarm);
        ev_unref(f->ev);
    }
    mirror_wake_at(&f->mirror, fmin(f->main.alarm_at, f->lane.alarm_at));
}

/* The alarm only moves earlier here: most timers are stopped long before they are due, and one
 * needless turn costs less than moving it for each. */
static void wake_for_work(pgev_loop *loop) {
    if (loop->turning)
        return;
    if (!ev_is_pending(&loop->alarm) && next_work(loop) < loop->alarm_at)
        set_alarm(loop, next_work(loop));
    update_keep_alive(loop->family);
}

/* ---- Turns ---- */

static bool run_first(list *tasks) {
    if (list_empty(tasks))
        return false;
    loop_task *task = OWNER(list_pop(tasks), loop_task, link);
    task->run(task);
    return true;
}

/* Work is taken one piece at a time, so that a task may run the loop again. */
static void turn(pgev_loop *loop) {
    double began = pgev_now(), end = began + TURN_MS;
    bool outer_turn = loop->turning;
    loop->turning = true;
    while (loop->timers && loop->timers->at <= began) {
        loop_timer *timer = loop->timers;
        loop_timer_stop(loop, timer);
        timer->fire(timer);
        if (pgev_now() > end - TURN_MS / 2)
            break;
    }
    while ((run_first(&loop->tasks) || run_first(&loop->late_tasks)) && pgev_now() < end)
        ;
    while (run_first(&loop->late_tasks))
        ;
    loop->turning = false;
    if (loop->alarm_at <= began || next_work(loop) < loop->alarm_at)
        set_alarm(loop, next_work(loop));
    wake_for_work(loop);
    loop->turning = outer_turn;
}

static bool run_is_over(const family *f) {
    return f->running && f->running->done && *f->running->done;
}

static void on_alarm(struct ev_loop *ev, ev_timer *alarm, int events) {
    pgev_loop *loop = loop_retain(OWNER(alarm, pgev_loop, alarm));
    if (events & EV_TIMER)
        loop->alarm_at = AT_ONCE; /* spent, even if libev's clock ran a little ahead */
    turn(loop);
    if (run_is_over(loop->family))
        ev_break(ev, EVBREAK_ONE);
    pgev_loop_free(loop);
}

/* ---- Descriptors ---- */

static void on_ready(struct ev_loop *ev, ev_io *watcher, int events) {
    loop_io *io = watcher->data;
    ev_feed_event(ev, &io->loop->alarm, EV_CUSTOM);
    family_now(io->loop);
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
    const family *f = family_now(io->loop);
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

/* ---- Timers, tasks and holds ---- */

void loop_timer_start(pgev_loop *loop, loop_timer *timer, double at) {
    loop_timer_stop(loop, timer);
    timer->at = fmax(at, AT_ONCE);
    heap_insert(&loop->timers, timer);
    wake_for_work(loop);
}

void loop_timer_stop(pgev_loop *loop, loop_timer *timer) {
    if (timer->at > 0)
        heap_remove(&loop->timers, timer);
    timer->at = 0;
}

void loop_task_init(loop_task *task, void (*callback)(loop_task *task)) {
    list_init(&task->link);
    task->run = callback;
}

static void defer_on(pgev_loop *loop, list *tasks, loop_task *task) {
    if (list_empty(&task->link)) {
        list_append(tasks, &task->link);
        wake_for_work(loop);
    }
}

void loop_defer(pgev_loop *loop, loop_task *task) {
    defer_on(loop, &loop->tasks, task);
}

void loop_defer_late(pgev_loop *loop, loop_task *task) {
    defer_on(loop, &loop->late_tasks, task);
}

void loop_task_stop(loop_task *task) {
    list_remove(&task->link);
}

void loop_hold(pgev_loop *loop) {
    if (loop->family->holds++ == 0)
        update_keep_alive(loop->family);
}

void loop_unhold(pgev_loop *loop) {
    if (--loop->family->holds == 0)
        update_keep_alive(loop->family);
}

void loop_errand_start(pgev_loop *loop, loop_errand *errand, void (*give_up)(loop_errand *errand)) {
    errand->give_up = give_up;
    list_init(&errand->link);
    list_append(&loop->errands, &errand->link);
    loop_hold(loop);
}

void loop_errand_end(pgev_loop *loop, loop_errand *errand) {
    if (!list_empty(&errand->link))
        loop_unhold(loop);
    list_remove(&errand->link);
}

/* ---- Running ---- */

static void run_ev(family *f, const bool *done, int flags) {
    run this = {f->running, done};
    bool turning = f->main.turning, lane_turning = f->lane.turning;
    f->running = &this;
    f->main.turning = f->lane.turning = false;
    if (turning) /* the turn that this interrupts has spent the alarm */
        set_alarm(&f->main, next_work(&f->main));
    if (lane_turning)
        set_alarm(&f->lane, next_work(&f->lane));
    wake_for_work(&f->main);
    wake_for_work(&f->lane);
    ev_run(f->ev, flags);
    f->main.turning = turning;
    f->lane.turning = lane_turning;
    f->running = this.outer;
}

/* Serves the lane's sockets without libev, which would run everyone's. True if any was ready. */
static bool poll_lane(pgev_loop *lane, double until) {
    struct pollfd fds[MAX_LANE_SOCKETS];
    nfds_t count = 0;
    LIST_EACH (node, &lane->ios) {
        const loop_io *io = OWNER(node, loop_io, link);
        short events = (short)((io->events & LOOP_READ ? POLLIN : 0) |
                               (io->events & LOOP_WRITE ? POLLOUT : 0));
        if (count < MAX_LANE_SOCKETS)
            fds[count++] = (struct pollfd){.fd = io->fd, .events = events};
    }
    if (poll(fds, count, (int)ceil(fmin(fmax(until - pgev_now(), 0), 1e6))) <= 0)
        return false;

    for (nfds_t i = 0; i < count; i++) {
        if (!fds[i].revents)
            continue;
        /* An earlier callback may have freed this socket's watcher, so look for it afresh. */
        LIST_EACH (node, &lane->ios) {
            loop_io *io = OWNER(node, loop_io, link);
            if (io->fd != fds[i].fd)
                continue;
            ev_clear_pending(lane->family->ev, &io->reader);
            ev_clear_pending(lane->family->ev, &io->writer);
            io->ready(io, io->events & ((fds[i].revents & ~POLLOUT ? LOOP_READ : 0u) |
                                        (fds[i].revents & ~POLLIN ? LOOP_WRITE : 0u)));
            break;
        }
    }
    return true;
}

static void see_errands_out(pgev_loop *loop) {
    if (list_empty(&loop->errands))
        return;
    for (double end = pgev_now() + ERRAND_MS; !list_empty(&loop->errands) && pgev_now() < end;) {
        poll_lane(loop, fmin(end, next_work(loop)));
        turn(loop);
    }
}

static void run_lane(pgev_loop *lane, const bool *done) {
    bool outer_turn = lane->turning;
    lane->turning = true;
    /* After a long pause, answers that are waiting must still beat their timeouts. */
    if (lane->timers && lane->timers->at <= pgev_now())
        poll_lane(lane, 0);
    for (turn(lane); !*done; turn(lane))
        poll_lane(lane, next_work(lane));
    /* Nothing may run the lane for a while, so let a cancel get as far as it can. */
    see_errands_out(lane);
    for (int i = 0; i < LINGER_ROUNDS && lane->family->holds && poll_lane(lane, 0); i++)
        turn(lane);
    lane->turning = outer_turn;
}

bool loop_wait(pgev_loop *loop, const bool *done) {
    family *f = family_now(loop_retain(loop));
    if (loop == &f->lane)
        run_lane(loop, done);
    else if (!f->hosted && !*done)
        run_ev(f, done, 0);
    pgev_loop_free(loop);
    return *done;
}

void pgev_loop_run(pgev_loop *loop) {
    family *f = family_now(loop_retain(loop));
    f->stopping = false;
    run_ev(f, &f->stopping, 0);
    pgev_loop_free(loop);
}

void pgev_loop_stop(pgev_loop *loop) {
    loop->family->stopping = true;
}

bool pgev_loop_step(pgev_loop *loop) {
    family *f = family_now(loop_retain(loop));
    run_ev(f, NULL, EVRUN_NOWAIT);
    bool pending = f->keeping_alive;
    pgev_loop_free(loop);
    return pending;
}

static void mirror_all(const pgev_loop *loop) {
    LIST_EACH (node, &loop->ios) {
        loop_io *io = OWNER(node, loop_io, link);
        mirror_watch(&loop->family->mirror, io->fd, &io->twin, io->events);
    }
}

int pgev_loop_fd(pgev_loop *loop) {
    family *f = family_now(loop);
    if (!f->mirror.open) {
        if (!mirror_open(&f->mirror))
            return -1;
        mirror_all(&f->main);
        mirror_all(&f->lane);
        mirror_wake_at(&f->mirror, fmin(f->main.alarm_at, f->lane.alarm_at));
    }
    return f->mirror.epoll;
}

/* ---- Lifetime ---- */

static void init_member(pgev_loop *loop, family *f) {
    *loop = (pgev_loop){.family = f, .alarm_at = INFINITY};
    list_init(&loop->ios);
    list_init(&loop->tasks);
    list_init(&loop->late_tasks);
    list_init(&loop->errands);
    ev_init(&loop->alarm, on_alarm);
    ev_set_priority(&loop->alarm, EV_MINPRI);
}

static bool *new_fork_mark(void) {
    bool *mark =
        mmap(NULL, sizeof *mark, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mark == MAP_FAILED)
        return NULL;
    madvise(mark, sizeof *mark, MADV_WIPEONFORK);
    *mark = true;
    return mark;
}

static void free_family(family *f) {
    if (f->unforked)
        munmap(f->unforked, sizeof *f->unforked);
    free(f);
}

pgev_loop *pgev_loop_new(struct ev_loop *host) {
    family *f = calloc(1, sizeof *f);
    if (!f)
        return NULL;
    f->unforked = new_fork_mark();
    if (f->unforked) /* not the default loop, whose SIGCHLD handler reaps the program's children */
        f->ev = host ? host : ev_loop_new(EVFLAG_NOENV | EVFLAG_NOSIGMASK);
    if (!f->ev) {
        free_family(f);
        return NULL;
    }
    f->hosted = host;
    f->references = 1;
    init_member(&f->main, f);
    init_member(&f->lane, f);
    return &f->main;
}

pgev_loop *loop_retain(pgev_loop *loop) {
    loop->family->references++;
    return loop;
}

pgev_loop *loop_blocking_lane(pgev_loop *loop) {
    return &loop->family->lane;
}

static void end_errands(pgev_loop *loop) {
    if (!loop->family->hosted)
        see_errands_out(loop);
    LIST_EACH (node, &loop->errands)
        OWNER(node, loop_errand, link)->give_up(OWNER(node, loop_errand, link));
}

void pgev_loop_free(pgev_loop *loop) {
    if (!loop || --loop->family->references > 0)
        return;
    family *f = loop->family;
    end_errands(&f->main);
    end_errands(&f->lane);
    mirror_close(&f->mirror);
    set_alarm(&f->main, INFINITY);
    set_alarm(&f->lane, INFINITY);
    if (f->keeping_alive)
        ev_unref(f->ev);
    if (!f->hosted)
        ev_loop_destroy(f->ev);
    free_family(f);
}
