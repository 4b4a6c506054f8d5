/* One replication connection. It runs commands one at a time, and then carries the stream. While
 * nobody reads that, it still sends the status messages without which the server would drop it. */
#ifndef PGEV_CHANGES_WALSENDER_H
#define PGEV_CHANGES_WALSENDER_H

#include <libpq-fe.h>

#include "changes/pgoutput.h"
#include "context/context.h"

typedef struct walsender walsender;

/* They come from the loop, and each may close the walsender. */
typedef struct walsender_events {
    /* It is ready for a command. answer is that of the one before, which may be an error; at first
     * it is NULL. */
    void (*ready)(void *data, const PGresult *answer);
    /* START_REPLICATION has succeeded. */
    void (*started)(void *data);
    /* There may be something to read. */
    void (*readable)(void *data);
    /* It must be closed. The callee owns why. refused: trying again will not help, as for a dial.
     */
    void (*failed)(void *data, pgev_error *why, bool refused);
} walsender_events;

/* A server that is silent for patience_ms when it owes an answer fails with `timeout`. With
 * needs_primary it passes standbys over, unless the user chose a kind of server. NULL when memory
 * ran out. */
walsender *walsender_open(context *ctx, pgev_loop *loop, double patience_ms, bool needs_primary,
                          const walsender_events *events, void *data);
/* No event comes after this. It stops a command that is running, or tells the server the last
 * position, in the background. NULL is allowed. */
void walsender_close(walsender *w);
/* Closes one that is not streaming, once its command and then this one have run. Takes sql. */
void walsender_close_after(walsender *w, buf *sql);

/* What the server gave as its process id, which a pooler makes up. */
int walsender_pid(const walsender *w);
/* Whether the server was in recovery when it connected. Ask before the first command. */
bool walsender_began_on_standby(const walsender *w);
/* Tells it the server's wal_sender_timeout, and the Unix time on the server's clock. */
void walsender_calibrate(walsender *w, double timeout_ms, double server_time_ms);
/* A time of the server's, on pgev_now's clock. */
double walsender_local_time(const walsender *w, double server_time_ms);

/* NULL means that memory ran out. */
void walsender_command(walsender *w, const char *sql);
/* False when no message has come; `readable` or `failed` then follows. The message lasts until the
 * next read. */
bool walsender_read(walsender *w, pgoutput_message *message);
/* Has the server told soon that all up to lsn has been handled. */
void walsender_confirm(walsender *w, uint64_t lsn);
/* Gives it up: `failed` follows. Takes why. */
void walsender_break(walsender *w, pgev_error *why);

/* The misuse of opening a stream through a pooler. */
pgev_error *walsender_pooler_refusal(void);

#endif
