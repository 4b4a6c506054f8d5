#include "postmaster.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "pgev.h"
#include "process.h"
#include "support.h"

static char folder[] = "/tmp/pgev-simulation-XXXXXX";
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static int listener, watcher, last_pid;
static double one_way_ms;
static process *unused = processes; /* and all after it */

static void watch(int fd, process *p) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = p};
    assert_int_equal(epoll_ctl(watcher, EPOLL_CTL_ADD, fd, &event), 0);
}

const char *postmaster_start(void) {
    assert_non_null(mkdtemp(folder));
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s/.s.PGSQL.5432", folder);
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    watcher = epoll_create1(0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, MOST_PROCESSES), 0);
    watch(listener, NULL);
    return folder;
}

void postmaster_stop(void) {
    postmaster_restart(0);
    close(listener);
    close(watcher);
    unlink(address.sun_path);
    rmdir(folder);
}

void postmaster_restart(double round_trip_ms) {
    postmaster_receive();
    for (process *p = processes; p < unused; p++)
        if (p->pid)
            process_free(p);
    unused = processes;
    one_way_ms = round_trip_ms / 2;
}

static void accept_client(void) {
    process *p = processes;
    while (p < unused && p->pid)
        p++;
    assert_true(p < processes + MOST_PROCESSES);
    unused += p == unused;
    *p = (process){.pid = ++last_pid,
                   .wire = {.fd = accept(listener, NULL, NULL), .one_way_ms = one_way_ms},
                   .timeout_at = INFINITY,
                   .transaction.status = 'I'};
    watch(p->wire.fd, p);
}

/* True if there may be more to read. */
static bool receive_from(process *p) {
    size_t before = p->wire.in.bytes.size;
    if (wire_receive(&p->wire)) {
        db.sends++;
        return p->wire.in.bytes.size - before == WIRE_READ_BYTES;
    }
    p->hung_up = true;
    epoll_ctl(watcher, EPOLL_CTL_DEL, p->wire.fd, NULL);
    return false;
}

bool postmaster_receive(void) {
    int pids = last_pid;
    struct epoll_event events[MOST_PROCESSES + 1];
    for (bool more = true; more;) {
        int count = epoll_wait(watcher, events, MOST_PROCESSES + 1, 0);
        more = false;
        for (int i = 0; i < count; i++) {
            if (!events[i].data.ptr)
                accept_client();
            more |= !events[i].data.ptr || receive_from(events[i].data.ptr);
        }
    }
    return last_pid != pids;
}

bool postmaster_run(void) {
    bool news = false;
    double now = pgev_now();
    for (process *p = processes; p < unused; p++) {
        if (!p->pid || (process_next_event(p) > now && !p->hung_up))
            continue;
        news |= wire_deliver(&p->wire);
        if (!process_run(p)) {
            process_free(p);
            news = true;
        }
    }
    return news;
}

double postmaster_next_event(void) {
    double at = INFINITY;
    for (const process *p = processes; p < unused; p++)
        at = p->pid ? fmin(at, process_next_event(p)) : at;
    return at;
}
