#include "changes/walsender.h"

#include <math.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "conn/cancel.h"
#include "conn/conn.h"
#include "server/connector.h"

enum {
    LONGEST_STATUS_PERIOD_MS = 1000,
    CONFIRM_DELAY_MS = 20, /* gathers the confirmations of a busy stream */
    LONGEST_REST_MS = 20,
    DELAY_PER_REST = 8,
    BUSY_BATCH_BYTES = 4 << 10,
    FULL_BATCH_BYTES = 256 << 10,
    PROBE_PERIOD_MS = 3000,
    GOODBYE_MS = 250,
    FAREWELL_MS = 2000,
    CANCEL_MS = 2000
};

typedef enum walsender_state {
    WALSENDER_DIALING,
    WALSENDER_COMMANDING,
    WALSENDER_STREAMING,
    WALSENDER_LEAVING, /* closed by its user, and waiting for the end of the stream or the farewell
                        */
    WALSENDER_GONE     /* freed by its timer, since an event may still be running */
} walsender_state;

struct walsender {
    walsender_state state;
    pgev_loop *loop;
    const walsender_events *events;
    void *data;
    conn_options options;
    connector connector;
    conn conn;
    loop_timer timer, rest;
    loop_timer heartbeat; /* on the loop for blocking calls, so that it beats during those too */
    background_job leaving;

    bool awaits_answer;
    PGresult *answer;
    buf farewell; /* a last command, until it is sent */
    char *message;
    pgev_error *warning; /* that changes are skipped from here on */
    double committed_ms; /* of the latest transaction, on the server's clock */
    double behind_ms;    /* how long after that the latest message was sent; 0 after a rest */
    size_t batch, largest_batch; /* the bytes of messages that libpq held at one time */

    uint64_t confirmed;
    double patience_ms, status_period_ms;
    double clock_offset_ms; /* the server's Unix time, less pgev_now */
    double heard, pinged;   /* pinged is 0 unless a reply is owed */
    double probe_at;        /* INFINITY while a probe is under way */
};

static void set_timer(walsender *w, double ms) {
    loop_timer_start(w->loop, &w->timer, pgev_now() + ms);
}

void walsender_break(walsender *w, pgev_error *why) {
    conn_break(&w->conn, why);
}

/* The connection stays open meanwhile, so that closing can cancel its command. */
static void give_up_waiting(walsender *w) {
    w->events->failed(
        w->data,
        error_new(PGEV_E_TIMEOUT, "the server gave no answer within %.0f ms", w->patience_ms),
        false);
}

/* ---- Closing ---- */

static void destroy(background_job *job) {
    walsender *w = OWNER(job, walsender, leaving);
    background_job_end(w->loop, job);
    loop_timer_stop(w->loop, &w->timer);
    conn_close(&w->conn);
    conn_options_free(&w->options);
    PQclear(w->answer);
    buf_free(&w->farewell);
    PQfreemem(w->message);
    pgev_error_free(w->warning);
    free(w);
}

static void hang_up(walsender *w) {
    w->state = WALSENDER_GONE;
    conn_close(&w->conn);
    set_timer(w, 0);
}

static void discard_messages(walsender *w) {
    size_t size;
    for (char *message; (message = conn_copy_get(&w->conn, &size));)
        PQfreemem(message);
}

static void send_status(walsender *w, bool wants_reply) {
    char status[PGOUTPUT_STATUS_SIZE];
    pgoutput_write_status(status, w->confirmed, pgev_now() + w->clock_offset_ms, wants_reply);
    if (w->conn.writing) /* the server is not reading */
        return;
    conn_copy_put(&w->conn, status, sizeof status);
    conn_flush(&w->conn);
}

static void beat(loop_timer *timer) {
    walsender *w = OWNER(timer, walsender, heartbeat);
    send_status(w, false);
    loop_timer_start(loop_for_blocking(w->loop), timer, pgev_now() + w->status_period_ms);
}

static void send_farewell(walsender *w) {
    conn_plain(&w->conn, w->farewell.data);
    buf_free(&w->farewell);
}

void walsender_close_after(walsender *w, buf *sql) {
    if (w && sql->size && buf_string(sql))
        w->farewell = *sql;
    else
        buf_free(sql);
    walsender_close(w);
}

