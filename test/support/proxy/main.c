/* proxy PORT [COMMAND...]: a fault and delay proxy in front of 127.0.0.1:PORT.
 *
 * Prints its own port, then answers each command line on stdin with one line. It ends at `quit`,
 * at the end of stdin, or with its parent. docs/testing.md lists the commands. */
#include "link.h"

#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum greeting {
    FORWARD,
    REFUSE,
    HANG_UP,
    IGNORE
};

static const char *const greetings[] = {
    [FORWARD] = "forward", [REFUSE] = "refuse", [HANG_UP] = "hang_up", [IGNORE] = "ignore"};
static const char *const actions[] = {[LINK_SILENCE] = "silence",
                                      [LINK_RESUME] = "resume",
                                      [LINK_DROP_REPLIES] = "drop_replies",
                                      [LINK_CLOSE] = "disconnect",
                                      [LINK_RESET] = "reset"};

static proxy state;
static ev_io listener = {.fd = -1};
static enum greeting greeting;
static uint16_t own_port, target_port;

static struct sockaddr_in loopback(uint16_t port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static int connect_to_target(void) {
    struct sockaddr_in address = loopback(target_port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

static void on_client(struct ev_loop *loop, ev_io *io, int events) {
    (void)loop, (void)events;
    int client = accept(io->fd, NULL, NULL);
    if (client < 0)
        return;
    state.count.connections++;
    int server = greeting == HANG_UP ? -1 : connect_to_target();
    if (server < 0)
        close(client);
    else
        link_open(&state, client, server, greeting == IGNORE);
}

/* A socket that is bound but not listening refuses clients and keeps its port. */
static void bind_listener(void) {
    struct sockaddr_in address = loopback(own_port);
    socklen_t size = sizeof address;
    int on = 1, fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    ev_io_stop(state.loop, &listener);
    if (listener.fd >= 0)
        close(listener.fd);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(fd, (struct sockaddr *)&address, size) ||
        getsockname(fd, (struct sockaddr *)&address, &size))
        err(1, "bind");
    own_port = ntohs(address.sin_port);
    ev_io_init(&listener, on_client, fd, EV_READ);
}

static void greet_with(enum greeting next) {
    greeting = next;
    if (next == REFUSE)
        bind_listener();
    else if (listen(listener.fd, SOMAXCONN) == 0)
        ev_io_start(state.loop, &listener);
    else
        err(1, "listen");
}

static void print_stats(void) {
    const counters *c = &state.count;
    printf("open=%" PRIu64 " connections=%" PRIu64 " cancels=%" PRIu64 " round_trips=%" PRIu64
           " syncs=%" PRIu64 " parses=%" PRIu64 " executes=%" PRIu64 " bytes_up=%" PRIu64
           " bytes_down=%" PRIu64 "\n",
           state.open, c->connections, c->cancels, c->round_trips, c->messages['S'],
           c->messages['P'], c->messages['E'], c->bytes[UP], c->bytes[DOWN]);
}

static bool run_plain(const char *name) {
    for (size_t i = 0; i < COUNT(greetings); i++)
        if (!strcmp(name, greetings[i]))
            return greet_with((enum greeting)i), true;
    for (size_t i = 0; i < COUNT(actions); i++)
        if (!strcmp(name, actions[i]))
            return links_apply(&state, (link_action)i), true;
    if (!strcmp(name, "clear"))
        state.count = (counters){0};
    else if (!strcmp(name, "detach_cancels"))
        state.detaches_cancels = true;
    else if (!strcmp(name, "quit"))
        ev_break(state.loop, EVBREAK_ALL);
    else
        return false;
    return true;
}

static bool run_with_number(const char *name, const char *text) {
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end)
        return false;
    if (!strcmp(name, "delay"))
        state.delay_ns = (int64_t)(number * 1e6 / 2);
    else if (!strcmp(name, "delay_cancel"))
        state.cancel_delay_ns = (int64_t)(number * 1e6);
    else if (!strcmp(name, "cut_up"))
        state.cut_after[UP] = (int64_t)number;
    else if (!strcmp(name, "cut_down"))
        state.cut_after[DOWN] = (int64_t)number;
    else if (!strcmp(name, "target"))
        target_port = (uint16_t)number;
    else
        return false;
    return true;
}

static bool run_command(char *line) {
    const char *name = strsep(&line, " ");
    return line ? run_with_number(name, line) : run_plain(name);
}

static void on_command(struct ev_loop *loop, ev_io *io, int events) {
    (void)io, (void)events;
    char line[128];
    if (!fgets(line, sizeof line, stdin)) {
        ev_break(loop, EVBREAK_ALL);
        return;
    }
    line[strcspn(line, "\n")] = '\0';
    if (!strcmp(line, "stats"))
        print_stats();
    else
        puts(run_command(line) ? "ok" : "unknown command");
}

int main(int argc, char **argv) {
    if (argc < 2 || !run_with_number("target", argv[1]))
        errx(2, "usage: proxy PORT [COMMAND...]");
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    /* A line left in stdio's buffer would raise no event. */
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);

    links_init(&state, ev_loop_new(EVFLAG_AUTO));
    bind_listener();
    greet_with(FORWARD);
    for (int i = 2; i < argc; i++)
        if (!run_command(argv[i]))
            errx(2, "unknown command: %s", argv[i]);
    printf("%u\n", own_port);

    ev_io commands;
    ev_io_init(&commands, on_command, STDIN_FILENO, EV_READ);
    ev_io_start(state.loop, &commands);
    ev_run(state.loop, 0);
    links_apply(&state, LINK_CLOSE);
    ev_loop_destroy(state.loop);
    return 0;
}
