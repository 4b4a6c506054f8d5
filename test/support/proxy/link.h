/* One client's connection through the proxy, and the faults that act on it. */
#ifndef PROXY_LINK_H
#define PROXY_LINK_H

#include <ev.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

enum direction {
    UP,  /* to the server */
    DOWN /* to the client */
};

typedef struct counters {
    uint64_t connections, cancels, round_trips, bytes[2], messages[256];
} counters;

typedef struct proxy {
    struct ev_loop *loop;
    LIST_HEAD(, link) links;
    ev_io timer;      /* a timerfd: libev's own timers round up to a millisecond */
    int64_t timer_ns; /* when it is set for, or 0 */
    int64_t delay_ns, cancel_delay_ns;
    bool detaches_cancels; /* the client is hung up on before its request is delivered */
    int64_t cut_after[2];  /* bytes, or -1 */
    uint64_t open;
    counters count;
} proxy;

typedef enum link_action {
    LINK_SILENCE,
    LINK_RESUME,
    LINK_DROP_REPLIES,
    LINK_CLOSE,
    LINK_RESET
} link_action;

void links_init(proxy *p, struct ev_loop *loop);
/* Takes both sockets. */
void link_open(proxy *p, int client, int server, bool silent);
void links_apply(proxy *p, link_action action);

#endif