void walsender_close(walsender *w) {
    if (!w)
        return;
    connector_stop(&w->connector);
    loop_timer_stop(w->loop, &w->rest);
    loop_timer_stop(loop_for_blocking(w->loop), &w->heartbeat);
    background_job_start(w->loop, &w->leaving, destroy);
    bool is_ours = w->conn.link.pq && !conn_inherited(&w->conn);
    if (is_ours && w->state == WALSENDER_STREAMING && !w->conn.failure) {
        /* Closing a socket with unread input resets it, and the status could be lost. */
        w->state = WALSENDER_LEAVING;
        send_status(w, false);
        conn_copy_leave(&w->conn);
        set_timer(w, GOODBYE_MS);
        discard_messages(w);
        return;
    }
    if (is_ours && w->farewell.size && !w->conn.failure) {
        w->state = WALSENDER_LEAVING;
        set_timer(w, FAREWELL_MS);
        if (!w->awaits_answer)
            send_farewell(w);
        return;
    }
    /* A slot that is waiting to be made would be made after all, with no one to read it. */
    cancel *request = is_ours && w->awaits_answer
                          ? cancel_start(w->loop, &w->conn.link, CANCEL_MS, NULL, NULL)
                          : NULL;
    if (request)
        cancel_let_go(request, false);
    hang_up(w);
}

/* ---- The stream ---- */

/* A server that is shutting down waits until we have confirmed all, while a handler may be waiting
 * for that server. It tells only new connections, so a stream that stays held back makes one. */
static void probe_if_held_back(walsender *w, double now) {
    if (w->conn.wants_rows && w->probe_at < INFINITY) {
        w->probe_at = now + PROBE_PERIOD_MS;
    } else if (now >= w->probe_at) {
        w->probe_at = INFINITY;
        connector_start(&w->connector);
    }
}

static void end_probe(walsender *w, dialed *connection, dial_failure *failure) {
    w->probe_at = pgev_now() + PROBE_PERIOD_MS;
    if (connection)
        PQfinish(connection->pq);
    else if (error_is(failure->error, "57P03"))
        walsender_break(w, failure->error);
    else
        pgev_error_free(failure->error);
}

static void watch_server(walsender *w) {
    double now = pgev_now();
    probe_if_held_back(w, now);
    bool silent = w->conn.wants_rows && now - w->heard >= w->patience_ms;
    if (silent && w->pinged > 0 && now - w->pinged >= w->patience_ms) {
        give_up_waiting(w);
        return;
    }
    if (silent && w->pinged == 0) {
        w->pinged = now;
        send_status(w, true);
    }
    set_timer(w, w->status_period_ms);
}

void walsender_confirm(walsender *w, uint64_t lsn) {
    if (lsn == w->confirmed)
        return;
    w->confirmed = lsn;
    double soon = w->heard + CONFIRM_DELAY_MS;
    if (w->heartbeat.at > soon)
        loop_timer_start(loop_for_blocking(w->loop), &w->heartbeat, soon);
}

/* The server sends each message by itself, and waking a reader for each takes most of its time. So
 * while it is behind, messages are left to gather, for a small part of the delay that they have. A
 * Unix socket holds too few of them for that, and the server would stand still. */
static void rest_if_behind(walsender *w) {
    double rest_ms = fmin(w->behind_ms / DELAY_PER_REST, LONGEST_REST_MS);
    if (rest_ms >= 1 && *PQhostaddr(w->conn.link.pq) && conn_copy_rest(&w->conn)) {
        w->behind_ms = 0;
        loop_timer_start(w->loop, &w->rest, pgev_now() + rest_ms);
    }
}

static void end_rest(loop_timer *timer) {
    walsender *w = OWNER(timer, walsender, rest);
    w->events->readable(w->data);
}

/* A reader that takes a little from the socket all the time costs the server more for each message
 * than one that takes much at once. libpq reads only as much as fits its buffer, which it doubles
 * if asked to read while that is full. */
