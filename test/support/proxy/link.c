#include "link.h"

#include "wire.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum {
    READ_BYTES = 1 << 16,
    MAX_QUEUED_BYTES = 1 << 22,
    NS_PER_SECOND = 1000000000
};

/* A chunk of no bytes stands for the end of the stream. */
typedef struct chunk {
    STAILQ_ENTRY(chunk) next;
    int64_t due_ns;
    size_t size, sent;
    bool cut; /* the link is closed once this is sent */
    unsigned char bytes[];
} chunk;

typedef struct flow {
    struct link *link;
    enum direction direction;
    ev_io from, to;
    STAILQ_HEAD(, chunk) queue;
    size_t queued;
    bool read_all, finished;
} flow;

struct link {
    LIST_ENTRY(link) entry;
    proxy *proxy;
    flow flows[2];
    wire wire;
    bool silent, drop_replies, awaiting_reply, cut;
};

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static void wake_at(proxy *p, int64_t ns) {
    if (p->timer_ns && p->timer_ns <= ns)
        return;
    p->timer_ns = ns;
    struct itimerspec when = {.it_value = {ns / NS_PER_SECOND, ns % NS_PER_SECOND}};
    timerfd_settime(p->timer.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static void watch(proxy *p, ev_io *io, bool wanted) {
    if (wanted)
        ev_io_start(p->loop, io);
    else
        ev_io_stop(p->loop, io);
}

static void flow_pop(flow *f) {
    chunk *c = STAILQ_FIRST(&f->queue);
    STAILQ_REMOVE_HEAD(&f->queue, next);
    f->queued -= c->size;
    free(c);
}

static void link_close(struct link *l, bool reset) {
    struct linger linger = {.l_onoff = reset};
    for (flow *f = l->flows; f < l->flows + 2; f++) {
        watch(l->proxy, &f->from, false);
        watch(l->proxy, &f->to, false);
        while (!STAILQ_EMPTY(&f->queue))
            flow_pop(f);
        setsockopt(f->from.fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
        close(f->from.fd);
    }
    l->proxy->open--;
    LIST_REMOVE(l, entry);
    free(l);
}

/* False if the socket is full. */
static bool flow_send(flow *f, chunk *c) {
    ssize_t sent = send(f->to.fd, c->bytes + c->sent, c->size - c->sent, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return false;
    if (sent > 0 && (c->sent += (size_t)sent) < c->size)
        return false;
    f->link->cut |= c->cut;
    if (sent <= 0) {
        shutdown(f->to.fd, SHUT_WR);
        f->read_all = f->finished = true;
    }
    flow_pop(f);
    return true;
}

static void flow_pump(flow *f) {
    proxy *p = f->link->proxy;
    bool full = false;
    for (chunk *c; !full && !f->finished && !f->link->silent && (c = STAILQ_FIRST(&f->queue));) {
        if (c->due_ns > now_ns()) {
            wake_at(p, c->due_ns);
            break;
        }
        full = !flow_send(f, c);
    }
    watch(p, &f->to, full);
    watch(p, &f->from, !f->read_all && f->queued < MAX_QUEUED_BYTES);
}

/* May free the link. */
static void link_pump(struct link *l) {
    flow_pump(&l->flows[UP]);
    flow_pump(&l->flows[DOWN]);
    if (l->cut || (l->flows[UP].finished && l->flows[DOWN].finished))
        link_close(l, false);
}

static void flow_count(flow *f, const unsigned char *bytes, size_t size) {
    struct link *l = f->link;
    counters *count = &l->proxy->count;
    count->bytes[f->direction] += size;
    if (f->direction == UP) {
        bool was_cancel = l->wire.cancel;
        wire_feed(&l->wire, bytes, size, count->messages);
        count->cancels += l->wire.cancel && !was_cancel;
        count->round_trips += !l->awaiting_reply;
    }
    l->awaiting_reply = f->direction == UP;
}

/* Shortens *size, and gives true, if the cut falls within it. */
static bool take_cut(int64_t *left, size_t *size) {
    if (*left < 0 || *size == 0)
        return false;
    if ((size_t)*left > *size) {
        *left -= (int64_t)*size;
        return false;
    }
    *size = (size_t)*left;
    *left = -1;
    return true;
}

static void flow_push(flow *f, const unsigned char *bytes, size_t size) {
    proxy *p = f->link->proxy;
    bool cut = take_cut(&p->cut_after[f->direction], &size);
    bool held = f->direction == UP && f->link->wire.cancel;
    chunk *c = malloc(sizeof *c + size);
    if (!c)
        err(1, "malloc");
    *c = (chunk){.size = size, .cut = cut};
    c->due_ns = now_ns() + p->delay_ns + (held ? p->cancel_delay_ns : 0);
    memcpy(c->bytes, bytes, size);
    STAILQ_INSERT_TAIL(&f->queue, c, next);
    f->queued += size;
    f->read_all = cut || size == 0;
    if (held && p->detaches_cancels)
        shutdown(f->from.fd, SHUT_WR);
}

static void on_readable(struct ev_loop *loop, ev_io *io, int events) {
    (void)loop, (void)events;
    flow *f = io->data;
    unsigned char bytes[READ_BYTES];
    ssize_t got = recv(io->fd, bytes, sizeof bytes, 0);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got > 0)
        flow_count(f, bytes, (size_t)got);
    if (got > 0 && f->direction == DOWN && f->link->drop_replies)
        return;
    flow_push(f, bytes, got > 0 ? (size_t)got : 0);
    link_pump(f->link);
}

static void on_writable(struct ev_loop *loop, ev_io *io, int events) {
    (void)loop, (void)events;
    link_pump(((flow *)io->data)->link);
}

static void on_timer(struct ev_loop *loop, ev_io *io, int events) {
    (void)loop, (void)events;
    proxy *p = io->data;
    uint64_t expirations;
    if (read(io->fd, &expirations, sizeof expirations) < 0)
        return;
    p->timer_ns = 0;
    for (struct link *l = LIST_FIRST(&p->links), *next; l; l = next) {
        next = LIST_NEXT(l, entry);
        link_pump(l);
    }
}

static void flow_init(struct link *l, enum direction direction, int from, int to) {
    flow *f = &l->flows[direction];
    int on = 1;
    fcntl(from, F_SETFL, O_NONBLOCK);
    setsockopt(from, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    *f = (flow){.link = l, .direction = direction, .from.data = f, .to.data = f};
    STAILQ_INIT(&f->queue);
    ev_io_init(&f->from, on_readable, from, EV_READ);
    ev_io_init(&f->to, on_writable, to, EV_WRITE);
    watch(l->proxy, &f->from, true);
}

void link_open(proxy *p, int client, int server, bool silent) {
    struct link *l = malloc(sizeof *l);
    if (!l)
        err(1, "malloc");
    *l = (struct link){.proxy = p, .silent = silent};
    flow_init(l, UP, client, server);
    flow_init(l, DOWN, server, client);
    LIST_INSERT_HEAD(&p->links, l, entry);
    p->open++;
}

static void link_apply(struct link *l, link_action action) {
    switch (action) {
    case LINK_SILENCE:
        l->silent = true;
        break;
    case LINK_RESUME:
        l->silent = false;
        link_pump(l);
        break;
    case LINK_DROP_REPLIES:
        l->drop_replies = true;
        break;
    case LINK_CLOSE:
    case LINK_RESET:
        link_close(l, action == LINK_RESET);
        break;
    }
}

void links_apply(proxy *p, link_action action) {
    for (struct link *l = LIST_FIRST(&p->links), *next; l; l = next) {
        next = LIST_NEXT(l, entry);
        link_apply(l, action);
    }
}

void links_init(proxy *p, struct ev_loop *loop) {
    *p = (proxy){.loop = loop, .timer.data = p, .cut_after = {-1, -1}};
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
    if (fd < 0)
        err(1, "timerfd_create");
    ev_io_init(&p->timer, on_timer, fd, EV_READ);
    watch(p, &p->timer, true);
}
