/* /ops/metrics: libmicrohttpd, driven by the host's loop. */
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host.h"

struct ops {
    struct MHD_Daemon *daemon;
    ev_io ready;
    ev_timer due;
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
                               const char *text) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result queued = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state) {
    (void)version, (void)upload, (void)upload_size, (void)state;
    const host *h = data;
    if (strcmp(url, "/ops/metrics") != 0)
        return respond(connection, MHD_HTTP_NOT_FOUND, "only /ops/metrics is here\n");
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n");
    char *text = service_invoke(h->supervisor, "metrics", NULL);
    enum MHD_Result result = text ? respond(connection, MHD_HTTP_OK, text) : MHD_NO;
    free(text);
    return result;
}

static void serve(struct ev_loop *ev, struct ops *ops) {
    MHD_UNSIGNED_LONG_LONG ms = 0;
    MHD_run(ops->daemon);
    ev_timer_stop(ev, &ops->due);
    if (MHD_get_timeout(ops->daemon, &ms) == MHD_YES) {
        ev_timer_set(&ops->due, (double)ms / 1e3, 0);
        ev_timer_start(ev, &ops->due);
    }
}

static void on_ready(struct ev_loop *ev, ev_io *watcher, int events) {
    (void)events;
    serve(ev, watcher->data);
}

static void on_due(struct ev_loop *ev, ev_timer *watcher, int events) {
    (void)events;
    serve(ev, watcher->data);
}

/* The socket is made here, and not by libmicrohttpd, so that a failure has a reason. */
static const char *open_socket(const char *address, const char *port, int *fd) {
    struct addrinfo *found = NULL, hints = {.ai_socktype = SOCK_STREAM};
    int code = getaddrinfo(address, port, &hints, &found);
    if (code)
        return gai_strerror(code);
    *fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool ok = *fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(*fd, found->ai_addr, found->ai_addrlen) == 0 && listen(*fd, SOMAXCONN) == 0;
    const char *problem = ok ? NULL : strerror(errno);
    if (!ok && *fd >= 0)
        close(*fd);
    freeaddrinfo(found);
    return problem;
}

const char *ops_start(host *h, const char *address, const char *port, int *bound_port) {
    int fd = -1;
    const char *problem = open_socket(address, port, &fd);
    if (problem)
        return problem;
    struct ops *ops = calloc(1, sizeof *ops);
    if (ops)
        ops->daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, h,
                                       MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
                                       64U, MHD_OPTION_CONNECTION_TIMEOUT, 10U, MHD_OPTION_END);
    if (!ops || !ops->daemon) {
        close(fd);
        free(ops);
        return "cannot start the HTTP server";
    }
    *bound_port = MHD_get_daemon_info(ops->daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
    int epoll = MHD_get_daemon_info(ops->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ev_io_init(&ops->ready, on_ready, epoll, EV_READ);
    ev_init(&ops->due, on_due);
    ops->ready.data = ops->due.data = ops;
    ev_io_start(h->ev, &ops->ready);
    h->ops = ops;
    return NULL;
}

void ops_stop(host *h) {
    if (!h->ops)
        return;
    ev_io_stop(h->ev, &h->ops->ready);
    ev_timer_stop(h->ev, &h->ops->due);
    MHD_stop_daemon(h->ops->daemon);
    free(h->ops);
    h->ops = NULL;
}
