#include "support.h"

#include <err.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct test_proxy {
    pid_t pid;
    int port;
    FILE *channel;
    char reply[512];
};

static char *variable(const char *name) {
    char *value = getenv(name);
    if (!value)
        errx(1, "%s is not set: start this suite with ./run test", name);
    return value;
}

const char *test_url(void) {
    return variable("PGEV_URL");
}

int test_port(void) {
    return (int)strtol(strrchr(test_url(), ':') + 1, NULL, 10);
}

uint64_t test_seed(void) {
    const char *text = getenv("PGEV_SEED");
    uint64_t seed = text ? strtoull(text, NULL, 10) : 1;
    printf("# PGEV_SEED=%" PRIu64 "\n", seed);
    return seed;
}

const char *test_shell(const char *format, ...) {
    static char output[1 << 16];
    char command[4096];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    assert_in_range(length, 0, sizeof command - 1);

    FILE *pipe = popen(command, "re");
    assert_non_null(pipe);
    size_t size = fread(output, 1, sizeof output - 1, pipe);
    output[size - (size && output[size - 1] == '\n')] = '\0';
    if (pclose(pipe) != 0)
        fail_msg("this command failed: %s", command);
    return output;
}

const char *test_sql(const char *sql) {
    setenv("PGEV_SQL", sql, 1);
    return test_shell("\"$PGEV_PG_BIN/psql\" -XAtq -d '%s' -c \"$PGEV_SQL\"", test_url());
}

static const char *read_reply(test_proxy *proxy) {
    assert_non_null(fgets(proxy->reply, sizeof proxy->reply, proxy->channel));
    return proxy->reply;
}

static const char *ask(test_proxy *proxy, const char *command) {
    dprintf(fileno(proxy->channel), "%s\n", command);
    return read_reply(proxy);
}

test_proxy *test_proxy_start(int target_port) {
    test_proxy *proxy = calloc(1, sizeof *proxy);
    int ends[2];
    if (!proxy || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        err(1, "starting the proxy");
    char port[16];
    snprintf(port, sizeof port, "%d", target_port);
    char *argv[] = {variable("PGEV_PROXY"), port, NULL};

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    assert_int_equal(posix_spawn(&proxy->pid, argv[0], &files, NULL, argv, environ), 0);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);

    proxy->channel = fdopen(ends[0], "r");
    proxy->port = (int)strtol(read_reply(proxy), NULL, 10);
    return proxy;
}

int test_proxy_port(const test_proxy *proxy) {
    return proxy->port;
}

void test_proxy_command(test_proxy *proxy, const char *command) {
    assert_string_equal(ask(proxy, command), "ok\n");
}

long test_proxy_stat(test_proxy *proxy, const char *name) {
    const char *found = strstr(ask(proxy, "stats"), name);
    if (!found)
        errx(1, "the proxy has no counter named %s", name);
    return strtol(found + strlen(name) + 1, NULL, 10);
}

void test_proxy_stop(test_proxy *proxy) {
    test_proxy_command(proxy, "quit");
    fclose(proxy->channel);
    waitpid(proxy->pid, NULL, 0);
    free(proxy);
}
