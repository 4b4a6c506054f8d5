/* One open libpq connection on the loop. It knows nothing of calls.
 *
 * No event comes from inside a send. After a failed send all later ones are dropped, so that a Sync
 * never commits half of what was meant, and `lost` follows. An event may close the connection, but
 * its memory must last until the event has returned. */
#ifndef PGEV_CONN_CONN_H
#define PGEV_CONN_CONN_H

#include "conn/dial.h"
#include "conn/recv_meter.h"
#include "conn/tls.h"
#include "loop/loop.h"

typedef struct conn conn;

typedef struct conn_events {
    /* The callee owns result. NULL ends a plain command. */
    void (*result)(conn *c, PGresult *result);
    /* The connection is closed by now, and the callee owns why. Its code is result_too_large if
     * libpq had no memory for the result that was next. */
    void (*lost)(conn *c, pgev_error *why);
    /* The rest may be NULL. */
    void (*progress)(conn *c); /* the output has drained, or COPY data may have come */
    void (*receiving)(conn *c, size_t bytes); /* roughly the size of an unfinished result */
    void (*notify)(conn *c, const PGnotify *notify);
    void (*notice)(conn *c, const char *severity, const pgev_error *notice); /* only copy it */
    bool replicates; /* it may begin a COPY in both directions, which counts as CONN_COPY_OUT */
} conn_events;

typedef enum conn_mode {
    CONN_PIPELINE,
    CONN_PLAIN, /* until the command's NULL */
    CONN_COPY_IN,
    CONN_COPY_OUT
} conn_mode;

struct conn {
    dialed link; /* link.pq is NULL while closed */
    const conn_events *events;
    loop_io io;
    loop_task parse;
    pgev_error *failure;
    recv_meter recv_meter;
    size_t unflushed;
    tls_session tls;
    unsigned generation;
    conn_mode mode;
    bool writing; /* the socket is full */
    bool corked, paused, wants_rows;
};

typedef struct conn_params {
    int count;
    const Oid *types;
    const char *const *values;
    const int *lengths, *formats;
    size_t bytes;
} conn_params;

void conn_open(conn *c, pgev_loop *loop, const dialed *link, const conn_events *events);
/* Drops what has not been sent. Safe when closed. */
void conn_close(conn *c);
/* Whether it was opened before a fork, and so belongs to another process. */
bool conn_inherited(const conn *c);
/* Gives it up: `lost` follows, from the loop. Takes why. */
void conn_break(conn *c, pgev_error *why);
/* Whether anything has arrived that is still unread. */
bool conn_has_input(conn *c);
/* Reads now if anything has arrived, such as the news that the server has gone. */
void conn_poll(conn *c);

/* Each gives one result. params may be NULL. */
void conn_query(conn *c, const char *sql, const conn_params *params);
void conn_prepare(conn *c, const char *name, const char *sql, int count, const Oid *types);
void conn_describe(conn *c, const char *name);
void conn_execute(conn *c, const char *name, const conn_params *params, bool binary);
void conn_sync(conn *c);
/* Has the server send its answers so far, as otherwise only a Sync would. It gives no result. */
void conn_ask_flush(conn *c);
/* Before several Syncs, each of which libpq 15 would send as a packet of its own. */
void conn_gather(conn *c);
/* Must follow any run of those. */
void conn_flush(conn *c);

/* A simple query, when no result is outstanding. */
void conn_plain(conn *c, const char *sql);
void conn_copy_put(conn *c, const char *bytes, size_t size);
void conn_copy_end(conn *c, const char *failure);
/* Ends our side of a COPY in both directions, and of the socket, so that the session ends even if
 * the loop never runs again. Rows still come until then. */
void conn_copy_leave(conn *c);
/* A row to PQfreemem, or NULL: then the COPY has ended, or `progress` will come. Until it is asked
 * for rows the connection stops reading, which holds the server back. */
char *conn_copy_get(conn *c, size_t *size);
/* Takes back the wish for rows that a NULL from conn_copy_get left. */
void conn_copy_hold(conn *c);

/* After conn_copy_get has run out of rows: unless much is waiting in the socket, stops reading
 * until rows are asked for again, and gives true. */
bool conn_copy_rest(conn *c);

/* The server's error, as a pgev_error to free. */
pgev_error *conn_error(const PGresult *result);

#endif
