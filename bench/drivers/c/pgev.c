/* pgev from C, with default settings. */
#include "serve.h"

#include <pgev.h>
#include <stdlib.h>

typedef struct driver {
    bench_job job;
    pgev_loop *loop;
    pgev_pool *pool;
    pgev_scratch *scratch;
} driver;

typedef struct caller {
    driver *driver;
    long key;
} caller;

static void must(const pgev_error *error) {
    if (error)
        fail(error->message);
}

static double weigh(const pgev_value *value) {
    switch (value->kind) {
    case PGEV_BOOL:
        return value->as.boolean;
    case PGEV_INT:
        return (double)value->as.integer;
    case PGEV_FLOAT:
        return value->as.real;
    case PGEV_STRING:
        return value->size;
    default:
        fail("the C driver reads scalars only");
    }
}

static double decode(const pgev_result *result, pgev_scratch *scratch, int64_t *first_id) {
    size_t rows = pgev_result_rows(result), columns = pgev_result_columns(result);
    double weight = 0;
    for (size_t row = 0; row < rows; row++) {
        const pgev_value *values;
        must(pgev_result_row(result, row, scratch, &values));
        if (row == 0)
            *first_id = values[0].as.integer;
        for (size_t column = 0; column < columns; column++)
            weight += weigh(&values[column]);
    }
    return weight;
}

static void submit(caller *c);

static void on_done(pgev_call *call, void *data) {
    caller *c = data;
    driver *d = c->driver;
    must(pgev_call_error(call));
    int64_t first_id = 0;
    double weight = d->job.writes ? 0 : decode(pgev_call_result(call, 0), d->scratch, &first_id);
    bool again = job_count(&d->job, c->key, pgev_call_affected(call), first_id, weight);
    pgev_call_free(call);
    if (again)
        submit(c);
}

static void submit(caller *c) {
    driver *d = c->driver;
    c->key = job_random_key(&d->job);
    pgev_value params[] = {pgev_list(1), pgev_int(c->key)};
    if (!pgev_query(d->pool, d->job.sql, params, &(pgev_options){.done = on_done, .data = c}))
        fail("out of memory");
}

static void run_round(void *data) {
    driver *d = data;
    caller *callers = calloc((size_t)d->job.callers, sizeof *callers);
    if (!callers)
        fail("out of memory");
    for (long i = 0; i < d->job.callers; i++) {
        callers[i].driver = d;
        submit(&callers[i]);
    }
    pgev_loop_run(d->loop);
    free(callers);
}

int main(int argc, char **argv) {
    driver d = {job_read(argc, argv), pgev_loop_new(NULL), NULL, pgev_scratch_new()};
    pgev_config *config = pgev_config_new();
    if (!d.loop || !d.scratch || !config)
        fail("out of memory");
    must(pgev_config_set(config, "url", d.job.url));
    must(pgev_config_set(config, "pool_size", d.job.pool_size));
    must(pgev_pool_new(d.loop, config, NULL, &d.pool));
    job_serve(&d.job, run_round, &d);
    pgev_pool_free(d.pool);
    pgev_loop_free(d.loop);
    pgev_scratch_free(d.scratch);
    return 0;
}
