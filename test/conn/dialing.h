/* What the suites of src/conn share: a loop, a mock DNS server, and a dial that is waited for. */
#ifndef TEST_CONN_DIALING_H
#define TEST_CONN_DIALING_H

#include "conn/dial.h"
#include "loop/loop.h"
#include "support.h"

#define assert_contains(text, part)                      \
    do {                                                 \
        if (!strstr(text, part))                         \
            fail_msg("\"%s\" lacks \"%s\"", text, part); \
    } while (0)

/* Each test ends with no more descriptors than it began with. */
#define DIALING_TEST(test) cmocka_unit_test_setup_teardown(test, dialing_setup, dialing_teardown)

typedef struct outcome {
    dialed connection;
    dial_failure failure;
    bool done;
} outcome;

extern pgev_loop *loop;
/* For the dials that follow. Each test starts with a generous one. */
extern double dial_timeout_ms;

int dialing_setup(void **state);
int dialing_teardown(void **state);

/* See mock_dns.c. Every dial asks that server, and no other. */
void set_zone(const char *zone);

dial *start_dial(outcome *result, const char *conninfo, const char *password);
void wait_for(const bool *done);
void run_for(double ms);
/* The outcome lasts until the next one, or the end of the test. */
__attribute__((format(printf, 1, 2))) const outcome *try_dial(const char *format, ...);
void outcome_free(outcome *result);

const dialed *connected(const outcome *result);
const pgev_error *failed(const outcome *result, pgev_code code, bool permanent);
/* The query's one value, valid until the next call. */
const char *ask(const outcome *result, const char *sql);

#endif
