/* What the C drivers share. The protocol is described in bench/process.lua. */
#ifndef BENCH_SERVE_H
#define BENCH_SERVE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct bench_job {
    const char *url, *pool_size, *sql;
    long callers, keys, rows;
    bool writes;

    /* The round under way. */
    double deadline, last_weight;
    long calls, last_key;
} bench_job;

/* From the arguments: url, pool size, callers, kind, sql, keys, rows. */
bench_job job_read(int argc, char **argv);
long job_random_key(const bench_job *job);
/* Checks and counts one call. Returns whether its caller should make another. */
bool job_count(bench_job *job, long key, int64_t rows, int64_t first_id, double weight);
/* Answers the runner until it closes our input. round returns once every caller has stopped. */
void job_serve(bench_job *job, void (*round)(void *data), void *data);

_Noreturn void fail(const char *message);

#endif
