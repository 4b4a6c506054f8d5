#include "serve.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

_Noreturn void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    _Exit(1);
}

bench_job job_read(int argc, char **argv) {
    if (argc != 8)
        fail("arguments: url pool_size callers kind sql keys rows");
    return (bench_job){.url = argv[1],
                       .pool_size = argv[2],
                       .callers = strtol(argv[3], NULL, 10),
                       .writes = strcmp(argv[4], "execute") == 0,
                       .sql = argv[5],
                       .keys = strtol(argv[6], NULL, 10),
                       .rows = strtol(argv[7], NULL, 10)};
}

long job_random_key(const bench_job *job) {
    return 1 + lrand48() % job->keys;
}

bool job_count(bench_job *job, long key, int64_t rows, int64_t first_id, double weight) {
    if (rows != job->rows || (!job->writes && first_id != key))
        fail("wrong result");
    job->calls++;
    job->last_key = key;
    job->last_weight = weight;
    return seconds_on(CLOCK_MONOTONIC) < job->deadline;
}

void job_serve(bench_job *job, void (*round)(void *data), void *data) {
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        double cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID), start = seconds_on(CLOCK_MONOTONIC);
        job->deadline = start + strtod(line, NULL);
        job->calls = 0;
        round(data);
        printf("{\"calls\": %ld, \"seconds\": %f, \"cpu\": %f, ", job->calls,
               seconds_on(CLOCK_MONOTONIC) - start, seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu);
        if (job->writes)
            printf("\"written\": %ld}\n", job->calls * job->rows);
        else
            printf("\"key\": %ld, \"weight\": %f}\n", job->last_key, job->last_weight);
        fflush(stdout);
    }
}
