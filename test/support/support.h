/* For cmocka suites: cmocka itself, the suite's server, and the proxy. See docs/testing.md. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "descriptors.h"

typedef struct test_proxy test_proxy;

const char *test_url(void);
int test_port(void);
/* PGEV_SEED, or a fixed one. Prints it. */
uint64_t test_seed(void);

/* These two must succeed. They give the output less its last newline, valid until the next call. */
const char *test_shell(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *test_sql(const char *sql); /* through psql */

test_proxy *test_proxy_start(int target_port);
int test_proxy_port(const test_proxy *proxy);
void test_proxy_command(test_proxy *proxy, const char *command);
long test_proxy_stat(test_proxy *proxy, const char *name);
void test_proxy_stop(test_proxy *proxy);

#endif
