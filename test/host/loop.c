/* What a host can ask of the loop, on a kernel that refuses MADV_WIPEONFORK, as gVisor does. */
#include <errno.h>
#include <pgev.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static int refusals;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int madvise(void *address, size_t size, int advice) {
    (void)address, (void)size;
    if (advice != MADV_WIPEONFORK)
        return 0;
    refusals++;
    errno = EINVAL;
    return -1;
}

static pgev_loop *loop;
static pgev_pool *pool;

static int set_up(void **state) {
    (void)state;
    loop = pgev_loop_new(NULL);
    return pgev_pool_new(loop, pgev_config_new(), NULL, &pool) != NULL;
}

static int tear_down(void **state) {
    (void)state;
    pgev_pool_free(pool);
    pgev_loop_free(loop);
    return 0;
}

static long backend(unsigned flags) {
    pgev_call *call = pgev_query(pool, "SELECT pg_backend_pid()", NULL,
                                 &(pgev_options){.flags = flags | PGEV_AS_TEXT});
    const pgev_result *result = pgev_call_wait(call) ? pgev_call_result(call, 0) : NULL;
    long pid = result ? strtol(pgev_result_text(result, 0, 0), NULL, 10) : 0;
    pgev_call_free(call);
    return pid;
}

static void test_the_child_of_a_fork_opens_its_own_session(void **state) {
    assert_true(refusals > 0);
    for (unsigned flags = 0; flags <= PGEV_BLOCKING; flags++) {
        long parents = backend(flags);
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            long own = backend(flags), again = backend(flags);
            tear_down(state);
            _exit(own == 0 || own == parents || again != own);
        }
        int status = -1;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
        assert_int_equal(backend(flags), parents);
    }
}

static void test_waiting_for_a_blocking_sleep_with_no_limit_gives_false(void **state) {
    (void)state;
    assert_true(backend(PGEV_BLOCKING) > 0);
    pgev_call *other = pgev_sleep(loop, 1e6, NULL);
    pgev_call *endless = pgev_sleep(loop, PGEV_NO_LIMIT, &(pgev_options){.flags = PGEV_BLOCKING});
    assert_false(pgev_call_wait(endless));
    pgev_wake(endless);
    assert_true(pgev_call_wait(endless));
    pgev_call_free(endless);
    pgev_call_free(other);
}

static bool is_set(void *flag) {
    return *(bool *)flag;
}

static void test_an_interrupt_ends_a_wait_and_leaves_its_call_pending(void **state) {
    (void)state;
    static bool interrupted;
    pgev_loop_set_interrupt(loop, is_set, &interrupted);
    for (unsigned flags = 0; flags <= PGEV_BLOCKING; flags++) {
        pgev_call *call = pgev_sleep(loop, 1e6, &(pgev_options){.flags = flags});
        interrupted = true;
        assert_false(pgev_call_wait(call));
        pgev_loop_run(loop);
        interrupted = false;
        pgev_wake(call);
        assert_true(pgev_call_wait(call));
        assert_null(pgev_call_error(call));
        pgev_call_free(call);
    }
}

static void count_success(pgev_call *call, void *count) {
    *(int *)count += !pgev_call_error(call);
    pgev_call_free(call);
}

static bool read_within(int fd, int ms) {
    char bytes[64];
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ms) == 1 &&
           read(fd, bytes, sizeof bytes) == 8;
}

static void test_a_host_that_can_only_read_is_woken_for_work_and_left_alone_after(void **state) {
    (void)state;
    int fd = pgev_loop_read_fd(loop), done = 0;
    if (fd < 0 && (errno == ENOSYS || errno == EPERM))
        skip();
    assert_int_equal(pgev_loop_read_fd(loop), fd);
    assert_false(read_within(fd, 20));
    pgev_options options = {.done = count_success, .data = &done};
    for (int round = 1; round <= 50; round++) {
        assert_non_null(pgev_query(pool, "SELECT 1", NULL, &options));
        assert_non_null(pgev_sleep(loop, 1, &options));
        while (done < 2 * round) {
            assert_true(read_within(fd, 60000));
            pgev_loop_step(loop);
        }
    }
    for (int wakes = 0; read_within(fd, 100); wakes++) {
        assert_true(wakes < 10);
        pgev_loop_step(loop);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_the_child_of_a_fork_opens_its_own_session),
        TEST(test_waiting_for_a_blocking_sleep_with_no_limit_gives_false),
        TEST(test_an_interrupt_ends_a_wait_and_leaves_its_call_pending),
        TEST(test_a_host_that_can_only_read_is_woken_for_work_and_left_alone_after),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
