/* The life of the process: make the loop, let the supervisor run, then close the pools. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "host.h"

static const char usage[] = "usage: pgev-host [--check] app.yaml\n"
                            "Runs the services of app.yaml until they exit, or until SIGTERM.\n"
                            "  --check    only check the file\n"
                            "  --version  print the version\n";

void host_log(pgev_level level, const char *source, const char *text) {
    static const char *const levels[] = {"debug", "info", "warn", "error"};
    struct timespec now;
    struct tm utc;
    char time[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    fprintf(stderr, "%s.%03ldZ %-5s [%s] ", time, now.tv_nsec / 1000000, levels[level], source);
    /* Further lines are indented, so that no text can pass for an entry of its own. */
    for (const char *c = text; *c; c++) {
        if (*c == '\n')
            fputs("\n    ", stderr);
        else
            fputc((unsigned char)*c < ' ' && *c != '\t' ? '?' : *c, stderr);
    }
    fputc('\n', stderr);
    fflush(stderr);
}

static void on_signal(struct ev_loop *ev, ev_signal *watcher, int events) {
    (void)ev, (void)events;
    free(service_invoke(watcher->data, "signal", NULL));
}

static bool is_ignored(int number) {
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* Returns when the supervisor calls core.finish. */
static void supervise(host *h, const char *job, const char *path) {
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    ev_signal watchers[sizeof numbers / sizeof *numbers];
    size_t count = sizeof numbers / sizeof *numbers - is_ignored(SIGHUP); /* as under nohup */
    for (size_t i = 0; i < count; i++) {
        ev_signal_init(&watchers[i], on_signal, numbers[i]);
        watchers[i].data = h->supervisor;
        ev_signal_start(h->ev, &watchers[i]);
    }
    free(service_invoke(h->supervisor, job, path));
    if (h->status < 0)
        ev_run(h->ev, 0);
    for (size_t i = 0; i < count; i++)
        ev_signal_stop(h->ev, &watchers[i]);
}

/* A closed state leaves cancels and rollbacks behind, and closing waits for those. */
static void close_database(host *h, database *db) {
    pgev_call *closing = pgev_pool_close(db->pool, &(pgev_options){.timeout_ms = 2000});
    if (closing) {
        ev_run(h->ev, 0); /* only pending calls keep it running now */
        pgev_call_free(closing);
    }
    pgev_pool_free(db->pool);
    free(db);
}

/* States go before the pools that they borrowed, and all before the loop. */
static void tear_down(host *h) {
    ops_stop(h);
    while (h->services)
        service_free(h->services);
    for (database *db; (db = SLIST_FIRST(&h->databases));) {
        SLIST_REMOVE_HEAD(&h->databases, link);
        close_database(h, db);
    }
    pgev_loop_free(h->loop);
    ev_loop_destroy(h->ev);
}

static int run(const char *job, const char *path) {
    /* Not libev's default loop, which would reap the children of os.execute and io.popen. */
    host h = {.ev = ev_loop_new(EVFLAG_AUTO), .status = -1};
    if (!h.ev || !(h.loop = pgev_loop_new(h.ev))) {
        host_log(PGEV_ERROR, SUPERVISOR, "cannot make an event loop");
        return EXIT_FAILURE;
    }
    h.supervisor = service_new(&h, SUPERVISOR, "pgev.host.supervisor");
    if (h.supervisor)
        supervise(&h, job, path);
    tear_down(&h);
    return h.status < 0 ? EXIT_FAILURE : h.status;
}

int main(int argc, char **argv) {
    static char log_buffer[BUFSIZ];
    setvbuf(stderr, log_buffer, _IOLBF, sizeof log_buffer);
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && argv[1][0] != '-')
        return run("run", argv[1]);
    if (argc == 3 && strcmp(argv[1], "--check") == 0)
        return run("check", argv[2]);
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return printf("pgev-host %s\n", pgev_version()) < 0;
    bool asked = argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
    fputs(usage, asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : 2;
}
