#include "conn/resolve.h"

#include <ares.h>
#include <math.h>
#include <netdb.h>
#include <stdlib.h>

#include "base/error.h"

enum {
    MAX_SOCKETS = 16,
    /* Waits of 1, 2 and 4 eighths end within the caller's deadline, so the IPv4 addresses are
     * still used when a server ignores the question about IPv6. */
    TRIES = 3,
    FIRST_WAIT_DIVISOR = 8
};

typedef struct resolve_socket {
    loop_io io;
    resolve *owner;
} resolve_socket;

/* A channel serves one look-up, so each connect sees the current resolv.conf. */
struct resolve {
    pgev_loop *loop;
    ares_channel channel;
    resolve_socket sockets[MAX_SOCKETS];
    loop_timer retry;
    resolved *answer;
    loop_task *done;
};

static void schedule_retry(resolve *r) {
    struct timeval wait;
    if (ares_timeout(r->channel, NULL, &wait))
        loop_timer_start(r->loop, &r->retry,
                         pgev_now() + (double)wait.tv_sec * 1e3 + (double)wait.tv_usec / 1e3 + 1);
    else
        loop_timer_stop(r->loop, &r->retry);
}

static void on_retry(loop_timer *timer) {
    resolve *r = OWNER(timer, resolve, retry);
    ares_process_fd(r->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    schedule_retry(r);
}

static void on_ready(loop_io *io, unsigned events) {
    resolve *r = OWNER(io, resolve_socket, io)->owner;
    ares_process_fd(r->channel, events & LOOP_READ ? io->fd : ARES_SOCKET_BAD,
                    events & LOOP_WRITE ? io->fd : ARES_SOCKET_BAD);
    schedule_retry(r);
}

/* c-ares calls this before it closes a socket, so no watcher outlives its descriptor. */
static void on_socket_state(void *data, ares_socket_t fd, int readable, int writable) {
    resolve *r = data;
    loop_io *chosen = NULL;
    for (size_t i = 0; i < MAX_SOCKETS; i++) {
        loop_io *io = &r->sockets[i].io;
        if (io->events ? io->fd == fd : !chosen)
            chosen = io;
    }
    if (chosen)
        loop_io_watch(chosen, fd, (readable ? LOOP_READ : 0u) | (writable ? LOOP_WRITE : 0u));
}

static void on_answer(void *data, int status, int timeouts, struct ares_addrinfo *info) {
    (void)timeouts;
    resolve *r = data;
    resolved *answer = r->answer;
    for (const struct ares_addrinfo_node *node = info ? info->nodes : NULL;
         node && answer->count < RESOLVE_MAX_ADDRESSES; node = node->ai_next)
        if (getnameinfo(node->ai_addr, node->ai_addrlen, answer->addresses[answer->count],
                        sizeof *answer->addresses, NULL, 0, NI_NUMERICHOST) == 0)
            answer->count++;
    if (info)
        ares_freeaddrinfo(info);
    answer->failure = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
    if (status != ARES_EDESTRUCTION)
        loop_defer(r->loop, r->done);
}

static int open_channel(resolve *r, const char *servers, double patience_ms) {
    struct ares_options options = {.timeout = (int)ceil(patience_ms / FIRST_WAIT_DIVISOR),
                                   .tries = TRIES,
                                   .sock_state_cb = on_socket_state,
                                   .sock_state_cb_data = r};
    int status = ares_init_options(&r->channel, &options,
                                   ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
    return status == ARES_SUCCESS && servers ? ares_set_servers_ports_csv(r->channel, servers)
                                             : status;
}

resolve *resolve_start(pgev_loop *loop, const char *name, const char *servers, double patience_ms,
                       resolved *answer, loop_task *done) {
    resolve *r = malloc(sizeof *r);
    if (!r)
        return NULL;
    *r = (resolve){.loop = loop, .retry.fire = on_retry, .answer = answer, .done = done};
    for (size_t i = 0; i < MAX_SOCKETS; i++) {
        loop_io_init(&r->sockets[i].io, loop, on_ready);
        r->sockets[i].owner = r;
    }
    answer->count = 0;
    int status = open_channel(r, servers, patience_ms);
    if (status == ARES_SUCCESS) {
        ares_getaddrinfo(r->channel, name, NULL,
                         &(struct ares_addrinfo_hints){.ai_socktype = SOCK_STREAM}, on_answer, r);
        schedule_retry(r);
    } else {
        on_answer(r, status, 0, NULL);
    }
    return r;
}

void resolve_free(resolve *r) {
    if (!r)
        return;
    for (size_t i = 0; i < MAX_SOCKETS; i++)
        loop_io_stop(&r->sockets[i].io);
    loop_timer_stop(r->loop, &r->retry);
    if (r->channel)
        ares_destroy(r->channel);
    free(r);
}

pgev_error *resolve_check_servers(const char *servers) {
    ares_channel channel = NULL;
    int status = ares_init(&channel);
    if (status == ARES_SUCCESS) {
        status = ares_set_servers_ports_csv(channel, servers);
        ares_destroy(channel);
    }
    if (status == ARES_ENOMEM)
        return error_no_memory();
    if (status != ARES_SUCCESS)
        return error_new(PGEV_E_MISUSE,
                         "dns_servers must be IP addresses, such as 192.0.2.1,[::1]:5353");
    return NULL;
}
