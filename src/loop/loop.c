#include "loop/loop.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "loop/heap.h"
#include "loop/shared.h"

/* After this long a turn leaves its other tasks until the host has had one too. */
#define TURN_MS 2.0
/* A deadline that is always past. 0 would mean stopped. */
#define AT_ONCE 1e-3

double pgev_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* ---- Waking ---- */

static bool has_tasks(const pgev_loop *loop) {
    return !list_empty(&loop->tasks) || !list_empty(&loop->late_tasks);
}

double loop_next_work(const pgev_loop *loop) {
    return has_tasks(loop) ? AT_ONCE : loop->timers ? loop->timers->at : INFINITY;
}

bool loop_is_pending(const pgev_loop *loop) {
    return loop->holds > 0 || has_tasks(loop);
}

/* Every watcher is unreferenced, so this one reference decides whether ev_run returns. */
static void update_keep_alive(loop_shared *f) {
    bool wanted = loop_is_pending(&f->main) || loop_is_pending(&f->blocking);
    if (wanted != f->keeping_alive)
        (wanted ? ev_ref : ev_unref)(f->ev);
    f->keeping_alive = wanted;
}

void loop_set_alarm(pgev_loop *loop, double at) {
    loop_shared *f = loop_shared_of(loop);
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
    backend_fd_wake_at(&f->backend_fd, fmin(f->main.alarm_at, f->blocking.alarm_at));
}

/* The alarm only moves earlier here: most timers are stopped long before they are due, and one
 * needless turn costs less than moving it for each. */
void loop_wake_for_work(pgev_loop *loop) {
    if (loop->turning)
        return;
    if (!ev_is_pending(&loop->alarm) && loop_next_work(loop) < loop->alarm_at)
        loop_set_alarm(loop, loop_next_work(loop));
    update_keep_alive(loop->shared);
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
void loop_turn(pgev_loop *loop) {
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
    if (loop->alarm_at <= began || loop_next_work(loop) < loop->alarm_at)
        loop_set_alarm(loop, loop_next_work(loop));
    loop_wake_for_work(loop);
    loop->turning = outer_turn;
}

static bool run_is_over(const loop_shared *f) {
    return f->running && f->running->done && *f->running->done;
}

static void on_alarm(struct ev_loop *ev, ev_timer *alarm, int events) {
    pgev_loop *loop = loop_retain(OWNER(alarm, pgev_loop, alarm));
    if (events & EV_TIMER)
        loop->alarm_at = AT_ONCE; /* spent, even if libev's clock ran a little ahead */
    loop_turn(loop);
    if (run_is_over(loop->shared))
        ev_break(ev, EVBREAK_ONE);
    pgev_loop_free(loop);
}

/* ---- Timers, tasks and holds ---- */

void loop_timer_start(pgev_loop *loop, loop_timer *timer, double at) {
    loop_timer_stop(loop, timer);
    timer->at = fmax(at, AT_ONCE);
    heap_insert(&loop->timers, timer);
    loop_wake_for_work(loop);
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
        loop_wake_for_work(loop);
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
    if (loop->holds++ == 0)
        update_keep_alive(loop->shared);
}

void loop_unhold(pgev_loop *loop) {
    if (--loop->holds == 0)
        update_keep_alive(loop->shared);
}

void background_job_start(pgev_loop *loop, background_job *job,
                          void (*give_up)(background_job *job)) {
    job->give_up = give_up;
    list_init(&job->link);
    list_append(&loop->jobs, &job->link);
    loop_hold(loop);
}

void background_job_end(pgev_loop *loop, background_job *job) {
    if (!list_empty(&job->link))
        loop_unhold(loop);
    list_remove(&job->link);
}

/* ---- Lifetime ---- */

static void init_member(pgev_loop *loop, loop_shared *f) {
    *loop = (pgev_loop){.shared = f, .alarm_at = INFINITY};
    list_init(&loop->ios);
    list_init(&loop->tasks);
    list_init(&loop->late_tasks);
    list_init(&loop->jobs);
    ev_init(&loop->alarm, on_alarm);
    ev_set_priority(&loop->alarm, EV_MINPRI);
}

static void mark_process(loop_shared *f) {
    bool *mark =
        mmap(NULL, sizeof *mark, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mark == MAP_FAILED)
        return;
    if (madvise(mark, sizeof *mark, MADV_WIPEONFORK) != 0) /* as under gVisor */
        f->pid = getpid();
    *mark = true;
    f->unforked = mark;
}

static void free_shared(loop_shared *f) {
    if (f->unforked)
        munmap(f->unforked, sizeof *f->unforked);
    free(f);
}

pgev_loop *pgev_loop_new(struct ev_loop *host) {
    loop_shared *f = calloc(1, sizeof *f);
    if (!f)
        return NULL;
    mark_process(f);
    if (f->unforked) /* not the default loop, whose SIGCHLD handler reaps the program's children */
        f->ev = host ? host : ev_loop_new(EVFLAG_NOENV | EVFLAG_NOSIGMASK);
    if (!f->ev) {
        free_shared(f);
        return NULL;
    }
    f->hosted = host;
    f->references = 1;
    init_member(&f->main, f);
    init_member(&f->blocking, f);
    return &f->main;
}

pgev_loop *loop_retain(pgev_loop *loop) {
    loop->shared->references++;
    return loop;
}

pgev_loop *loop_for_blocking(pgev_loop *loop) {
    return &loop->shared->blocking;
}

void pgev_loop_free(pgev_loop *loop) {
    if (!loop || --loop->shared->references > 0)
        return;
    loop_shared *f = loop->shared;
    loop_end_background_jobs(&f->main);
    loop_end_background_jobs(&f->blocking);
    read_fd_close(&f->read_fd);
    backend_fd_close(&f->backend_fd);
    loop_set_alarm(&f->main, INFINITY);
    loop_set_alarm(&f->blocking, INFINITY);
    if (f->keeping_alive)
        ev_unref(f->ev);
    if (!f->hosted)
        ev_loop_destroy(f->ev);
    free_shared(f);
}
