/* The one connection on which a pool listens, and the channels that it keeps active there. */
#ifndef PGEV_LISTEN_LISTENER_H
#define PGEV_LISTEN_LISTENER_H

#include "conn/conn.h"
#include "server/connector.h"

typedef struct listener listener;
typedef struct channel channel;

/* A subscription's place on a channel. */
typedef struct channel_member {
    list link;
    channel *channel; /* NULL once it has left */
} channel_member;

typedef enum listener_state {
    LISTENER_DOWN,
    LISTENER_DIALING,
    LISTENER_BUSY,
    LISTENER_IDLE
} listener_state;

struct listener {
    logger *logger;
    context *context;
    pgev_loop *loop;
    listener_state state;
    connector connector;
    conn conn;
    channel *channels;
    list changed, asked;
    loop_task work;
    loop_timer timer;    /* the backoff, the wait for an answer, or the time to the next ping */
    pgev_error *refusal; /* of the command in flight */
    pgev_error *failure;
    unsigned failures;
    bool checked; /* for a pooler */
    bool heard;   /* a notification has come since the timer started */
    bool singly;  /* one channel to a command */
};

/* It connects when it is first needed, on the logger's loop. */
void listener_init(listener *l, logger *log);
/* Why no such channel can exist, or NULL. */
const char *listener_channel_fault(const char *name);
/* Returns NULL once the member is on its channel. */
pgev_error *listener_add(listener *l, channel_member *member, const char *name);
void listener_remove(channel_member *member);
/* Why it is not connected, or NULL. */
const pgev_error *listener_failure(const channel_member *member);
/* Ends all subscriptions. */
void listener_close(listener *l);
void listener_free(listener *l);

#endif
