/* The engine's view of the event loop: descriptors, timers and deferred tasks.
 *
 * A turn follows the descriptors' callbacks, so an answer that has arrived beats its timeout. It
 * fires due timers, then runs tasks, then late tasks. Only tasks may run the user's code, which may
 * free anything and may run the loop again. Nothing here allocates, or keeps ev_run from returning,
 * except as stated. */
#ifndef PGEV_LOOP_LOOP_H
#define PGEV_LOOP_LOOP_H

#include <ev.h>

#include "base/list.h"
#include "pgev.h"

enum {
    LOOP_READ = 1,
    LOOP_WRITE = 2
};

typedef struct loop_io {
    ev_io reader, writer;
    list link;
    pgev_loop *loop;
    int fd, duplicate; /* duplicate is the backend_fd's */
    unsigned events;
    void (*ready)(struct loop_io *io, unsigned events);
} loop_io;

typedef struct loop_timer {
    struct loop_timer *child, *sibling, *before; /* a pairing heap */
    double at;                                   /* 0 while stopped */
    void (*fire)(struct loop_timer *timer);
} loop_timer;

typedef struct loop_task {
    list link;
    void (*run)(struct loop_task *task);
} loop_task;

/* Brief work that must get done though no one waits for it. It keeps ev_run going, and a blocking
 * wait, or the end of a loop with no host, sees it out for a moment. */
typedef struct background_job {
    list link;
    void (*give_up)(struct background_job *job); /* as the loop is freed; it must end the job */
} background_job;

void loop_io_init(loop_io *io, pgev_loop *loop, void (*ready)(loop_io *io, unsigned events));
/* Changes what is watched. If fd may be a new socket with the old number, stop first. */
void loop_io_watch(loop_io *io, int fd, unsigned events);
/* Safe when already stopped, and when fd has just been closed. */
void loop_io_stop(loop_io *io);

/* A timer starts as {.fire = ...}. at is on pgev_now's clock. Starting again moves it. */
void loop_timer_start(pgev_loop *loop, loop_timer *timer, double at);
void loop_timer_stop(pgev_loop *loop, loop_timer *timer);

void loop_task_init(loop_task *task, void (*run)(loop_task *task));
/* Runs task once, soon, however often this is called before then. */
void loop_defer(pgev_loop *loop, loop_task *task);
/* Likewise, but after the other tasks, just before the loop sleeps. */
void loop_defer_late(pgev_loop *loop, loop_task *task);
void loop_task_stop(loop_task *task);

/* While any hold is out, ev_run keeps going. */
void loop_hold(pgev_loop *loop);
void loop_unhold(pgev_loop *loop);

void background_job_start(pgev_loop *loop, background_job *job,
                          void (*give_up)(background_job *job));
/* Safe when it has ended already. */
void background_job_end(pgev_loop *loop, background_job *job);

/* Changes in the child of a fork, where every descriptor has then stopped being watched. What was
 * opened under an earlier number belongs to the parent. */
unsigned loop_generation(pgev_loop *loop);

/* Undone by pgev_loop_free. */
pgev_loop *loop_retain(pgev_loop *loop);
/* A second loop that runs whenever this one does, and that loop_wait can also run by itself. */
pgev_loop *loop_for_blocking(pgev_loop *loop);
/* Runs until *done. False if it cannot: see pgev_call_wait. */
bool loop_wait(pgev_loop *loop, const bool *done);

#endif
