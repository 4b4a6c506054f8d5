/* Drives the C API at random, also from inside callbacks, and checks every write's outcome against
 * the table afterwards. The argument is the number of rounds. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pgev.h"
#include "support.h"

enum {
    CALLS = 48,
    LEASES = 5,
    SUBSCRIPTIONS = 3,
    LARGE_BATCH = 300,
    STEPS = 1500
};

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define INSERT "INSERT INTO ledger VALUES (?)"

/* A write or a level counts if it and all the levels around it do. */
typedef enum fate {
    NEVER,
    MAYBE,
    SURELY
} fate;

typedef struct entry {
    fate fate;
    int level;
    int rows, found;
} entry;

typedef enum job {
    READ,
    WRITE,
    FAIL,
    OTHER,
    LEASE,
    COMMIT,
    LISTEN
} job;

typedef struct pending {
    pgev_call *call;
    job job;
    int entry, depth;
    bool delivered, leased, blocking;
    pgev_lease *ends;
} pending;

typedef struct holder {
    pgev_lease *lease;
    int entry, depth;
    bool blocking, ending;
} holder;

static struct world {
    uint64_t random;
    pgev_loop *loop;
    pgev_pool *pool;
    test_proxy *proxy;
    bool cuts, submitting;
    int steps, nesting, entries;
    pending calls[CALLS];
    holder holders[LEASES];
    pgev_subscription *subscriptions[SUBSCRIPTIONS];
    entry ledger[STEPS + 1];
    pgev_scratch *scratch;
} w;

static int rounds = 4;

static size_t below(size_t limit) {
    w.random = w.random * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(w.random >> 33) % limit;
}

static bool one_in(size_t n) {
    return below(n) == 0;
}

static void act(void);

static void act_inside(void) {
    if (w.nesting > 3)
        return;
    w.nesting++;
    while (w.steps > 0 && one_in(2))
        act();
    w.nesting--;
}

/* ---- Outcomes ---- */

static void check_row(const pending *p) {
    const pgev_value *values;
    assert_null(pgev_result_row(pgev_call_result(p->call, 0), 0, w.scratch, &values));
    assert_int_equal(values->as.integer, p->entry);
}

/* Outside a lease the server's error must be one that the call asked for. */
static void check_error(const pending *p, const pgev_error *error) {
    static const char *const signs[] = {"out of turn", "server has ended", "out of memory",
                                        "\"pgev_"};
    bool wrong = error->sqlstate && !p->leased && p->job != FAIL && error->code != PGEV_E_TIMEOUT;
    for (size_t i = 0; i < COUNT(signs); i++)
        wrong |= strstr(error->message, signs[i]) != NULL;
    if (wrong)
        fail_msg("an error that is not the call's own: %s", error->message);
}

static void record(const pending *p) {
    const pgev_error *error = pgev_call_error(p->call);
    if (error)
        check_error(p, error);
    else if (p->job == READ)
        check_row(p);
    assert_true(error || p->job != FAIL);
    entry *e = &w.ledger[p->entry];
    fate outcome = !error ? SURELY : error->maybe_applied ? MAYBE : NEVER;
    if ((p->job == WRITE || p->job == COMMIT || p->job == FAIL) && outcome > e->fate)
        e->fate = outcome;
}

static void drop(pending *p) {
    pgev_call *call = p->call;
    if (!call)
        return;
    pgev_call_cancel(call);
    record(p);
    p->call = NULL;
    pgev_call_free(call);
}

static void drop_lease(holder *h) {
    pgev_lease_free(h->lease);
    h->lease = NULL;
}

static void keep_product(const pending *p) {
    for (holder *h = w.holders; p->ends && h < w.holders + LEASES; h++)
        if (h->lease == p->ends && h->ending)
            drop_lease(h);
    if (p->job == LISTEN) {
        pgev_subscription **place = &w.subscriptions[below(SUBSCRIPTIONS)];
        pgev_subscription_free(*place);
        *place = pgev_call_take_subscription(p->call);
    } else if (p->job == LEASE) {
        holder *h = &w.holders[below(LEASES)];
        for (int tries = 0; h->lease && tries < LEASES; tries++)
            h = &w.holders[below(LEASES)];
        drop_lease(h);
        *h = (holder){pgev_call_take_lease(p->call), p->depth ? p->entry : 0, p->depth, p->blocking,
                      false};
    }
}

static void on_done(pgev_call *call, void *data) {
    pending *p = data;
    assert_false(w.submitting);
    assert_ptr_equal(p->call, call);
    assert_false(p->delivered);
    p->delivered = true;
    if (!one_in(16)) {
        keep_product(p);
        drop(p);
    }
    act_inside();
}

/* ---- Calls ---- */

