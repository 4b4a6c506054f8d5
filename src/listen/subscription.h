/* One listener's messages on one channel, and what it must be told of gaps. */
#ifndef PGEV_LISTEN_SUBSCRIPTION_H
#define PGEV_LISTEN_SUBSCRIPTION_H

#include "call/call.h"
#include "listen/listener.h"

typedef struct message message;

struct pgev_subscription {
    channel_member member;
    pgev_loop *loop;
    pgev_listener options;
    pgev_call *opening; /* until the server first listens */
    queue waits;

    list messages;
    size_t backlog;
    const char *gap; /* why messages may be missing after the last one */
    message *taken;
    pgev_message view;
    bool lost, overflowing;

    loop_task teller;
    bool tell_lost;
    const char *tell_resumed;
    char name[];
};

/* As pgev_listen. */
pgev_call *subscription_open(listener *l, const char *name, const pgev_listener *settings,
                             const pgev_options *options);
/* The server is listening. */
void subscription_activate(pgev_subscription *sub);
/* The connection is down. With refusal, one that is still opening fails. */
void subscription_interrupt(pgev_subscription *sub, const pgev_error *refusal);
void subscription_receive(pgev_subscription *sub, const PGnotify *notify);
/* Takes it off its channel, and fails its calls with why. Safe when it has ended. */
void subscription_end(pgev_subscription *sub, const pgev_error *why);

#endif
