#include "conn/dial.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "conn/cancel_key.h"
#include "conn/refusal.h"
#include "conn/resolve.h"
#include "conn/route.h"
#include "conn/shuffle.h"
#include "loop/loop.h"

enum {
    /* Past this, further addresses' failures are left out of the message. */
    MAX_STORY_BYTES = 2000
};

/* All work is done in one task, a step at a time. A TLS or SCRAM step costs milliseconds, and the
 * loop ends its turn after a task that long, however many dials are ready. */
struct dial {
    pgev_loop *loop;
    double timeout_ms;
    dial_done *done;
    void *data;

    loop_task task;
    void (*step)(dial *d);
    loop_io io;
    loop_timer timer;
    bool ready, expired; /* which of those two woke the task */

    route route;
    const char *target; /* of this pass over the hosts */
    size_t host, address;
    bool second_try; /* of this address */
    resolved found;
    resolve *lookup;
    PGconn *pq;
    key_trace trace;

    buf story;       /* what went wrong at each address */
    refusal verdict; /* the last refusal that a server gave, if any did */
    bool worth_retrying;
    pgev_error *bad_route;
};

static const char *const target_names[] = {[TARGET_ANY] = "any",
                                           [TARGET_READ_WRITE] = "read-write",
                                           [TARGET_READ_ONLY] = "read-only",
                                           [TARGET_PRIMARY] = "primary",
                                           [TARGET_STANDBY] = "standby"};

static void begin_host(dial *d);
static void begin_address(dial *d);

/* ---- Steps ---- */

static void run_step(loop_task *task) {
    dial *d = OWNER(task, dial, task);
    d->step(d);
}

static void go_to(dial *d, void (*step)(dial *d)) {
    d->step = step;
    loop_defer(d->loop, &d->task);
}

/* The watcher stops here since the next poll may close the socket, or reuse its number. */
static void on_ready(loop_io *io, unsigned events) {
    (void)events;
    dial *d = OWNER(io, dial, io);
    loop_io_stop(io);
    d->ready = true;
    loop_defer(d->loop, &d->task);
}

static void on_timeout(loop_timer *timer) {
    dial *d = OWNER(timer, dial, timer);
    d->expired = true;
    loop_defer(d->loop, &d->task);
}

static void wait_then(dial *d, void (*step)(dial *d)) {
    d->step = step;
    d->ready = d->expired = false;
    loop_timer_start(d->loop, &d->timer, pgev_now() + d->timeout_ms);
}

/* ---- Ending ---- */

static void end_attempt(dial *d) {
    loop_io_stop(&d->io);
    loop_timer_stop(d->loop, &d->timer);
    resolve_free(d->lookup);
    key_trace_stop(&d->trace, d->pq);
    PQfinish(d->pq);
    d->lookup = NULL;
    d->pq = NULL;
}

void dial_stop(dial *d) {
    end_attempt(d);
    loop_task_stop(&d->task);
    route_free(&d->route);
    buf_free(&d->story);
    pgev_error_free(d->bad_route);
    free(d);
}

static void finish(dial *d, dialed *connection, dial_failure *failure) {
    dial_done *done = d->done;
    void *data = d->data;
    dial_stop(d);
    done(data, connection, failure);
}

static void fail_with(dial *d, const char *message, bool permanent) {
    pgev_error error = {.code = d->verdict.of_login ? PGEV_E_AUTH_FAILED : PGEV_E_CONNECTION_FAILED,
                        .message = message,
                        .sqlstate = *d->verdict.sqlstate ? d->verdict.sqlstate : NULL};
    finish(d, NULL, &(dial_failure){error_copy(&error), permanent});
}

static void fail_for_memory(dial *d) {
    fail_with(d, error_no_memory()->message, false);
}

static void fail_for_route(dial *d) {
    fail_with(d, d->bad_route->message, d->bad_route->code == PGEV_E_MISUSE);
}