static pgev_call *send_read(pending *p, const pgev_options *options) {
    static const char *const texts[] = {
        "SELECT ?::int FROM one",
        "SELECT ?::int, 1 FROM one",
        "SELECT ?::int, 2 FROM one",
        "SELECT ?::int, 'calm'::mood",
        "SELECT ?::int, repeat('x', 100000)",
        "SELECT ?::int, n FROM sleepy",
        "SELECT ?::int, chatter()",
    };
    p->job = READ;
    size_t which = below(one_in(4) ? COUNT(texts) : 3);
    return pgev_query(w.pool, texts[which], (pgev_value[]){pgev_list(1), pgev_int(p->entry)},
                      options);
}

static pgev_call *send_write(pending *p, const pgev_options *options) {
    static const char *const texts[] = {
        INSERT,
        "INSERT INTO ledger VALUES (?) RETURNING 'calm'::mood",
        "INSERT INTO ledger SELECT ? FROM sleepy",
        "INSERT INTO ledger VALUES (?, 'slow commit')",
        "INSERT INTO ledger VALUES (?, 'failed commit')",
    };
    size_t which = one_in(3) ? below(COUNT(texts)) : 0;
    p->job = which == COUNT(texts) - 1 ? FAIL : WRITE;
    p->job = p->job == FAIL && p->depth ? WRITE : p->job;
    w.ledger[p->entry].rows = 1;
    return pgev_query(w.pool, texts[which], (pgev_value[]){pgev_list(1), pgev_int(p->entry)},
                      options);
}

static pgev_call *send_failure(pending *p, const pgev_options *options) {
    static const char *const texts[] = {"SELECT 1 / (? - 1) FROM one", "SELECT ? FROM nowhere",
                                        "SELECT ?::uuid"};
    p->job = FAIL;
    return pgev_query(w.pool, texts[below(COUNT(texts))], (pgev_value[]){pgev_list(1), pgev_int(1)},
                      options);
}

static pgev_call *send_batch(pending *p, const pgev_options *options) {
    static char padding[20000];
    pgev_statement all[LARGE_BATCH];
    pgev_value id[] = {pgev_list(1), pgev_int(p->entry)};
    pgev_value padded[] = {pgev_list(2), pgev_int(p->entry), pgev_bytes(padding, sizeof padding)};
    size_t count = one_in(6) ? LARGE_BATCH : 3;
    bool large = one_in(4), renames = one_in(5);
    for (size_t i = 0; i < count; i++)
        all[i] = large ? (pgev_statement){"INSERT INTO ledger SELECT ? WHERE ?::bytea > ''", padded}
                       : (pgev_statement){INSERT, id};
    if (renames)
        all[1] = (pgev_statement){"CREATE TABLE IF NOT EXISTS one ()", NULL};
    p->job = WRITE;
    w.ledger[p->entry].rows = (int)count - renames;
    return pgev_batch(w.pool, all, count, options);
}

static pgev_call *send_script(pending *p, const pgev_options *options) {
    char sql[128];
    (void)snprintf(sql, sizeof sql, "INSERT INTO ledger VALUES (%d); SELECT * FROM %s", p->entry,
                   one_in(3) ? "sleepy" : "one");
    p->job = WRITE;
    w.ledger[p->entry].rows = 1;
    return pgev_script(w.pool, sql, options);
}

static pgev_call *send_copy(pending *p, const pgev_options *options) {
    p->job = OTHER;
    switch (below(9)) {
    case 0:
        return pgev_copy_from(w.pool, "COPY heap FROM STDIN", options);
    case 1:
        return pgev_copy_to(w.pool, "COPY (SELECT generate_series(1, 20000)) TO STDOUT", options);
    case 2:
        return pgev_copy_into(w.pool, NULL, "heap", (const char *[]){"n"}, 1, options);
    case 3:
        return pgev_copy_write(w.pool, one_in(4) ? "x\n" : "1\n", 2, options);
    case 4:
        return pgev_copy_rows(w.pool, (pgev_value[]){pgev_list(1), pgev_list(1), pgev_int(1)},
                              options);
    case 5:
        return pgev_copy_end(w.pool, one_in(3) ? "no more" : NULL, options);
    default:
        return pgev_copy_read(w.pool, options);
    }
}

static pgev_call *send_begin(pending *p, const pgev_options *options) {
    p->job = LEASE;
    if (!options->lease && one_in(4))
        return pgev_acquire(w.pool, options);
    p->depth++;
    return pgev_begin(w.pool, &(pgev_transaction){.idle_ms = one_in(8) ? 10 : 0}, options);
}

static pgev_call *send_end(pending *p, const pgev_options *options) {
    p->job = OTHER;
    p->ends = options->lease;
    if (one_in(4))
        return pgev_rollback(w.pool, options);
    if (p->depth) {
        p->job = COMMIT;
        p->entry = w.ledger[p->entry].level;
    }
    return pgev_commit(w.pool, options);
}

