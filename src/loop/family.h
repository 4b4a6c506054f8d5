/* The loop's insides, for the files of this folder. */
#ifndef PGEV_LOOP_FAMILY_H
#define PGEV_LOOP_FAMILY_H

#include "loop/loop.h"
#include "loop/mirror.h"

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

/* Its family, after dealing with any fork. */
family *loop_family(const pgev_loop *loop);
/* When it next has something to do; INFINITY for never. */
double loop_next_work(const pgev_loop *loop);
void loop_set_alarm(pgev_loop *loop, double at);
void loop_wake_for_work(pgev_loop *loop);
void loop_turn(pgev_loop *loop);
void loop_end_errands(pgev_loop *loop);

#endif
