/* For suites on pgev.h alone: a pool per test, every callback counted, and nothing left alive. */
#ifndef FLOWS_FIXTURE_H
#define FLOWS_FIXTURE_H

#include "support.h"

#include <pgev.h>

#define INSERT "INSERT INTO ledger (id) VALUES (?)"
#define PARAMS(...) ((const pgev_value[]){__VA_ARGS__})
#define TEST(name) cmocka_unit_test_setup_teardown(name, fixture_open, fixture_close)

typedef enum wait_mode {
    OWN_LOOP,
    HOST_LOOP,
    BLOCKING
} wait_mode;

extern wait_mode mode;
extern pgev_loop *loop;
extern pgev_pool *pool; /* of one connection */

int fixture_open(void **state);
int fixture_close(void **state);
/* Runs the tests in each mode. */
int run_in_each_mode(const struct CMUnitTest *tests, size_t count);

/* Replaces the pool. settings are keys and values, ending with NULL. */
void reopen_pool(const pgev_hooks *hooks, const char *const *settings);

/* Options for one call, which must be passed to one of the functions below before the next. */
pgev_options *on(pgev_lease *lease);
pgev_options *within(int timeout_ms, pgev_lease *lease);
pgev_options *flagged(unsigned flags);

/* The fixture owns these calls, and frees them after the test. All but start wait for the end. */
pgev_call *start(pgev_call *call);
pgev_call *finish(pgev_call *call);
pgev_call *succeed(pgev_call *call);
const pgev_error *fail_with(pgev_code code, pgev_call *call);
/* Frees the call now. If its callback has not run, it never may. */
void drop(pgev_call *call);

pgev_lease *acquire(void);
pgev_lease *begin(pgev_lease *parent);
pgev_call *insert(pgev_lease *lease, int64_t id);
/* The first cell of a query's result. */
const char *text_of(pgev_lease *lease, const char *sql);
pgev_stats stats(void);
void nap(void);
void await_sql(const char *sql, const char *output);

/* The committed ids, such as "1,2". */
void assert_ledger(const char *ids);
void assert_clean(void);

#endif