static void on_changed(void *data, pgev_change change, const char *reason) {
    (void)data, (void)change, (void)reason;
    act_inside();
}

static pgev_call *send_listen(pending *p, const pgev_options *options) {
    pgev_subscription *sub = w.subscriptions[below(SUBSCRIPTIONS)];
    const char *channel = one_in(2) ? "a" : "b";
    p->job = OTHER;
    if (one_in(2))
        return pgev_notify(w.pool, channel, "news", options);
    if (sub && !one_in(3) && !pgev_subscription_take(sub))
        return pgev_subscription_wait(sub, &(pgev_options){on_done, p, .timeout_ms = 20});
    p->job = LISTEN;
    return pgev_listen(w.pool, channel, &(pgev_listener){.max_backlog = 2, .changed = on_changed},
                       options);
}

typedef pgev_call *sender(pending *p, const pgev_options *options);

static sender *choose_sender(bool leased) {
    static sender *const on_pool[] = {send_read,  send_read,   send_read,    send_read,
                                      send_write, send_write,  send_begin,   send_begin,
                                      send_batch, send_script, send_failure, send_listen};
    static sender *const on_lease[] = {send_read,  send_write, send_write, send_write,  send_batch,
                                       send_begin, send_end,   send_end,   send_script, send_copy};
    if (leased)
        return one_in(30) ? send_failure : on_lease[below(COUNT(on_lease))];
    return on_pool[below(one_in(2) ? COUNT(on_pool) : 8)];
}

static void submit(pending *p, holder *h) {
    pgev_options options = {.done = on_done,
                            .data = p,
                            .lease = h->lease,
                            .timeout_ms = one_in(12) ? 1 + (int)below(30) : 0,
                            .flags = one_in(40) ? PGEV_BLOCKING : 0};
    *p = (pending){.entry = ++w.entries, .depth = h->depth, .leased = h->lease};
    p->blocking = h->lease ? h->blocking : options.flags;
    w.ledger[p->entry] = (entry){.level = h->entry};
    w.submitting = true;
    p->call = choose_sender(h->lease)(p, &options);
    w.submitting = false;
    assert_non_null(p->call);
    h->ending |= p->ends != NULL;
    if (p->blocking && p->job != LISTEN && !h->lease && one_in(2))
        assert_true(pgev_call_wait(p->call));
}

/* ---- Pools ---- */

static void on_log(void *data, pgev_level level, const char *message) {
    (void)data, (void)level, (void)message;
    act_inside();
}

static void on_notice(void *data, const char *severity, const pgev_error *notice) {
    (void)data, (void)severity, (void)notice;
    act_inside();
}

static char *on_password(void *data) {
    (void)data;
    act_inside();
    return strdup("unused");
}

static void set_number(pgev_config *config, const char *key, size_t number) {
    char text[24];
    (void)snprintf(text, sizeof text, "%zu", number);
    assert_null(pgev_config_set(config, key, text));
}

static void open_pool(void) {
    static const pgev_hooks hooks = {.log = on_log, .notice = on_notice, .password = on_password};
    pgev_config *config = pgev_config_new();
    set_number(config, "port", (size_t)test_proxy_port(w.proxy));
    set_number(config, "pool_size", 1 + below(4));
    set_number(config, "statement_cache_size", one_in(3) ? below(4) : 256);
    set_number(config, "max_lifetime_ms", one_in(4) ? 100 : 0);
    set_number(config, "max_result_bytes", one_in(4) ? 50000 : 1 << 20);
    set_number(config, "query_timeout_ms", 300);
    assert_null(pgev_config_set(config, "pooler", one_in(6) ? "true" : "auto"));
    assert_null(pgev_pool_new(w.loop, config, &hooks, &w.pool));
}

/* Calls and subscriptions outlive their pool. */
static void replace_pool(void) {
    pgev_pool_free(w.pool);
    for (holder *h = w.holders; h < w.holders + LEASES; h++)
        drop_lease(h);
    for (pending *p = w.calls; p < w.calls + CALLS; p++)
        if (p->job == LEASE)
            drop(p);
    open_pool();
}

static void on_closed(pgev_call *call, void *data) {
    (void)data;
    pgev_call_free(call);
    replace_pool();
}

static void disturb(void) {
    static const char *const faults[] = {"disconnect",      "reset",         "cut_up 300",
                                         "cut_down 300",    "delay 2",       "delay 0",
                                         "delay_cancel 20", "delay_cancel 0"};
    size_t what = below(32);
    if (what == 0 && w.steps > 0)
        replace_pool();
    else if (what == 1)
        assert_non_null(pgev_pool_close(w.pool, &(pgev_options){on_closed, .timeout_ms = 20}));
    else if (what < 8)
        pgev_pool_flush_statements(w.pool);
    else
        test_proxy_command(w.proxy, faults[w.cuts ? below(COUNT(faults)) : 4 + below(4)]);
}

