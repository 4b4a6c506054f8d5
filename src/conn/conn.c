#include "conn/conn.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

enum {
    /* From this size on, libpq sends by itself, and reads if the socket is full. */
    LIBPQ_SEND_BYTES = 8192,
    LIBPQ_READ_BYTES = 8192, /* the least that it asks for */
    MESSAGE_OVERHEAD = 64,
    NOTICE_OVERHEAD = 256,
    RESULTS_PER_TURN = 1024
};

/* ---- Errors ---- */

static pgev_error error_fields(const PGresult *result) {
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *position = PQresultErrorField(result, PG_DIAG_STATEMENT_POSITION);
    return (pgev_error){
        .code = error_code_of(sqlstate),
        .position = position ? (int)strtol(position, NULL, 10) : 0,
        .message = message ? message : PQresultErrorMessage(result),
        .sqlstate = sqlstate,
        .detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL),
        .hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT),
        .context = PQresultErrorField(result, PG_DIAG_CONTEXT),
        .schema = PQresultErrorField(result, PG_DIAG_SCHEMA_NAME),
        .table = PQresultErrorField(result, PG_DIAG_TABLE_NAME),
        .column = PQresultErrorField(result, PG_DIAG_COLUMN_NAME),
        .constraint = PQresultErrorField(result, PG_DIAG_CONSTRAINT_NAME),
    };
}

pgev_error *conn_error(const PGresult *result) {
    pgev_error fields = error_fields(result);
    return error_copy(&fields);
}

static const char *severity_of(const PGresult *result) {
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    severity = severity ? severity : PQresultErrorField(result, PG_DIAG_SEVERITY);
    return severity ? severity : "";
}

static bool ends_session(const PGresult *result) {
    return strcmp(severity_of(result), "FATAL") == 0 || strcmp(severity_of(result), "PANIC") == 0;
}

static pgev_error *loss_by_libpq(const char *message) {
    return error_new(PGEV_E_CONNECTION_LOST, "the connection was lost: %.*s",
                     (int)strcspn(message, "\n"), message);
}

static pgev_error *loss_for_memory(void) {
    return error_new(PGEV_E_RESULT_TOO_LARGE, "there is no memory for the result: use a cursor");
}

/* libpq's own errors have no SQLSTATE. One that leaves the connection up is a lack of memory for
 * the rows; a lack of memory for its input closes the connection, and shows in errno. */
static pgev_error *loss_by(const conn *c, const PGresult *result) {
    pgev_error fields = error_fields(result);
    fields.code = PGEV_E_CONNECTION_LOST;
    if (fields.sqlstate)
        return error_copy(&fields);
    return PQstatus(c->link.pq) == CONNECTION_OK || errno == ENOMEM ? loss_for_memory()
                                                                    : loss_by_libpq(fields.message);
}

void conn_break(conn *c, pgev_error *why) {
    if (c->failure || !c->link.pq) {
        pgev_error_free(why);
        return;
    }
    c->failure = why;
    loop_io_stop(&c->io); /* libpq may have closed the socket */
    loop_defer(c->io.loop, &c->parse);
}

bool conn_inherited(const conn *c) {
    return c->generation != loop_generation(c->io.loop);
}

static bool usable(conn *c) {
    if (c->link.pq && !c->failure && conn_inherited(c))
        conn_break(
            c, error_new(PGEV_E_CONNECTION_LOST, "the connection belongs to the parent process"));
    return c->link.pq && !c->failure;
}

static void check(conn *c, bool ok) {
    if (!ok || PQstatus(c->link.pq) == CONNECTION_BAD)
        conn_break(c, loss_by_libpq(PQerrorMessage(c->link.pq)));
}

/* ---- Reading ---- */

/* For a read that began with errno at 0. */
static void check_read(conn *c, bool ok) {
    if (!ok && errno == ENOMEM)
        conn_break(c, loss_for_memory());
    check(c, ok);
}

static void watch(conn *c) {
    if (usable(c))
        loop_io_watch(&c->io, PQsocket(c->link.pq),
                      (c->paused ? 0u : LOOP_READ) | (c->writing ? LOOP_WRITE : 0u));
}

static void on_notice(void *data, const PGresult *notice) {
    conn *c = data;
    /* It is no part of the result. */
    c->recv_meter.start += (int64_t)strlen(PQresultErrorMessage(notice)) + NOTICE_OVERHEAD;
    if (ends_session(notice)) { /* how an idle connection hears that it was killed */
        conn_break(c, loss_by(c, notice));
    } else if (c->events->notice) {
        pgev_error fields = error_fields(notice);
        c->events->notice(c, severity_of(notice), &fields);
    }
}

static bool copying(const conn *c) {
    return c->mode == CONN_COPY_IN || c->mode == CONN_COPY_OUT;
}

