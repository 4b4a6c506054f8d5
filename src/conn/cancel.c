#include "conn/cancel.h"

#include <poll.h>
#include <stdlib.h>

#include "conn/cancel_key.h"
#include "conn/cancel_packet.h"
#include "loop/loop.h"

#ifndef LIBPQ_HAS_ASYNC_CANCEL
/* Weak, so that a build against an older libpq finds them in a newer one. */
typedef struct pg_cancel_conn PGcancelConn;
__attribute__((weak)) PGcancelConn *PQcancelCreate(PGconn *conn);
__attribute__((weak)) int PQcancelStart(PGcancelConn *request);
__attribute__((weak)) PostgresPollingStatusType PQcancelPoll(PGcancelConn *request);
__attribute__((weak)) ConnStatusType PQcancelStatus(const PGcancelConn *request);
__attribute__((weak)) int PQcancelSocket(const PGcancelConn *request);
__attribute__((weak)) void PQcancelFinish(PGcancelConn *request);
#endif

enum {
    MAX_STEPS_AT_ONCE = 8
};

struct cancel {
    pgev_loop *loop;
    cancel_done *done; /* NULL once it has been let go */
    void *data;

    background_job sending;
    loop_task task;
    loop_io io;
    loop_timer timer;
    bool expired;
    bool awaits_answer; /* else it may end once the request is out */
    PostgresPollingStatusType status;

    PGcancelConn *request; /* libpq's, or else our own: */
    cancel_packet packet;
};

static bool start_request(cancel *c, const dialed *connection) {
    if (!libpq_cancels_without_blocking())
        return cancel_packet_start(&c->packet, connection);
    c->request = PQcancelCreate(connection->pq);
    return c->request && PQcancelStart(c->request);
}

static int socket_of(const cancel *c) {
    return c->request ? PQcancelSocket(c->request) : cancel_packet_socket(&c->packet);
}

static bool is_over(const cancel *c) {
    return c->status == PGRES_POLLING_OK || c->status == PGRES_POLLING_FAILED;
}

static bool is_out(const cancel *c) {
    if (is_over(c))
        return true;
    if (!c->request)
        return c->packet.sent;
    return c->status == PGRES_POLLING_READING &&
           PQcancelStatus(c->request) == CONNECTION_AWAITING_RESPONSE;
}

static bool may_end(const cancel *c) {
    return c->awaits_answer ? is_over(c) : is_out(c);
}

/* Takes a step if the socket is ready for one. */
static bool advance(cancel *c) {
    if (is_over(c))
        return false;
    struct pollfd wanted = {.fd = socket_of(c),
                            .events = c->status == PGRES_POLLING_READING ? POLLIN : POLLOUT};
    if (poll(&wanted, 1, 0) <= 0)
        return false;
    c->status = c->request ? PQcancelPoll(c->request) : cancel_packet_poll(&c->packet);
    if (is_out(c) && c->done)
        background_job_end(c->loop, &c->sending);
    return true;
}

static void watch(cancel *c) {
    loop_io_watch(&c->io, socket_of(c),
                  c->status == PGRES_POLLING_READING ? LOOP_READ : LOOP_WRITE);
}

static void run_step(loop_task *task) {
    cancel *c = OWNER(task, cancel, task);
    loop_io_stop(&c->io); /* libpq may close the socket, or reuse its number */
    advance(c);
    if (!may_end(c) && !c->expired) {
        watch(c);
        return;
    }
    cancel_done *done = c->done;
    void *data = c->data;
    bool settled = c->status == PGRES_POLLING_OK;
    cancel_stop(c);
    if (done)
        done(data, settled);
}

static void on_ready(loop_io *io, unsigned events) {
    (void)events;
    cancel *c = OWNER(io, cancel, io);
    loop_defer(c->loop, &c->task);
}

static void on_timeout(loop_timer *timer) {
    cancel *c = OWNER(timer, cancel, timer);
    c->expired = true;
    loop_defer(c->loop, &c->task);
}

static void give_up(background_job *job) {
    cancel_stop(OWNER(job, cancel, sending));
}

cancel *cancel_start(pgev_loop *loop, const dialed *connection, double timeout_ms,
                     cancel_done *done, void *data) {
    cancel *c = malloc(sizeof *c);
    if (!c)
        return NULL;
    *c = (cancel){.loop = loop,
                  .done = done,
                  .data = data,
                  .awaits_answer = true,
                  .status = PGRES_POLLING_WRITING,
                  .packet.fd = -1};
    c->timer.fire = on_timeout;
    loop_task_init(&c->task, run_step);
    loop_io_init(&c->io, loop, on_ready);
    background_job_start(loop, &c->sending, give_up);
    if (!start_request(c, connection)) {
        cancel_stop(c);
        return NULL;
    }
    for (int left = MAX_STEPS_AT_ONCE; left > 0 && advance(c); left--)
        ;
    loop_timer_start(loop, &c->timer, pgev_now() + timeout_ms);
    if (is_over(c))
        loop_defer(loop, &c->task);
    else
        watch(c);
    return c;
}

void cancel_let_go(cancel *c, bool to_pooler) {
    c->done = NULL;
    c->awaits_answer = to_pooler;
    if (may_end(c)) {
        cancel_stop(c);
        return;
    }
    background_job_end(c->loop, &c->sending);
    background_job_start(c->loop, &c->sending, give_up);
}

void cancel_stop(cancel *c) {
    background_job_end(c->loop, &c->sending);
    loop_io_stop(&c->io);
    loop_timer_stop(c->loop, &c->timer);
    loop_task_stop(&c->task);
    if (c->request)
        PQcancelFinish(c->request);
    cancel_packet_close(&c->packet);
    free(c);
}
