/* Running the loop: through libev, or the blocking loop by itself. */
#include <math.h>
#include <poll.h>

#include "loop/shared.h"

enum {
    MAX_LANE_SOCKETS = 1024,
    LINGER_ROUNDS = 8,
    BACKGROUND_JOB_MS = 100
};

void pgev_loop_set_interrupt(pgev_loop *loop, bool (*interrupted)(void *data), void *data) {
    loop->shared->interrupted = interrupted;
    loop->shared->interrupt_data = data;
}

static bool is_interrupted(const loop_shared *f) {
    return f->interrupted && f->interrupted(f->interrupt_data);
}

/* A signal ends libev's sleep, and this runs before the next. */
static void before_sleep(struct ev_loop *ev, ev_prepare *watcher, int events) {
    (void)events;
    if (is_interrupted(watcher->data))
        ev_break(ev, EVBREAK_ONE);
}

static void run_interruptibly(loop_shared *f) {
    ev_prepare watcher = {.data = f};
    ev_prepare_init(&watcher, before_sleep);
    ev_prepare_start(f->ev, &watcher);
    ev_unref(f->ev);
    ev_run(f->ev, 0);
    ev_ref(f->ev);
    ev_prepare_stop(f->ev, &watcher);
}

static void run_ev(loop_shared *f, const bool *done, int flags) {
    run this = {f->running, done};
    bool turning = f->main.turning, lane_turning = f->blocking.turning;
    f->running = &this;
    f->main.turning = f->blocking.turning = false;
    if (turning) /* the turn that this interrupts has spent the alarm */
        loop_set_alarm(&f->main, loop_next_work(&f->main));
    if (lane_turning)
        loop_set_alarm(&f->blocking, loop_next_work(&f->blocking));
    loop_wake_for_work(&f->main);
    loop_wake_for_work(&f->blocking);
    if (flags)
        ev_run(f->ev, flags);
    else
        run_interruptibly(f);
    f->main.turning = turning;
    f->blocking.turning = lane_turning;
    f->running = this.outer;
}

/* Serves its sockets without libev, which would run everyone's. True if any was ready.
 */
static bool poll_lane(pgev_loop *blocking, double until) {
    struct pollfd fds[MAX_LANE_SOCKETS];
    nfds_t count = 0;
    LIST_EACH (node, &blocking->ios) {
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
        LIST_EACH (node, &blocking->ios) {
            loop_io *io = OWNER(node, loop_io, link);
            if (io->fd != fds[i].fd)
                continue;
            ev_clear_pending(blocking->shared->ev, &io->reader);
            ev_clear_pending(blocking->shared->ev, &io->writer);
            io->ready(io, io->events & ((fds[i].revents & ~POLLOUT ? LOOP_READ : 0u) |
                                        (fds[i].revents & ~POLLIN ? LOOP_WRITE : 0u)));
            break;
        }
    }
    return true;
}

static void finish_background_jobs(pgev_loop *loop) {
    if (list_empty(&loop->jobs))
        return;
    for (double end = pgev_now() + BACKGROUND_JOB_MS;
         !list_empty(&loop->jobs) && pgev_now() < end;) {
        poll_lane(loop, fmin(end, loop_next_work(loop)));
        loop_turn(loop);
    }
}

static void run_lane(pgev_loop *blocking, const bool *done) {
    bool outer_turn = blocking->turning;
    blocking->turning = true;
    /* After a long pause, answers that are waiting must still beat their timeouts. */
    if (blocking->timers && blocking->timers->at <= pgev_now())
        poll_lane(blocking, 0);
    loop_turn(blocking);
    while (!*done && loop_is_pending(blocking) && !is_interrupted(blocking->shared)) {
        poll_lane(blocking, loop_next_work(blocking));
        loop_turn(blocking);
    }
    /* Nothing may run this loop for a while, so let a cancel get as far as it can. */
    finish_background_jobs(blocking);
    for (int i = 0; i < LINGER_ROUNDS && blocking->holds && poll_lane(blocking, 0); i++)
        loop_turn(blocking);
    blocking->turning = outer_turn;
}

bool loop_wait(pgev_loop *loop, const bool *done) {
    loop_shared *f = loop_shared_of(loop_retain(loop));
    if (loop == &f->blocking)
        run_lane(loop, done);
    else if (!f->hosted && !*done)
        run_ev(f, done, 0);
    pgev_loop_free(loop);
    return *done;
}

void pgev_loop_run(pgev_loop *loop) {
    loop_shared *f = loop_shared_of(loop_retain(loop));
    f->stopping = false;
    run_ev(f, &f->stopping, 0);
    pgev_loop_free(loop);
}

void pgev_loop_stop(pgev_loop *loop) {
    loop->shared->stopping = true;
}

bool pgev_loop_step(pgev_loop *loop) {
    loop_shared *f = loop_shared_of(loop_retain(loop));
    run_ev(f, NULL, EVRUN_NOWAIT);
    read_fd_arm(&f->read_fd);
    bool pending = f->keeping_alive;
    pgev_loop_free(loop);
    return pending;
}

void loop_end_background_jobs(pgev_loop *loop) {
    if (!loop->shared->hosted)
        finish_background_jobs(loop);
    LIST_EACH (node, &loop->jobs)
        OWNER(node, background_job, link)->give_up(OWNER(node, background_job, link));
}
