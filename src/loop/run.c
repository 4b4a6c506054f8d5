/* Running the loop: through libev, or one lane by itself. */
#include <math.h>
#include <poll.h>

#include "loop/family.h"

enum {
    MAX_LANE_SOCKETS = 1024,
    LINGER_ROUNDS = 8,
    ERRAND_MS = 100
};

static void run_ev(family *f, const bool *done, int flags) {
    run this = {f->running, done};
    bool turning = f->main.turning, lane_turning = f->lane.turning;
    f->running = &this;
    f->main.turning = f->lane.turning = false;
    if (turning) /* the turn that this interrupts has spent the alarm */
        loop_set_alarm(&f->main, loop_next_work(&f->main));
    if (lane_turning)
        loop_set_alarm(&f->lane, loop_next_work(&f->lane));
    loop_wake_for_work(&f->main);
    loop_wake_for_work(&f->lane);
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
        poll_lane(loop, fmin(end, loop_next_work(loop)));
        loop_turn(loop);
    }
}

static void run_lane(pgev_loop *lane, const bool *done) {
    bool outer_turn = lane->turning;
    lane->turning = true;
    /* After a long pause, answers that are waiting must still beat their timeouts. */
    if (lane->timers && lane->timers->at <= pgev_now())
        poll_lane(lane, 0);
    for (loop_turn(lane); !*done; loop_turn(lane))
        poll_lane(lane, loop_next_work(lane));
    /* Nothing may run the lane for a while, so let a cancel get as far as it can. */
    see_errands_out(lane);
    for (int i = 0; i < LINGER_ROUNDS && lane->family->holds && poll_lane(lane, 0); i++)
        loop_turn(lane);
    lane->turning = outer_turn;
}

bool loop_wait(pgev_loop *loop, const bool *done) {
    family *f = loop_family(loop_retain(loop));
    if (loop == &f->lane)
        run_lane(loop, done);
    else if (!f->hosted && !*done)
        run_ev(f, done, 0);
    pgev_loop_free(loop);
    return *done;
}

void pgev_loop_run(pgev_loop *loop) {
    family *f = loop_family(loop_retain(loop));
    f->stopping = false;
    run_ev(f, &f->stopping, 0);
    pgev_loop_free(loop);
}

void pgev_loop_stop(pgev_loop *loop) {
    loop->family->stopping = true;
}

bool pgev_loop_step(pgev_loop *loop) {
    family *f = loop_family(loop_retain(loop));
    run_ev(f, NULL, EVRUN_NOWAIT);
    bool pending = f->keeping_alive;
    pgev_loop_free(loop);
    return pending;
}

void loop_end_errands(pgev_loop *loop) {
    if (!loop->family->hosted)
        see_errands_out(loop);
    LIST_EACH (node, &loop->errands)
        OWNER(node, loop_errand, link)->give_up(OWNER(node, loop_errand, link));
}