static void enlarge_batches(walsender *w) {
    int waiting = 0;
    PGconn *pq = w->conn.link.pq;
    if (w->largest_batch >= BUSY_BATCH_BYTES && w->largest_batch < FULL_BATCH_BYTES &&
        ioctl(PQsocket(pq), FIONREAD, &waiting) == 0 && waiting > 0)
        (void)PQconsumeInput(pq); /* a failure shows at the next use of the connection */
}

bool walsender_read(walsender *w, pgoutput_message *message) {
    size_t size;
    PQfreemem(w->message);
    w->message = conn_copy_get(&w->conn, &size);
    w->batch = w->message ? w->batch + size : 0;
    if (w->batch > w->largest_batch)
        w->largest_batch = w->batch;
    if (w->warning)
        walsender_break(w, error_copy(w->warning));
    if (!w->message)
        rest_if_behind(w);
    if (!w->message || w->conn.failure)
        return false;
    if (!pgoutput_parse(w->message, size, message)) {
        walsender_break(w, error_new(PGEV_E_CONNECTION_LOST, "the server sent a malformed change"));
        return false;
    }
    if (message->kind == PGOUTPUT_BEGIN)
        w->committed_ms = message->committed_ms;
    w->behind_ms = message->kind == PGOUTPUT_KEEPALIVE ? 0 : message->sent_ms - w->committed_ms;
    if (message->wants_reply)
        send_status(w, false);
    return true;
}

void walsender_calibrate(walsender *w, double timeout_ms, double server_time_ms) {
    if (timeout_ms > 0)
        w->status_period_ms = fmin(w->status_period_ms, timeout_ms / 4);
    w->clock_offset_ms = server_time_ms - pgev_now();
}

double walsender_local_time(const walsender *w, double server_time_ms) {
    return server_time_ms - w->clock_offset_ms;
}

/* ---- Commands ---- */

void walsender_command(walsender *w, const char *sql) {
    w->awaits_answer = true;
    set_timer(w, w->patience_ms);
    if (sql)
        conn_plain(&w->conn, sql);
    else
        walsender_break(w, error_no_memory());
}

int walsender_pid(const walsender *w) {
    return PQbackendPID(w->conn.link.pq);
}

bool walsender_began_on_standby(const walsender *w) {
    const char *reported = PQparameterStatus(w->conn.link.pq, "in_hot_standby");
    return reported && strcmp(reported, "on") == 0;
}

static void take_answer(walsender *w, PGresult *result) {
    PGresult *before = w->answer;
    w->answer = result;
    if (PQresultStatus(result) == PGRES_COPY_BOTH) {
        w->state = WALSENDER_STREAMING;
        w->awaits_answer = false;
        w->heard = pgev_now();
        w->probe_at = w->heard + PROBE_PERIOD_MS;
        set_timer(w, w->status_period_ms);
        beat(&w->heartbeat);
        w->events->started(w->data);
    } else if (!result) {
        w->awaits_answer = false;
        loop_timer_stop(w->loop, &w->timer);
        w->events->ready(w->data, before);
    }
    PQclear(before);
}

/* ---- The connection's events ---- */

static void on_result(conn *c, PGresult *result) {
    walsender *w = OWNER(c, walsender, conn);
    if (w->state == WALSENDER_COMMANDING) {
        take_answer(w, result);
        return;
    }
    if (w->state == WALSENDER_LEAVING && !result && w->farewell.size)
        send_farewell(w);
    else if (w->state == WALSENDER_LEAVING && !result)
        hang_up(w);
    else if (w->state == WALSENDER_STREAMING && result &&
             PQresultStatus(result) == PGRES_FATAL_ERROR)
        walsender_break(w, conn_error(result));
    else if (w->state == WALSENDER_STREAMING)
        walsender_break(w, error_new(PGEV_E_CONNECTION_LOST, "the server ended the stream"));
    PQclear(result);
}

static void on_progress(conn *c) {
    walsender *w = OWNER(c, walsender, conn);
    w->heard = pgev_now();
    w->pinged = 0;
    if (w->state == WALSENDER_STREAMING) {
        enlarge_batches(w);
        w->events->readable(w->data);
    } else if (w->state == WALSENDER_LEAVING) {
        discard_messages(w);
    }
}

