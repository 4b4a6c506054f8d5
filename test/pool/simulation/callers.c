#include "callers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "clock.h"
#include "database.h"
#include "support.h"

const char *const work_names[WORK_KINDS] = {
    "reads", "writes", "fenced writes", "group commits", "lone writes", "batches", "transactions"};

typedef struct caller {
    crowd *crowd;
    char sql[80];
    int made, first_job;
    double began;
    pgev_call *call;
    pgev_lease *lease;
    bool pausing;
} caller;

static void call_next(caller *me);

static int jobs_of_a_call(const workload *load) {
    return load->work == BATCHES ? BATCH_ROWS : 1;
}

/* ---- Outcomes ---- */

static bool is_right(const workload *load, const job *j, const pgev_error *error) {
    bool runs_once =
        load->work == FENCED_WRITES || load->work == LONE_WRITES || load->work == TRANSACTIONS;
    if (runs_once && j->runs > 1)
        return false;
    if (!j->writes)
        return error || j->runs > 0;
    return error ? j->commits <= error->maybe_applied : j->commits == 1;
}

static void check_row(caller *me, const pgev_call *call) {
    if (pgev_call_error(call))
        return;
    pgev_scratch *scratch = pgev_scratch_new();
    const pgev_value *row;
    assert_null(pgev_result_row(pgev_call_result(call, 0), 0, scratch, &row));
    me->crowd->wrong += row->as.integer != me->first_job;
    pgev_scratch_free(scratch);
}

static void on_pause_over(pgev_call *call, void *data) {
    caller *me = data;
    me->pausing = false;
    pgev_call_free(call);
    call_next(me);
}

static void finish(caller *me, pgev_call *call) {
    crowd *c = me->crowd;
    const pgev_error *error = pgev_call_error(call);
    for (int i = 0; i < jobs_of_a_call(&c->load); i++)
        c->wrong += !is_right(&c->load, job_numbered(me->first_job + i), error);
    c->calls++;
    c->failures += error != NULL;
    c->longest_ms = fmax(c->longest_ms, pgev_now() - me->began);
    c->total_ms += pgev_now() - me->began;
    pgev_call_free(call);
    pgev_lease_free(me->lease);
    me->lease = NULL;
    me->pausing = c->load.pause_ms > 0 && !c->stopping;
    if (me->pausing)
        me->call = pgev_sleep(c->loop, c->load.pause_ms * (50 + random_below(100)) / 100,
                              &(pgev_options){.done = on_pause_over, .data = me});
    else
        call_next(me);
}

static void on_committed(pgev_call *call, void *data) {
    finish(data, call);
}

static void on_answer(pgev_call *call, void *data) {
    caller *me = data;
    check_row(me, call);
    if (!me->lease) {
        finish(me, call);
        return;
    }
    pgev_call_free(call);
    me->call = pgev_commit(me->crowd->pool,
                           &(pgev_options){.done = on_committed, .data = me, .lease = me->lease});
}

/* ---- Calls ---- */

static void send_statements(caller *me) {
    const workload *load = &me->crowd->load;
    pgev_options options = {.done = on_answer,
                            .data = me,
                            .lease = me->lease,
                            .timeout_ms = load->timeout_ms,
                            .flags = load->work == GROUP_COMMITS ? PGEV_GROUP_COMMIT
                                     : load->work == LONE_WRITES ? PGEV_ALONE
                                                                 : 0};
    pgev_value params[BATCH_ROWS][2];
    pgev_statement statements[BATCH_ROWS];
    for (int i = 0; i < BATCH_ROWS; i++) {
        params[i][0] = pgev_list(1);
        params[i][1] = pgev_int(me->first_job + i);
        statements[i] = (pgev_statement){me->sql, params[i]};
    }
    me->call = load->work == BATCHES ? pgev_batch(me->crowd->pool, statements, BATCH_ROWS, &options)
                                     : pgev_query(me->crowd->pool, me->sql, params[0], &options);
}

static void on_begun(pgev_call *call, void *data) {
    caller *me = data;
    if (pgev_call_error(call)) {
        finish(me, call);
        return;
    }
    me->lease = pgev_call_take_lease(call);
    pgev_call_free(call);
    send_statements(me);
}

static void call_next(caller *me) {
    crowd *c = me->crowd;
    me->call = NULL;
    if (c->stopping || (c->load.calls && me->made == c->load.calls)) {
        c->active--;
        return;
    }
    me->made++;
    me->began = pgev_now();
    me->first_job = db.job_count;
    for (int i = 0; i < jobs_of_a_call(&c->load); i++)
        job_new((job){.table = &db.tables[c->load.table],
                      .writes = c->load.work != READS,
                      .needs_locked_row = c->load.on_locked_row,
                      .extra_ms = c->load.extra_ms,
                      .fails = c->load.fails});
    if (c->load.work == TRANSACTIONS)
        me->call = pgev_begin(c->pool, NULL, &(pgev_options){.done = on_begun, .data = me});
    else
        send_statements(me);
}

/* ---- Crowds ---- */

static void write_sql(caller *me, const workload *load, int variant) {
    if (load->work == READS)
        (void)snprintf(me->sql, sizeof me->sql, "SELECT n + %d FROM table_%d%s WHERE id = ?",
                       variant, load->table, load->is_sampled ? " TABLESAMPLE SYSTEM (50)" : "");
    else
        (void)snprintf(me->sql, sizeof me->sql,
                       "UPDATE table_%d SET n = %s(%d) WHERE id = ? RETURNING id", load->table,
                       load->work == FENCED_WRITES ? "opaque" : "",
                       variant * WORK_KINDS + (int)load->work);
}

void crowd_start(crowd *c, pgev_loop *loop, pgev_pool *pool, workload load) {
    load.callers += !load.callers;
    load.statements += !load.statements;
    *c = (crowd){.load = load,
                 .active = load.callers,
                 .loop = loop,
                 .pool = pool,
                 .callers = calloc((size_t)load.callers, sizeof(caller))};
    for (int i = 0; i < load.callers; i++) {
        c->callers[i].crowd = c;
        write_sql(&c->callers[i], &load, load.first_statement + i % load.statements);
        call_next(&c->callers[i]);
    }
}

void crowd_stop(crowd *c) {
    c->stopping = true;
    for (int i = 0; i < c->load.callers; i++)
        if (c->callers[i].pausing)
            pgev_wake(c->callers[i].call);
}

void crowd_free(crowd *c) {
    for (int i = 0; i < c->load.callers; i++) {
        if (c->callers[i].call)
            pgev_call_free(c->callers[i].call);
        pgev_lease_free(c->callers[i].lease);
    }
    free(c->callers);
}
