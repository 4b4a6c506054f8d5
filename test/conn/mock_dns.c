/* mock_dns ZONE: a DNS server on loopback. It prints its port, and ends when nobody reads its
 * output. The zone file is read at each query. Its lines are NAME HOW [IPV4 ADDRESS...], where HOW
 * is a delay in milliseconds, `silent`, or `deaf6` to ignore questions about IPv6. */
#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    HEADER_SIZE = 12,
    MAX_QUERY = 256,
    MAX_LINE = 256,
    TYPE_A = 1,
    NO_SUCH_NAME = 3
};

typedef struct packet {
    unsigned char bytes[1024];
    size_t size;
} packet;

/* Drops whatever follows the question, and gives its type. */
static int read_question(packet *p, char *name) {
    size_t at = HEADER_SIZE;
    for (; at < p->size && p->bytes[at]; at += p->bytes[at] + 1u)
        name += sprintf(name, "%s%.*s", at > HEADER_SIZE ? "." : "", p->bytes[at],
                        (char *)&p->bytes[at + 1]);
    p->size = at + 5;
    return p->bytes[at + 2];
}

/* Leaves strtok after the name. */
static bool find_line(const char *zone, const char *name, char *line) {
    FILE *file = fopen(zone, "r");
    bool found = false;
    while (file && !found && fgets(line, MAX_LINE, file))
        found = strcasecmp(strtok(line, " "), name) == 0;
    if (file)
        fclose(file);
    return found;
}

static void add_address(packet *p, const char *address) {
    static const unsigned char head[] = {0xc0, HEADER_SIZE, 0, TYPE_A, 0, 1, 0, 0, 0, 0, 0, 4};
    memcpy(p->bytes + p->size, head, sizeof head);
    inet_pton(AF_INET, address, p->bytes + p->size + sizeof head);
    p->size += sizeof head + 4;
    p->bytes[7]++;
}

/* Turns a query into its reply, and gives the delay: negative for no reply. */
static long answer(packet *p, const char *zone) {
    char name[sizeof p->bytes] = "", line[MAX_LINE];
    bool ipv4 = read_question(p, name) == TYPE_A, known = find_line(zone, name, line);
    p->bytes[2] = 0x81;
    p->bytes[3] = known ? 0x80 : 0x80 | NO_SUCH_NAME;
    memset(p->bytes + 6, 0, 6);
    if (!known)
        return 0;
    const char *how = strtok(NULL, " \n");
    if (strcmp(how, "silent") == 0 || (!ipv4 && strcmp(how, "deaf6") == 0))
        return -1;
    for (const char *address; ipv4 && (address = strtok(NULL, " \n"));)
        add_address(p, address);
    return strtol(how, NULL, 10);
}

static void serve(int fd, const char *zone) {
    packet p = {0};
    struct sockaddr_in peer;
    socklen_t size = sizeof peer;
    ssize_t received = recvfrom(fd, p.bytes, MAX_QUERY, 0, (struct sockaddr *)&peer, &size);
    if (received <= HEADER_SIZE)
        return;
    p.size = (size_t)received;
    long delay = answer(&p, zone);
    if (delay < 0 || (delay > 0 && fork() != 0))
        return;
    poll(NULL, 0, (int)delay);
    sendto(fd, p.bytes, p.size, 0, (struct sockaddr *)&peer, size);
    if (delay > 0)
        _exit(0);
}

int main(int argc, char **argv) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (argc != 2 || fd < 0 || bind(fd, (struct sockaddr *)&address, size) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0)
        err(1, "usage: mock_dns ZONE");
    signal(SIGCHLD, SIG_IGN);
    dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = STDOUT_FILENO}};
    while (poll(fds, 2, -1) > 0 && !fds[1].revents)
        serve(fd, argv[1]);
    return 0;
}