static void act(void) {
    pending *p = &w.calls[below(CALLS)];
    holder *h = &w.holders[below(LEASES)];
    size_t what = below(100);
    w.steps--;
    if (what == 0)
        disturb();
    else if (what < 2)
        drop_lease(h);
    else if (p->call && (p->delivered || what < 4))
        drop(p);
    else if (p->call && what < 6)
        pgev_call_cancel(p->call);
    else if (!p->call)
        submit(p, h->lease && (!h->ending || one_in(8)) ? h : &(holder){0});
}

/* ---- Rounds ---- */

static void tick(pgev_call *call, void *data) {
    (void)data;
    pgev_call_free(call);
    for (size_t count = one_in(20) ? 40 : below(4); count > 0 && w.steps > 0; count--)
        act();
    if (w.steps > 0)
        assert_non_null(pgev_sleep(w.loop, 2, &(pgev_options){.done = tick}));
    else
        pgev_loop_stop(w.loop);
}

static void let_go(void) {
    for (holder *h = w.holders; h < w.holders + LEASES; h++)
        drop_lease(h);
    for (size_t i = 0; i < SUBSCRIPTIONS; i++) {
        pgev_subscription_free(w.subscriptions[i]);
        w.subscriptions[i] = NULL;
    }
    for (pending *p = w.calls; p < w.calls + CALLS; p++)
        if (p->job == LEASE || p->job == LISTEN)
            drop(p);
}

static void drain(void) {
    let_go();
    pgev_loop_run(w.loop);
    for (pending *p = w.calls; p < w.calls + CALLS; p++) {
        assert_true(!p->call || p->delivered);
        drop(p);
    }
    pgev_stats stats;
    pgev_pool_stats(w.pool, &stats);
    assert_int_equal(stats.in_use + stats.holding + stats.waiters + stats.pending_async, 0);
    pgev_pool_free(w.pool);
}

static fate fate_of(int id) {
    fate least = SURELY;
    for (; id; id = w.ledger[id].level)
        least = w.ledger[id].fate < least ? w.ledger[id].fate : least;
    return least;
}

static void audit(void) {
    while (*test_sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
                     " AND pid <> pg_backend_pid()"))
        ;
    char *at = (char *)test_sql("SELECT id || ' ' || count(*) FROM ledger GROUP BY id");
    for (long id; (id = strtol(at, &at, 10));)
        w.ledger[id].found = (int)strtol(at, &at, 10);
    for (int id = 1; id <= w.entries; id++) {
        const entry *e = &w.ledger[id];
        bool right = e->found ? e->found == e->rows && fate_of(id) != NEVER
                              : !e->rows || fate_of(id) != SURELY;
        if (!right)
            fail_msg("write %d of level %d has fate %d, and %d of its %d rows", id, e->level,
                     fate_of(id), e->found, e->rows);
    }
}

static void every_write_ends_as_its_caller_was_told(void **state) {
    (void)state;
    for (int round = 0; round < rounds; round++) {
        test_sql("TRUNCATE ledger, heap");
        w.loop = pgev_loop_new(NULL);
        w.proxy = test_proxy_start(test_port());
        w.cuts = round % 2;
        w.steps = STEPS;
        w.entries = 0;
        open_pool();
        tick(NULL, NULL);
        pgev_loop_run(w.loop);
        drain();
        pgev_loop_free(w.loop);
        test_proxy_stop(w.proxy);
        audit();
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_write_ends_as_its_caller_was_told)};
    if (argc > 1)
        rounds = (int)strtol(argv[1], NULL, 10);
    w.random = test_seed();
    w.scratch = pgev_scratch_new();
    test_sql("CREATE TABLE ledger (id int, note text); CREATE TABLE heap (n int);"
             "CREATE TABLE one AS SELECT 1 n; CREATE TYPE mood AS ENUM ('calm');"
             "CREATE VIEW sleepy AS SELECT 1 n FROM"
             "  pg_sleep(CASE WHEN random() < 0.15 THEN 0.07 ELSE 0.002 END);"
             "CREATE FUNCTION chatter() RETURNS void LANGUAGE plpgsql AS $$ BEGIN"
             "  RAISE NOTICE 'a'; RAISE NOTICE 'b'; END $$;"
             "CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
             "  PERFORM pg_sleep(0.005);"
             "  IF new.note = 'failed commit' THEN RAISE 'refused'; END IF; RETURN NULL; END $$;"
             "CREATE CONSTRAINT TRIGGER t AFTER INSERT ON ledger INITIALLY DEFERRED FOR EACH ROW"
             "  WHEN (new.note IS NOT NULL) EXECUTE FUNCTION at_commit()");
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    pgev_scratch_free(w.scratch);
    return failed;
}
