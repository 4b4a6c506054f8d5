/* Several Lua states on one loop, with one pool lent to them all. */
#include <stdio.h>
#include <string.h>

#include "embedder.h"

typedef struct world {
    struct ev_loop *ev;
    pgev_loop *loop;
    pgev_pool *pool;
} world;

static int set_up(void **state) {
    static world w;
    w.ev = ev_loop_new(EVFLAG_AUTO);
    w.loop = pgev_loop_new(w.ev);
    pgev_config *config = pgev_config_new();
    assert_null(pgev_config_set(config, "query_timeout_ms", "100000"));
    assert_null(pgev_config_set(config, "acquire_timeout_ms", "60000"));
    assert_null(pgev_pool_new(w.loop, config, NULL, &w.pool));
    test_sql("DROP TABLE IF EXISTS marks; CREATE TABLE marks (n int)");
    *state = &w;
    return 0;
}

static int tear_down(void **state) {
    world *w = *state;
    if (w->pool)
        pgev_pool_free(w->pool);
    pgev_loop_free(w->loop);
    ev_run(w->ev, 0); /* returns only if nothing was left to keep it alive */
    ev_loop_destroy(w->ev);
    return 0;
}

static lua_State *borrower(const world *w) {
    lua_State *L = new_state(w->ev);
    pgev_lua_push_pool(L, w->pool);
    assert_ptr_equal(pgev_lua_to_pool(L, -1), w->pool);
    lua_setglobal(L, "db");
    return L;
}

static bool pool_is_at_rest(const world *w) {
    pgev_stats stats;
    pgev_pool_stats(w->pool, &stats);
    return stats.pending_async + stats.holding + stats.in_use + stats.waiters == 0;
}

static bool server_is_at_rest(void) {
    return strcmp("0", test_sql("SELECT count(*) FROM pg_stat_activity WHERE state <> 'idle' AND "
                                "backend_type = 'client backend' AND pid <> pg_backend_pid()")) ==
           0;
}

static const char everything_in_flight[] =
    "t.ok(db:listen('news', function() db:query 'SELECT pg_sleep(90)' end)) "
    "local sub = t.ok(db:listen 'quiet') "
    "pg.spawn(sub.wait, sub) "
    "pg.spawn(pg.sleep, 90000) "
    "pg.spawn(db.transaction, db, function(tx) "
    "  tx:execute 'INSERT INTO marks VALUES (1)' "
    "  tx:transaction(function(inner) inner:query 'SELECT pg_sleep(90)' end) "
    "end) "
    "pg.spawn(db.copy_from, db, 'COPY marks FROM STDIN', function() pg.sleep(1) return '2\\n' end) "
    "t.ok(db:notify 'news') "
    "pg.spawn(function() "
    "  local _, cursor = db:cursor 'SELECT generate_series(1, 1000000)' "
    "  while cursor:fetch(1) do pg.sleep(1) end "
    "end) "
    "for _ = 1, 200 do db:query_async 'SELECT pg_sleep(0.001)' end "
    "pg.sleep(20)";

static void test_closing_a_busy_state_at_any_moment_leaves_the_others_working(void **state) {
    const world *w = *state;
    lua_State *survivor = borrower(w);
    run_task(w->ev, survivor, "news = t.ok(db:listen 'news')");
    for (int turns = 0; turns < 300; turns += 1 + turns / 3) {
        lua_State *doomed = borrower(w);
        start_task(doomed, everything_in_flight);
        start_task(survivor, "for n = 1, 20 do "
                             "  t.equal(t.ok(db:query_one('SELECT ?::int n', { n })).n, n) "
                             "end "
                             "t.ok(db:notify('news', 'alive')) "
                             "repeat until t.ok(news:wait(60000)) == 'alive'");
        int left = turns;
        RUN_UNTIL(w->ev, left-- == 0)
        lua_close(doomed);
        finish_task(w->ev, survivor);
        RUN_UNTIL(w->ev, pool_is_at_rest(w))
    }
    RUN_UNTIL(w->ev, server_is_at_rest())
    assert_string_equal(test_sql("SELECT count(*) FROM marks"), "0");
    lua_close(survivor);
}