/* From version 18 on the server only warns of a publication that is missing, and skips changes. */
static void on_notice(conn *c, const char *severity, const pgev_error *notice) {
    walsender *w = OWNER(c, walsender, conn);
    if (w->state == WALSENDER_STREAMING && !w->warning && strcmp(severity, "WARNING") == 0 &&
        error_is(notice, "55000"))
        w->warning = error_copy(notice);
}

static void on_lost(conn *c, pgev_error *why) {
    walsender *w = OWNER(c, walsender, conn);
    loop_timer_stop(w->loop, &w->timer);
    if (w->state == WALSENDER_LEAVING) {
        pgev_error_free(why);
        hang_up(w);
    } else {
        w->events->failed(w->data, why, false);
    }
}

static void on_timer(loop_timer *timer) {
    walsender *w = OWNER(timer, walsender, timer);
    if (w->state == WALSENDER_STREAMING)
        watch_server(w);
    else if (w->state == WALSENDER_COMMANDING)
        give_up_waiting(w);
    else
        destroy(&w->leaving);
}

/* ---- Connecting ---- */

pgev_error *walsender_pooler_refusal(void) {
    return error_new(PGEV_E_MISUSE, "a change stream is forbidden behind a pooler: set listen_url "
                                    "to the server's own address");
}

/* Takes error. */
static pgev_error *with_advice(pgev_error *error) {
    const char *advice =
        error_is(error, "42501")   ? "a change stream needs a role with REPLICATION and CONNECT"
        : error_is(error, "53300") ? "a change stream needs wal_level = logical, and one of "
                                     "max_wal_senders"
                                   : NULL;
    if (!advice)
        return error;
    pgev_error *text = error_new(error->code, "%s (%s)", error->message, advice);
    pgev_error fields = *error;
    fields.message = text->message;
    pgev_error *advised = error_copy(&fields);
    pgev_error_free(text);
    pgev_error_free(error);
    return advised;
}

static void on_dialed(void *data, dialed *connection, dial_failure *failure) {
    static const conn_events events = {.result = on_result,
                                       .lost = on_lost,
                                       .progress = on_progress,
                                       .notice = on_notice,
                                       .replicates = true};
    walsender *w = data;
    if (w->state == WALSENDER_STREAMING) {
        end_probe(w, connection, failure);
    } else if (connection) {
        w->state = WALSENDER_COMMANDING;
        conn_open(&w->conn, w->loop, connection, &events);
        w->events->ready(w->data, NULL);
    } else if (error_is(failure->error, "08P01")) { /* the code of all PgBouncer's refusals */
        pgev_error_free(failure->error);
        w->events->failed(w->data, walsender_pooler_refusal(), true);
    } else {
        w->events->failed(w->data, with_advice(failure->error), failure->permanent);
    }
}

static bool copy_options(conn_options *options, const pgev_config *config, bool needs_primary) {
    const conn_options *given = config->listen_url ? &config->listen_options : &config->options;
    bool copied = true;
    for (size_t i = 0; copied && i < given->count; i++)
        copied = conn_options_put(options, given->keys[i], given->values[i]);
    const char *target = conn_options_get(given, "target_session_attrs");
    if (needs_primary && (!target || strcmp(target, "any") == 0))
        copied = copied && conn_options_put(options, "target_session_attrs", "primary");
    return copied && conn_options_put(options, "replication", "database");
}

walsender *walsender_open(context *ctx, pgev_loop *loop, double patience_ms, bool needs_primary,
                          const walsender_events *events, void *data) {
    walsender *w = malloc(sizeof *w);
    if (!w)
        return NULL;
    *w = (walsender){.loop = loop,
                     .events = events,
                     .data = data,
                     .timer.fire = on_timer,
                     .rest.fire = end_rest,
                     .heartbeat.fire = beat,
                     .patience_ms = patience_ms,
                     .status_period_ms = fmin(LONGEST_STATUS_PERIOD_MS, patience_ms / 2)};
    if (!copy_options(&w->options, ctx->config, needs_primary)) {
        conn_options_free(&w->options);
        free(w);
        return NULL;
    }
    connector_init(&w->connector, ctx, loop, &w->options, on_dialed, w);
    connector_start(&w->connector);
    return w;
}