static void give_up(dial *d) {
    if (buf_string(&d->story))
        fail_with(d, d->story.data, !d->worth_retrying);
    else
        fail_for_memory(d);
}

/* prefer-standby demands nothing once connected. */
static dial_target lasting_target(const char *name) {
    for (size_t i = 0; i < sizeof target_names / sizeof *target_names; i++)
        if (strcmp(name, target_names[i]) == 0)
            return (dial_target)i;
    return TARGET_ANY;
}

static void succeed(dial *d) {
    dialed connection = {.pq = d->pq, .target = lasting_target(d->route.target)};
    connection.has_cancel_key = key_trace_read(&d->trace, d->pq, &connection.cancel_key);
    key_trace_stop(&d->trace, d->pq);
    PQsetErrorVerbosity(d->pq, PQERRORS_DEFAULT);
    if (PQsetnonblocking(d->pq, 1) != 0) {
        fail_with(d, "the connection broke as it opened", false);
        return;
    }
    d->pq = NULL;
    finish(d, &connection, NULL);
}

/* ---- The walk over hosts and addresses ---- */

static bool prefers_standby(const dial *d) {
    return strcmp(d->route.target, "prefer-standby") == 0;
}

static void next_host(dial *d) {
    if (++d->host < d->route.count) {
        go_to(d, begin_host);
    } else if (prefers_standby(d) && d->target != target_names[TARGET_ANY]) {
        d->target = target_names[TARGET_ANY];
        d->host = 0;
        buf_reset(&d->story);
        go_to(d, begin_host);
    } else {
        give_up(d);
    }
}

/* Takes text, which says what went wrong. */
static void move_on(dial *d, refusal why, buf *text) {
    end_attempt(d);
    d->second_try = false;
    if (d->story.size < MAX_STORY_BYTES || why.next == NEXT_NOTHING)
        buf_printf(&d->story, "%s%s", d->story.size ? "; " : "",
                   buf_string(text) ? text->data : error_no_memory()->message);
    buf_free(text);
    if (*why.sqlstate || why.of_login)
        d->verdict = why;
    d->worth_retrying = !why.permanent || (d->worth_retrying && why.next != NEXT_NOTHING);

    if (why.next == NEXT_NOTHING)
        give_up(d);
    else if (why.next == NEXT_ADDRESS && ++d->address < d->found.count)
        go_to(d, begin_address);
    else
        next_host(d);
}

/* A hang-up in mid-step can pass for a refusal of our own, so that must happen twice. */
static void refused(dial *d, bool ours) {
    buf text = {0};
    refusal why = refusal_read(d->pq, ours, &text);
    if (!why.by_us || d->second_try) {
        move_on(d, why, &text);
        return;
    }
    buf_free(&text);
    end_attempt(d);
    d->second_try = true;
    go_to(d, begin_address);
}

/* libpq 18 leaves no message when it cannot make a socket. */
static void got_no_socket(dial *d, int cause) {
    buf text = {0};
    buf_printf(&text, "could not create socket: %s", strerror(cause));
    move_on(d, (refusal){.next = NEXT_ADDRESS}, &text);
}

static void timed_out(dial *d) {
    buf text = {0};
    const char *name = PQhost(d->pq), *address = PQhostaddr(d->pq);
    buf_printf(&text, "connection to server at \"%s\"", name);
    if (*address && strcmp(address, name) != 0)
        buf_printf(&text, " (%s)", address);
    buf_printf(&text, ", port %s timed out after %.0f ms", PQport(d->pq), d->timeout_ms);
    move_on(d, (refusal){.next = NEXT_ADDRESS}, &text);
}