static void hand_over(conn *c, PGresult *result) {
    ExecStatusType status = PQresultStatus(result);
    bool starts_copy =
        status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
    /* An error of libpq's own, such as no memory for the rows, says nothing of the outcome. */
    if (status == PGRES_FATAL_ERROR &&
        (ends_session(result) || !PQresultErrorField(result, PG_DIAG_SQLSTATE))) {
        conn_break(c, loss_by(c, result));
    } else if ((status == PGRES_COPY_BOTH && !c->events->replicates) ||
               (starts_copy && c->mode == CONN_PIPELINE)) {
        conn_break(c, error_new(PGEV_E_CONNECTION_LOST, "the server began an unexpected COPY"));
    } else if (usable(c)) {
        if (starts_copy)
            c->mode = status == PGRES_COPY_IN ? CONN_COPY_IN : CONN_COPY_OUT;
        c->events->result(c, result);
        return;
    }
    PQclear(result);
}

static void end_plain(conn *c) {
    c->mode = CONN_PIPELINE;
    check(c, PQenterPipelineMode(c->link.pq));
    if (usable(c))
        c->events->result(c, NULL);
}

/* Returns whether there was any. */
static bool take_results(conn *c) {
    int taken = 0;
    bool after_null = false;
    for (errno = 0; usable(c) && !copying(c) && !PQisBusy(c->link.pq); errno = 0) {
        if (taken == RESULTS_PER_TURN) { /* libpq holds the rest; the socket may stay quiet */
            loop_defer(c->io.loop, &c->parse);
            break;
        }
        PGresult *result = PQgetResult(c->link.pq);
        if (result) {
            taken++;
            hand_over(c, result);
        } else if (c->mode == CONN_PLAIN) {
            end_plain(c);
        } else if (after_null) {
            break;
        }
        after_null = !result;
    }
    return taken > 0;
}

static void take_notifications(conn *c) {
    for (PGnotify *notify; usable(c) && (notify = PQnotifies(c->link.pq)); PQfreemem(notify))
        if (c->events->notify)
            c->events->notify(c, notify);
}

static void report_failure(conn *c) {
    if (!c->failure)
        return;
    pgev_error *why = error_copy(c->failure);
    conn_close(c);
    c->events->lost(c, why);
}

static void parse(conn *c) {
    if (take_results(c) || copying(c)) {
        recv_meter_restart(&c->recv_meter);
    } else if (usable(c) && c->events->receiving) {
        size_t bytes = recv_meter_bytes(&c->recv_meter, PQsocket(c->link.pq));
        if (bytes)
            c->events->receiving(c, bytes);
    }
    if (usable(c) && c->mode == CONN_COPY_OUT && c->wants_rows)
        c->events->progress(c);
    take_notifications(c);
}

static void on_parse(loop_task *task) {
    conn *c = OWNER(task, conn, parse);
    parse(c);
    report_failure(c);
}

/* Some libpq versions leave decrypted bytes inside OpenSSL, where no event announces them. */
static bool tls_holds_more(conn *c) {
    return usable(c) && c->tls.pending && PQstatus(c->link.pq) == CONNECTION_OK &&
           c->tls.pending(c->tls.ssl) > 0;
}

static void on_ready(loop_io *io, unsigned events) {
    conn *c = OWNER(io, conn, io);
    bool was_writing = c->writing;
    if (c->mode == CONN_COPY_OUT && !c->wants_rows) {
        c->paused = true;
        conn_flush(c); /* a replication connection goes on writing */
        return;
    }
    if (was_writing)
        conn_flush(c);
    do {
        /* Parse after every read: at EOF libpq misreads what it had not parsed. */
        errno = 0;
        if (usable(c) && (events & LOOP_READ || tls_holds_more(c)))
            check_read(c, PQconsumeInput(c->link.pq));
        parse(c);
    } while (tls_holds_more(c));
    if (usable(c) && was_writing && !c->writing && c->events->progress)
        c->events->progress(c);
    report_failure(c);
}

bool conn_has_input(conn *c) {
    struct pollfd socket = {.fd = c->io.fd, .events = POLLIN};
    return usable(c) && poll(&socket, 1, 0) > 0;
}

void conn_poll(conn *c) {
    if (conn_has_input(c))
        on_ready(&c->io, LOOP_READ);
    report_failure(c);
}

/* ---- Sending ---- */

static const conn_params no_params;

static void sent(conn *c, int ok, size_t bytes) {
    c->unflushed += bytes + MESSAGE_OVERHEAD;
    check(c, ok > 0);
}

void conn_query(conn *c, const char *sql, const conn_params *params) {
    const conn_params *p = params ? params : &no_params;
    if (usable(c))
        sent(c,
             PQsendQueryParams(c->link.pq, sql, p->count, p->types, p->values, p->lengths,
                               p->formats, 0),
             strlen(sql) + p->bytes);
}

void conn_prepare(conn *c, const char *name, const char *sql, int count, const Oid *types) {
    if (usable(c))
        sent(c, PQsendPrepare(c->link.pq, name, sql, count, types), strlen(sql));
}

void conn_describe(conn *c, const char *name) {
    if (usable(c))
        sent(c, PQsendDescribePrepared(c->link.pq, name), 0);
}

void conn_execute(conn *c, const char *name, const conn_params *params, bool binary) {
    const conn_params *p = params ? params : &no_params;
    if (usable(c))
        sent(c,
             PQsendQueryPrepared(c->link.pq, name, p->count, p->values, p->lengths, p->formats,
                                 binary),
             p->bytes);
}

