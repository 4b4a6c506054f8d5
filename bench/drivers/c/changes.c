/* A reader for bench/changes.lua. It decodes every row. */
#include <pgev_changes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void check(const pgev_error *error) {
    if (error) {
        (void)fprintf(stderr, "%s\n", error->message);
        exit(1);
    }
}

static pgev_call *finish(pgev_call *call) {
    if (!call || !pgev_call_wait(call))
        exit(1);
    check(pgev_call_error(call));
    return call;
}

static double clock_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* The row's last column. */
static const pgev_value *decode_sent(const pgev_result *row, pgev_scratch *scratch) {
    const pgev_value *value;
    check(pgev_result_row(row, 0, scratch, &value));
    for (size_t i = 1; i < pgev_result_columns(row); i++)
        value = pgev_value_next(value);
    return value;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    alarm(60);
    long left = strtol(argv[2], NULL, 10);
    double *delays = calloc((size_t)left, sizeof *delays), *next_delay = delays;
    double began = pgev_now(), cpu = clock_ms(CLOCK_PROCESS_CPUTIME_ID);
    pgev_scratch *scratch = pgev_scratch_new();
    pgev_pool *pool;
    check(pgev_pool_new(pgev_loop_new(NULL), pgev_config_new(), NULL, &pool));
    pgev_stream_options settings = {.publications = (const char *[]){"bench", NULL},
                                    .slot = argv[1]};
    pgev_stream *stream = pgev_call_take_stream(finish(pgev_changes(pool, &settings, NULL)));
    puts("ready");
    (void)fflush(stdout);

    while (left > 0) {
        pgev_call_free(finish(pgev_stream_wait(stream, NULL)));
        for (const pgev_row_change *change; left > 0 && (change = pgev_stream_take(stream));
             left--) {
            const pgev_value *sent = decode_sent(change->row, scratch);
            if (sent->kind == PGEV_FLOAT)
                *next_delay++ = clock_ms(CLOCK_REALTIME) - sent->as.real;
        }
        pgev_stream_confirm(stream);
    }

    printf("%f %f", (pgev_now() - began) / 1e3, (clock_ms(CLOCK_PROCESS_CPUTIME_ID) - cpu) / 1e3);
    for (const double *delay = delays; delay < next_delay; delay++)
        printf(" %f", *delay);
    puts("");
    (void)fflush(stdout);
    free(delays);
    return pause();
}
