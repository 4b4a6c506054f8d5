/* A transaction and a query on the program's own libev loop, with the tables of schema.sql.
 *
 *     cc transfer.c $(pkg-config --cflags --libs pgev) */
#include <err.h>
#include <ev.h>
#include <inttypes.h>
#include <pgev.h>
#include <stdio.h>

typedef struct transfer {
    pgev_pool *pool;
    pgev_lease *lease;
    int64_t payer, payee, gold;
} transfer;

static void check(const pgev_error *error) {
    if (error)
        errx(1, "%s: %s", pgev_code_name(error->code), error->message);
}

static void submitted(const pgev_call *call) {
    if (!call)
        errx(1, "out of memory");
}

static void print_balances(pgev_call *call, void *data) {
    (void)data;
    check(pgev_call_error(call));
    const pgev_result *result = pgev_call_result(call, 0);
    pgev_scratch *scratch = pgev_scratch_new();
    for (size_t i = 0; scratch && i < pgev_result_rows(result); i++) {
        const pgev_value *row;
        check(pgev_result_row(result, i, scratch, &row));
        printf("%.*s has %" PRId64 "\n", (int)row[0].size, row[0].as.bytes, row[1].as.integer);
    }
    pgev_scratch_free(scratch);
    pgev_call_free(call);
}

static void on_commit(pgev_call *call, void *data) {
    transfer *t = data;
    check(pgev_call_error(call)); /* also tells of an UPDATE that failed */
    pgev_call_free(call);
    pgev_lease_free(t->lease);

    pgev_value params[] = {pgev_list(1), pgev_list(2), pgev_int(t->payer), pgev_int(t->payee)};
    submitted(pgev_query(t->pool,
                         "SELECT nickname, gold FROM players WHERE uid = ANY(?) ORDER BY 1", params,
                         &(pgev_options){.done = print_balances}));
}

static void discard(pgev_call *call, void *data) {
    (void)data;
    pgev_call_free(call);
}

static void add_gold(transfer *t, int64_t uid, int64_t gold) {
    pgev_value params[] = {pgev_list(2), pgev_int(gold), pgev_int(uid)};
    submitted(pgev_query(t->pool, "UPDATE players SET gold = gold + ? WHERE uid = ?", params,
                         &(pgev_options){.done = discard, .lease = t->lease}));
}

/* Calls on a lease run in order, so all three can be submitted at once. */
static void on_begin(pgev_call *call, void *data) {
    transfer *t = data;
    check(pgev_call_error(call));
    t->lease = pgev_call_take_lease(call);
    pgev_call_free(call);

    add_gold(t, t->payer, -t->gold);
    add_gold(t, t->payee, t->gold);
    submitted(
        pgev_commit(t->pool, &(pgev_options){.done = on_commit, .data = t, .lease = t->lease}));
}

int main(void) {
    struct ev_loop *host = ev_loop_new(0);
    pgev_loop *loop = host ? pgev_loop_new(host) : NULL;
    pgev_config *config = pgev_config_new();
    if (!loop || !config)
        errx(1, "out of memory");

    transfer t = {.payer = 1, .payee = 2, .gold = 50};
    check(pgev_config_set(config, "pool_size", "2")); /* the rest comes from PG* variables */
    check(pgev_pool_new(loop, config, NULL, &t.pool));
    submitted(pgev_begin(t.pool, NULL, &(pgev_options){.done = on_begin, .data = &t}));
    ev_run(host, 0);

    pgev_pool_free(t.pool);
    pgev_loop_free(loop);
    ev_loop_destroy(host);
    return 0;
}