void conn_sync(conn *c) {
    if (!usable(c))
        return;
#ifdef LIBPQ_HAS_SEND_PIPELINE_SYNC
    sent(c, PQsendPipelineSync(c->link.pq), 0);
#else
    sent(c, PQpipelineSync(c->link.pq), 0);
#endif
}

void conn_ask_flush(conn *c) {
    if (usable(c))
        sent(c, PQsendFlushRequest(c->link.pq), 0);
}

/* It fails on a Unix socket, which has no packets to merge. */
static void set_cork(conn *c, int on) {
    c->corked = setsockopt(PQsocket(c->link.pq), IPPROTO_TCP, TCP_CORK, &on, sizeof on) == 0 && on;
}

void conn_gather(conn *c) {
#ifdef LIBPQ_HAS_SEND_PIPELINE_SYNC
    (void)c;
#else
    if (usable(c))
        set_cork(c, true);
#endif
}

void conn_flush(conn *c) {
    if (!usable(c))
        return;
    int left = PQflush(c->link.pq);
    check(c, left >= 0);
    if (c->corked)
        set_cork(c, false);
    c->writing = left > 0;
    watch(c);
    if (c->unflushed >= LIBPQ_SEND_BYTES) /* no event comes for what a send has read */
        loop_defer(c->io.loop, &c->parse);
    c->unflushed = 0;
}

void conn_plain(conn *c, const char *sql) {
    if (!usable(c))
        return;
    c->mode = CONN_PLAIN;
    sent(c, PQexitPipelineMode(c->link.pq) && PQsendQuery(c->link.pq, sql), strlen(sql));
    conn_flush(c);
}

void conn_copy_put(conn *c, const char *bytes, size_t size) {
    if (usable(c))
        sent(c, PQputCopyData(c->link.pq, bytes, (int)size), size);
    if (c->unflushed >= LIBPQ_SEND_BYTES)
        conn_flush(c);
}

void conn_copy_end(conn *c, const char *failure) {
    if (!usable(c))
        return;
    c->mode = CONN_PLAIN;
    sent(c, PQputCopyEnd(c->link.pq, failure), 0);
    conn_flush(c);
    loop_defer(c->io.loop, &c->parse); /* the server's error may have been waiting */
}

void conn_copy_leave(conn *c) {
    if (usable(c) && c->mode == CONN_COPY_OUT)
        sent(c, PQputCopyEnd(c->link.pq, NULL), 0);
    conn_flush(c);
    if (usable(c) && !c->writing)
        shutdown(PQsocket(c->link.pq), SHUT_WR);
}

char *conn_copy_get(conn *c, size_t *size) {
    if (!usable(c) || c->mode != CONN_COPY_OUT)
        return NULL;
    char *row = NULL;
    errno = 0;
    int got = PQgetCopyData(c->link.pq, &row, true);
    check_read(c, got >= -1);
    *size = got > 0 ? (size_t)got : 0;
    c->wants_rows = got == 0;
    if (got == -1) {
        c->mode = CONN_PLAIN;
        loop_defer(c->io.loop, &c->parse);
    }
    if (got <= 0) {
        c->paused = false;
        watch(c);
    }
    return row;
}

void conn_copy_hold(conn *c) {
    c->wants_rows = false;
}

bool conn_copy_rest(conn *c) {
    int waiting = 0;
    if (!usable(c) || !c->wants_rows || ioctl(PQsocket(c->link.pq), FIONREAD, &waiting) != 0 ||
        waiting >= LIBPQ_READ_BYTES)
        return false;
    c->wants_rows = false;
    c->paused = true;
    watch(c);
    return true;
}

/* ---- Lifetime ---- */

void conn_open(conn *c, pgev_loop *loop, const dialed *link, const conn_events *events) {
    *c = (conn){.link = *link, .events = events, .generation = loop_generation(loop)};
    loop_io_init(&c->io, loop, on_ready);
    loop_task_init(&c->parse, on_parse);
    c->tls = tls_session_of(link->pq);
    PQsetNoticeReceiver(link->pq, on_notice, c);
    check(c, PQenterPipelineMode(link->pq));
    watch(c);
}

/* PQfinish sends what is buffered, and a goodbye that would end a parent process's session too. */
static void mute(const conn *c) {
    int fd = PQsocket(c->link.pq);
    if (fd < 0)
        return;
    if (conn_inherited(c)) {
        int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
        dup2(nowhere, fd);
        close(nowhere);
    } else if (c->failure || c->writing || c->unflushed ||
               PQtransactionStatus(c->link.pq) == PQTRANS_ACTIVE) {
        shutdown(fd, SHUT_RDWR);
    }
}

void conn_close(conn *c) {
    if (!c->link.pq)
        return;
    loop_io_stop(&c->io);
    loop_task_stop(&c->parse);
    mute(c);
    PQfinish(c->link.pq);
    pgev_error_free(c->failure);
    c->failure = NULL;
    c->link.pq = NULL;
}
