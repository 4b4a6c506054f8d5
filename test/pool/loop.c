#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "loop/heap.h"
#include "support.h"

static int make_loop(void **state) {
    *state = pgev_loop_new(NULL);
    return !*state;
}

static int free_loop(void **state) {
    pgev_loop_free(*state);
    return 0;
}

static void test_the_heap_always_gives_the_earliest_timer(void **state) {
    (void)state;
    enum {
        TIMERS = 200
    };
    loop_timer timers[TIMERS] = {0}, *root = NULL;
    unsigned seed = (unsigned)test_seed();
    for (int round = 0; round < 20000; round++) {
        loop_timer *timer = root && round % 3 == 0 ? root : &timers[rand_r(&seed) % TIMERS];
        if (timer->at > 0) {
            heap_remove(&root, timer);
            timer->at = 0;
        } else {
            timer->at = 1 + rand_r(&seed) % 1000;
            heap_insert(&root, timer);
        }
        for (int i = 0; i < TIMERS; i++)
            assert_true(timers[i].at == 0 || (root && root->at <= timers[i].at));
    }
}

typedef struct race {
    loop_io io;
    loop_timer timer;
    char order[3];
    int count;
} race;

static void on_answer(loop_io *io, unsigned events) {
    (void)events;
    race *r = OWNER(io, race, io);
    r->order[r->count++] = 'a';
    loop_io_stop(io);
}

static void on_timeout(loop_timer *timer) {
    race *r = OWNER(timer, race, timer);
    r->order[r->count++] = 't';
}

static void test_an_answer_that_has_arrived_beats_its_timeout(void **state) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    race r = {.timer.fire = on_timeout};
    loop_io_init(&r.io, *state, on_answer);
    loop_timer_start(*state, &r.timer, pgev_now() + 1);
    loop_io_watch(&r.io, ends[0], LOOP_READ);
    assert_int_equal(write(ends[1], "x", 1), 1);
    usleep(5000);
    pgev_loop_step(*state);
    assert_string_equal(r.order, "at");
    close(ends[0]);
    close(ends[1]);
}

static void count_call(pgev_call *call, void *count) {
    (void)call;
    ++*(int *)count;
}

static void test_a_blocking_wait_runs_no_other_callback(void **state) {
    int others = 0;
    pgev_call *other = pgev_sleep(*state, 0, &(pgev_options){.done = count_call, .data = &others});
    pgev_call *blocking = pgev_sleep(*state, 5, &(pgev_options){.flags = PGEV_BLOCKING});
    assert_true(pgev_call_wait(blocking));
    assert_int_equal(others, 0);
    pgev_loop_run(*state);
    assert_int_equal(others, 1);
    pgev_call_free(other);
    pgev_call_free(blocking);
}

static void test_the_descriptor_is_readable_only_while_there_is_work(void **state) {
    int woken = 0;
    struct pollfd watched = {.fd = pgev_loop_fd(*state), .events = POLLIN};
    assert_int_equal(poll(&watched, 1, 0), 0);
    pgev_call *call = pgev_sleep(*state, 5, &(pgev_options){.done = count_call, .data = &woken});
    do
        assert_int_equal(poll(&watched, 1, 60000), 1);
    while (pgev_loop_step(*state));
    assert_int_equal(woken, 1);
    assert_int_equal(poll(&watched, 1, 0), 0);
    pgev_call_free(call);
}

#define WITH_LOOP(test) cmocka_unit_test_setup_teardown(test, make_loop, free_loop)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_heap_always_gives_the_earliest_timer),
        WITH_LOOP(test_an_answer_that_has_arrived_beats_its_timeout),
        WITH_LOOP(test_a_blocking_wait_runs_no_other_callback),
        WITH_LOOP(test_the_descriptor_is_readable_only_while_there_is_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
