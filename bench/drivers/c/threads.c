/* The design that pgev replaces: an event loop hands each call to a worker thread, which blocks in
 * PQexecParams and hands the result back. */
#include "serve.h"

#include <ev.h>
#include <libpq-fe.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    BOOL_OID = 16,
    TEXT_OID = 25,
    FLOAT8_OID = 701
};

typedef struct caller {
    STAILQ_ENTRY(caller) link;
    long key;
    PGresult *result;
} caller;
typedef STAILQ_HEAD(queue, caller) queue;

typedef struct driver {
    bench_job job;
    struct ev_loop *loop;
    ev_async wake;
    long running;
    pthread_mutex_t lock; /* guards both queues */
    pthread_cond_t has_work;
    queue waiting, answered;
} driver;

static caller *take_work(driver *d) {
    pthread_mutex_lock(&d->lock);
    while (STAILQ_EMPTY(&d->waiting))
        pthread_cond_wait(&d->has_work, &d->lock);
    caller *c = STAILQ_FIRST(&d->waiting);
    STAILQ_REMOVE_HEAD(&d->waiting, link);
    pthread_mutex_unlock(&d->lock);
    return c;
}

static void enqueue(driver *d, queue *to, caller *c) {
    pthread_mutex_lock(&d->lock);
    STAILQ_INSERT_TAIL(to, c, link);
    pthread_mutex_unlock(&d->lock);
}

static void *work(void *data) {
    driver *d = data;
    PGconn *conn = PQconnectdb(d->job.url);
    while (PQstatus(conn) == CONNECTION_OK) {
        caller *c = take_work(d);
        char key[24];
        snprintf(key, sizeof key, "%ld", c->key);
        c->result = PQexecParams(conn, d->job.sql, 1, NULL, (const char *[]){key}, NULL, NULL, 0);
        enqueue(d, &d->answered, c);
        ev_async_send(d->loop, &d->wake);
    }
    fail(PQerrorMessage(conn));
}

static void submit(driver *d, caller *c) {
    c->key = job_random_key(&d->job);
    enqueue(d, &d->waiting, c);
    pthread_cond_signal(&d->has_work);
}

static double weigh(const PGresult *result, int row, int column) {
    const char *text = PQgetvalue(result, row, column);
    switch (PQftype(result, column)) {
    case BOOL_OID:
        return *text == 't';
    case TEXT_OID:
        return PQgetlength(result, row, column);
    case FLOAT8_OID:
        return strtod(text, NULL);
    default:
        return (double)strtoll(text, NULL, 10);
    }
}

static bool finish(driver *d, caller *c) {
    if (*PQresultErrorMessage(c->result))
        fail(PQresultErrorMessage(c->result));
    double weight = 0;
    for (int row = 0; row < PQntuples(c->result); row++)
        for (int column = 0; column < PQnfields(c->result); column++)
            weight += weigh(c->result, row, column);
    int64_t first_id = PQntuples(c->result) ? (int64_t)weigh(c->result, 0, 0) : 0;
    int64_t rows = strtoll(PQcmdTuples(c->result), NULL, 10);
    PQclear(c->result);
    return job_count(&d->job, c->key, rows, first_id, weight);
}

static void on_answers(struct ev_loop *loop, ev_async *wake, int events) {
    (void)events;
    driver *d = wake->data;
    queue answered = STAILQ_HEAD_INITIALIZER(answered);
    pthread_mutex_lock(&d->lock);
    STAILQ_CONCAT(&answered, &d->answered);
    pthread_mutex_unlock(&d->lock);
    for (caller *c; (c = STAILQ_FIRST(&answered));) {
        STAILQ_REMOVE_HEAD(&answered, link);
        if (finish(d, c))
            submit(d, c);
        else if (--d->running == 0)
            ev_break(loop, EVBREAK_ONE);
    }
}

static void run_round(void *data) {
    driver *d = data;
    caller *callers = calloc((size_t)d->job.callers, sizeof *callers);
    if (!callers)
        fail("out of memory");
    for (d->running = 0; d->running < d->job.callers; d->running++)
        submit(d, &callers[d->running]);
    ev_run(d->loop, 0);
    free(callers);
}

int main(int argc, char **argv) {
    /* Static, because the workers outlive main. */
    static driver d = {.lock = PTHREAD_MUTEX_INITIALIZER,
                       .has_work = PTHREAD_COND_INITIALIZER,
                       .waiting = STAILQ_HEAD_INITIALIZER(d.waiting),
                       .answered = STAILQ_HEAD_INITIALIZER(d.answered)};
    d.job = job_read(argc, argv);
    d.loop = ev_loop_new(EVFLAG_AUTO);
    ev_async_init(&d.wake, on_answers);
    d.wake.data = &d;
    ev_async_start(d.loop, &d.wake);
    for (long i = strtol(d.job.pool_size, NULL, 10); i > 0; i--) {
        pthread_t worker;
        if (pthread_create(&worker, NULL, work, &d) != 0)
            fail("cannot start a thread");
    }
    job_serve(&d.job, run_round, &d);
    return 0;
}