static void shake_hands(dial *d) {
    bool ours = refusal_would_be_ours(d->pq);
    PostgresPollingStatusType status = d->ready ? PQconnectPoll(d->pq) : PGRES_POLLING_READING;
    d->ready = false;
    if (status == PGRES_POLLING_OK)
        succeed(d);
    else if (status == PGRES_POLLING_FAILED)
        refused(d, ours);
    else if (d->expired)
        timed_out(d);
    else
        loop_io_watch(&d->io, PQsocket(d->pq),
                      status == PGRES_POLLING_READING ? LOOP_READ : LOOP_WRITE);
}

static void ignore_notice(void *data, const char *message) {
    (void)data;
    (void)message;
}

static void begin_address(dial *d) {
    route_host host = d->route.hosts[d->host];
    if (route_needs_lookup(&host))
        host.address = d->found.addresses[d->address];
    d->pq = route_connect(&d->route, &host, d->target);
    int cause = errno;
    if (!d->pq || !key_trace_start(&d->trace, d->pq)) {
        fail_for_memory(d);
    } else if (PQstatus(d->pq) == CONNECTION_BAD && !*PQerrorMessage(d->pq)) {
        got_no_socket(d, cause);
    } else if (PQstatus(d->pq) == CONNECTION_BAD) {
        refused(d, false);
    } else {
        PQsetErrorVerbosity(d->pq, PQERRORS_VERBOSE); /* the only way to the SQLSTATE */
        PQsetNoticeProcessor(d->pq, ignore_notice, NULL);
        wait_then(d, shake_hands);
        loop_io_watch(&d->io, PQsocket(d->pq), LOOP_WRITE);
    }
}

static void end_lookup(dial *d) {
    end_attempt(d);
    loop_task_stop(&d->task);
    if (d->found.count > 0) {
        if (d->route.shuffled)
            shuffle(d->found.addresses, d->found.count, sizeof *d->found.addresses);
        begin_address(d);
        return;
    }
    buf text = {0};
    buf_printf(&text, "could not resolve host name \"%s\": %s", d->route.hosts[d->host].name,
               d->expired ? "DNS timed out" : d->found.failure);
    move_on(d, (refusal){.next = NEXT_HOST}, &text);
}

static void begin_host(dial *d) {
    const route_host *host = &d->route.hosts[d->host];
    d->address = d->found.count = 0;
    if (!route_needs_lookup(host)) {
        begin_address(d);
        return;
    }
    wait_then(d, end_lookup);
    d->lookup = resolve_start(d->loop, host->name, d->route.dns_servers, d->timeout_ms, &d->found,
                              &d->task);
    if (!d->lookup)
        fail_for_memory(d);
}

dial *dial_start(pgev_loop *loop, const conn_options *options, const char *password,
                 double timeout_ms, dial_done *done, void *data) {
    dial *d = malloc(sizeof *d);
    if (!d)
        return NULL;
    *d = (dial){.loop = loop, .timeout_ms = timeout_ms, .done = done, .data = data};
    d->timer.fire = on_timeout;
    loop_task_init(&d->task, run_step);
    loop_io_init(&d->io, loop, on_ready);
    d->bad_route = route_plan(&d->route, options, password);
    if (!d->bad_route)
        d->target = prefers_standby(d) ? target_names[TARGET_STANDBY] : d->route.target;
    go_to(d, d->bad_route ? fail_for_route : begin_host);
    return d;
}

bool dialed_on_target(const dialed *connection) {
    if (connection->target == TARGET_ANY)
        return true;
    const char *standby = PQparameterStatus(connection->pq, "in_hot_standby");
    const char *read_only = PQparameterStatus(connection->pq, "default_transaction_read_only");
    if (!standby || !read_only)
        return true; /* servers before 14 report neither */
    bool is_standby = strcmp(standby, "on") == 0;
    if (connection->target == TARGET_PRIMARY || connection->target == TARGET_STANDBY)
        return is_standby == (connection->target == TARGET_STANDBY);
    return (is_standby || strcmp(read_only, "on") == 0) == (connection->target == TARGET_READ_ONLY);
}