static void test_closing_a_state_closes_its_own_busy_pool(void **state) {
    const world *w = *state;
    lua_State *L = new_state(w->ev);
    run_lua(L, "db = require('pgev').pool { query_timeout_ms = 100000 }");
    run_task(w->ev, L, everything_in_flight);
    lua_close(L);
    ev_run(w->ev, 0);
    assert_string_equal(test_sql("SELECT count(*) FROM marks"), "0");
    test_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
}

static void test_a_state_cannot_close_a_lent_pool_but_keeps_it_alive(void **state) {
    world *w = *state;
    lua_State *L = borrower(w);
    pgev_pool_free(w->pool);
    w->pool = NULL;
    run_task(w->ev, L, "t.raises('host', db.close, db) t.ok(db:ping())");
    lua_close(L);
}

static void test_a_pool_lent_by_a_state_works_until_that_state_closes(void **state) {
    const world *w = *state;
    lua_State *owner = new_state(w->ev), *guest = new_state(w->ev);
    assert_int_equal(luaL_dostring(owner, "db = require('pgev').pool { log = print } return db"),
                     0);
    pgev_lua_push_pool(guest, pgev_lua_to_pool(owner, -1));
    lua_setglobal(guest, "db");
    run_task(w->ev, guest, "t.ok(db:ping())");
    lua_close(owner);
    run_task(w->ev, guest, "t.fails('closed', db:ping())");
    lua_close(guest);
}

static void on_timer(struct ev_loop *ev, ev_timer *timer, int events) {
    (void)ev, (void)events;
    *(bool *)timer->data = true;
}

static void test_a_blocking_call_never_runs_the_hosts_watchers(void **state) {
    const world *w = *state;
    bool fired = false;
    ev_timer timer = {.data = &fired};
    ev_timer_init(&timer, on_timer, 0, 0);
    ev_timer_start(w->ev, &timer);
    lua_State *L = borrower(w);
    run_lua(L,
            "t.ok(db:query 'SELECT pg_sleep(0.02)') assert(not pcall(require('pgev').sleep, 1))");
    assert_false(fired);
    RUN_UNTIL(w->ev, fired)
    lua_close(L);
}

/* The scheduler of a runtime with one coroutine, which it resumes itself to get its result. */
static lua_Integer suspended, woken;

static int suspend(lua_State *L) {
    suspended = luaL_checkinteger(L, 1);
    lua_pushliteral(L, "the runtime's own yield");
    return lua_yield(L, 1);
}

static int wake(lua_State *L) {
    assert_int_equal(woken, 0);
    woken = luaL_checkinteger(L, 1);
    return 0;
}

static void test_a_scheduler_in_c_decides_when_a_coroutine_resumes(void **state) {
    const world *w = *state;
    lua_State *L = borrower(w);
    pgev_lua_scheduler(L, suspend, wake);
    lua_State *co = lua_newthread(L);
    luaL_loadstring(co, "return t.ok(db:transaction(function(tx) "
                        "  return t.ok(tx:query_one 'SELECT 42 n').n "
                        "end))");
    int count = 0, yields = 0;
    for (; lua_resume(co, L, 0, &count) == LUA_YIELD; yields++, woken = 0) {
        assert_string_equal(lua_tostring(co, -1), "the runtime's own yield");
        lua_pop(co, count);
        assert_int_equal(woken, 0);
        RUN_UNTIL(w->ev, woken != 0)
        assert_int_equal(woken, suspended);
    }
    assert_string_equal(lua_tostring(co, -1), "42");
    assert_true(yields >= 2);
    lua_close(L);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_closing_a_busy_state_at_any_moment_leaves_the_others_working),
        TEST(test_closing_a_state_closes_its_own_busy_pool),
        TEST(test_a_state_cannot_close_a_lent_pool_but_keeps_it_alive),
        TEST(test_a_pool_lent_by_a_state_works_until_that_state_closes),
        TEST(test_a_blocking_call_never_runs_the_hosts_watchers),
        TEST(test_a_scheduler_in_c_decides_when_a_coroutine_resumes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
