#include "conn/recv_meter.h"

#include <limits.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    READS_PER_SAMPLE = 8
};

/* A Unix socket keeps no count, but each read lowers its peek offset by what it took. */
static int read_since_last_asked(int fd) {
    int left = -1, full = INT_MAX;
    socklen_t size = sizeof left;
    getsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &left, &size);
    setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &full, sizeof full);
    return left < 0 ? 0 : full - left;
}

static void count_read(recv_meter *t, int fd) {
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    int unread = 0;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
        t->total += read_since_last_asked(fd);
        return;
    }
    ioctl(fd, FIONREAD, &unread);
    t->total = (int64_t)info.tcpi_bytes_received - unread;
}

size_t recv_meter_bytes(recv_meter *t, int fd) {
    if (++t->reads % READS_PER_SAMPLE != 0)
        return 0;
    count_read(t, fd);
    if (t->reads == READS_PER_SAMPLE)
        t->start = t->total;
    return t->total > t->start ? (size_t)(t->total - t->start) : 0;
}
