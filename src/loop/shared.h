/* The loop's insides, for the files of this folder. */
#ifndef PGEV_LOOP_SHARED_H
#define PGEV_LOOP_SHARED_H

#include <sys/types.h>

#include "loop/backend_fd.h"
#include "loop/loop.h"
#include "loop/read_fd.h"

typedef struct loop_shared loop_shared;

struct pgev_loop {
    loop_shared *shared;
    list ios, tasks, late_tasks, jobs;
    loop_timer *timers;
    ev_timer alarm; /* its callback is the turn */
    double alarm_at;
    size_t holds;
    bool turning;
};

/* One run of the loop. They nest when a task blocks. */
typedef struct run {
    struct run *outer;
    const bool *done;
} run;

/* A loop, its blocking loop, and what the two share. */
struct loop_shared {
    pgev_loop main, blocking;
    struct ev_loop *ev;
    bool hosted, stopping, keeping_alive;
    size_t references;
    run *running;
    backend_fd backend_fd;
    read_fd read_fd;
    bool (*interrupted)(void *data);
    void *interrupt_data;
    bool *unforked; /* on a page that a fork wipes; getpid would cost a system call */
    pid_t pid;      /* in its place, where the kernel cannot wipe it; else 0 */
    unsigned generation;
};

/* What it shares, after dealing with any fork. */
loop_shared *loop_shared_of(const pgev_loop *loop);
/* When it next has something to do; INFINITY for never. */
double loop_next_work(const pgev_loop *loop);
/* Whether anything holds it, or a task is waiting. */
bool loop_is_pending(const pgev_loop *loop);
void loop_set_alarm(pgev_loop *loop, double at);
void loop_wake_for_work(pgev_loop *loop);
void loop_turn(pgev_loop *loop);
void loop_end_background_jobs(pgev_loop *loop);

#endif
