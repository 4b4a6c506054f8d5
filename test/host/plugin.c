/* A stand-in for Shield: it loads the plugin with dlopen and uses every entry. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../src/shield/abi.h"
#include "embedder.h"

#if UINTPTR_MAX == UINT64_MAX
_Static_assert(sizeof(shield_plugin_abi_v1) == 32, "size");
_Static_assert(sizeof(shield_plugin_create_args_v1) == 32, "size");
_Static_assert(sizeof(shield_plugin_instance_v1) == 48, "size");
_Static_assert(sizeof(shield_error_v1) == 48, "size");
_Static_assert(sizeof(shield_db_connect_args) == 56, "size");
_Static_assert(sizeof(shield_db_result) == 56, "size");
_Static_assert(sizeof(shield_database_v1) == 104, "size");
_Static_assert(sizeof(shield_pool_stats) == 88, "size");
_Static_assert(sizeof(shield_pool_stats_v1) == 16, "size");
#endif

#define LOGIN "\"database\":\"pgev\",\"username\":\"pgev\""
#define CONFIG "{" LOGIN ",\"query_timeout_ms\":60000,\"pool_size\":3,\"password\":123456}"

static const shield_plugin_abi_v1 *abi;
static shield_plugin_instance_v1 *instance;
static const shield_database_v1 *database;
static shield_db_result result;
static atomic_int blocking_warnings, timeout_warnings;

static void host_log(int level, const char *package, const char *id, const char *message) {
    if (level != 2 || strcmp(package, "database.postgresql") != 0 || !id)
        return;
    blocking_warnings += strstr(message, "block") != NULL;
    timeout_warnings += strstr(message, "query_timeout_ms") != NULL;
}

/* The binding "db.x" names the instance "x". */
static const char *binding_instance_id(void *ctx, const char *binding) {
    return ctx == &abi && strncmp(binding, "db.", 3) == 0 ? binding + 3 : NULL;
}

static const shield_host_api_v1 host_api = {.log = host_log,
                                            .binding_instance_id = binding_instance_id};

static shield_plugin_instance_v1 *create(const shield_host_api_v1 *api, const char *id,
                                         const char *config) {
    char *fleeting = strdup(config);
    shield_plugin_create_args_v1 args = {api, (void *)&abi, id, fleeting};
    shield_plugin_instance_v1 *made = NULL;
    assert_int_equal(abi->create(&args, &made, NULL), 0);
    free(fleeting);
    return made;
}

static int load_plugin(void **state) {
    (void)state;
    void *library = dlopen(getenv("PGEV_PLUGIN"), RTLD_NOW | RTLD_LOCAL);
    if (!library)
        fail_msg("%s", dlerror());
    const shield_plugin_abi_v1 *(*entry)(void) = NULL;
    *(void **)&entry = dlsym(library, "shield_plugin_get_v1");
    abi = entry();
    return 0;
}

static int set_up(void **state) {
    (void)state;
    blocking_warnings = timeout_warnings = 0;
    instance = create(&host_api, "main", CONFIG);
    database = instance->get_interface(instance, "shield.database.v1", NULL);
    test_sql("DROP TABLE IF EXISTS marks; CREATE TABLE marks (n int PRIMARY KEY)");
    return instance->start(instance, NULL);
}

static int tear_down(void **state) {
    (void)state;
    if (instance)
        instance->shutdown(instance);
    return 0;
}

static void assert_contains(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" does not contain \"%s\"", text, part);
}

/* ---- The package ---- */

static void test_the_plugin_describes_itself_as_its_manifest_does(void **state) {
    (void)state;
    assert_int_equal(abi->abi_version, 1);
    assert_int_equal(abi->struct_size, sizeof *abi);
    assert_int_equal(instance->struct_size, sizeof *instance);
    assert_int_equal(database->struct_size, sizeof *database);
    assert_string_equal(instance->instance_id, "main");
    assert_string_equal(database->interface_name, "shield.database.v1");

    lua_State *L = new_state(NULL);
    lua_pushfstring(L, "%s %s", abi->package_id, abi->package_version);
    lua_setglobal(L, "identity");
    run_lua(L, "local folder, library = os.getenv('PGEV_PLUGIN'):match '(.*)/(bin/.*)' "
               "local file <close> = io.open(folder .. '/manifest.yaml') "
               "if _VERSION ~= 'Lua 5.4' then return end " /* Debian has no later lyaml */
               "local m = require('lyaml').load(file:read 'a') "
               "t.equal({ m.id .. ' ' .. m.version, m.library.linux }, { identity, library }) "
               "t.equal(m.provides[2].interface, 'shield.pool.stats.v1')");
    lua_close(L);

    shield_error_v1 error = {0};
    assert_null(instance->get_interface(instance, "shield.cache.v1", &error));
    assert_string_equal(error.package_id, "database.postgresql");
}

static void test_a_bad_config_fails_create_and_names_the_key(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{" LOGIN ",\"poolsize\":1}", "poolsize"},   {"{" LOGIN ",\"pool_size\":0}", "pool_size"},
        {"{" LOGIN ",\"settings\":[1]}", "settings"}, {"{\"database\":\"pgev\"}", "username"},
        {"{\"password\":hunter2}", "JSON object"},    {NULL, "database"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        shield_plugin_create_args_v1 args = {NULL, NULL, "bad", cases[i][0]};
        shield_plugin_instance_v1 *made = NULL;
        shield_error_v1 error = {0};
        assert_int_not_equal(abi->create(&args, &made, &error), 0);
        assert_null(made);
        assert_contains(error.message, cases[i][1]);
        assert_string_equal(error.instance_id, "bad");
    }
}

/* ---- shield.database.v1 ---- */

static shield_db_conn *connect_to(int port, int query_timeout_ms, const char *extra) {
    char message[256];
    shield_db_connect_args args = {"127.0.0.1", port,  "pgev", "",
                                   "pgev",      extra, 0,      query_timeout_ms};
    shield_db_conn *conn = database->connect(&args, message, sizeof message);
    if (!conn)
        fail_msg("%s", message);
    return conn;
}

static void succeeds(int status) {
    if (status != 0 || !result.success)
        fail_msg("%s: %s", result.error_code, result.error_msg);
    database->free_result(&result);
}

static void fails(int status, const char *code, const char *part) {
    assert_int_equal(status, strcmp(code, "connection_lost") == 0);
    assert_false(result.success);
    assert_string_equal(result.error_code, code);
    assert_contains(result.error_msg, part);
    database->free_result(&result);
}

static int execute(shield_db_conn *conn, const char *sql) {
    return database->execute(conn, sql, NULL, 0, &result);
}

static void test_cells_are_the_servers_text_row_by_row(void **state) {
    (void)state;
    shield_db_conn *conn = connect_to(test_port(), 0, "{\"application_name\":\"a 'b'\"}");
    const char *params[] = {"7", NULL};
    const char *sql = "SELECT n + ? a, ?::text a, '?', current_setting('application_name'), n = 1 "
                      "FROM generate_series(1, 2) n";
    assert_int_equal(database->query(conn, sql, params, 2, &result), 0);
    const char *cells[] = {"8", NULL, "?", "a 'b'", "t", "9", NULL, "?", "a 'b'", "f"};
    assert_int_equal(result.row_count, 2);
    assert_int_equal(result.col_count, 5);
    for (int i = 0; i < 10; i++)
        assert_string_equal(result.cells[i] ? result.cells[i] : "null",
                            cells[i] ? cells[i] : "null");
    succeeds(0);

    assert_int_equal(execute(conn, "INSERT INTO marks VALUES (1), (2) RETURNING n"), 0);
    assert_int_equal(result.affected_rows, 2);
    assert_null(result.cells);
    succeeds(0);
    succeeds(database->query(conn, "SELECT 1 WHERE false", NULL, 0, &result));
    database->free_result(&result);
    database->disconnect(conn);
    database->disconnect(NULL);
}

static void test_an_sql_error_or_a_timeout_leaves_the_handle_and_its_session(void **state) {
    (void)state;
    shield_db_conn *conn = connect_to(test_port(), 2000, NULL);
    succeeds(execute(conn, "CREATE TEMP TABLE mine (n int)"));
    fails(execute(conn, "SELEKT"), "syntax_error", "42601");
    fails(execute(conn, "SELECT ?"), "invalid_parameter", "param");
    fails(execute(conn, NULL), "invalid_parameter", "SQL");
    fails(execute(conn, "SELECT pg_sleep(60)"), "timeout", "");
    succeeds(execute(conn, "TABLE mine"));
    assert_int_equal(database->ping(conn), 1);
    database->disconnect(conn);
}

static void test_only_a_commit_with_no_failure_keeps_a_transaction(void **state) {
    (void)state;
    shield_db_conn *conn = connect_to(test_port(), 2000, NULL);
    succeeds(database->begin(conn, &result));
    succeeds(execute(conn, "INSERT INTO marks VALUES (1)"));
    fails(database->begin(conn, &result), "db_query_failed", "already");
    sleep(3); /* idle for longer than a call may take */
    succeeds(database->commit(conn, &result));

    succeeds(database->begin(conn, &result));
    succeeds(execute(conn, "INSERT INTO marks VALUES (2)"));
    fails(execute(conn, "INSERT INTO marks VALUES (1)"), "constraint_violation", "23505");
    assert_int_equal(database->ping(conn), 1);
    fails(database->commit(conn, &result), "constraint_violation", "23505");

    succeeds(database->begin(conn, &result));
    succeeds(execute(conn, "INSERT INTO marks VALUES (3)"));
    fails(execute(conn, "SELECT 1/0"), "db_query_failed", "22012");
    succeeds(database->rollback(conn, &result));

    succeeds(execute(conn, "BEGIN"));
    succeeds(execute(conn, "INSERT INTO marks VALUES (4)"));
    succeeds(database->commit(conn, &result));

    succeeds(database->begin(conn, &result));
    succeeds(execute(conn, "INSERT INTO marks VALUES (5)"));
    database->disconnect(conn);
    assert_string_equal(test_sql("SELECT array_agg(n ORDER BY n) FROM marks"), "{1,4}");
}

static void test_a_lost_or_refused_connection_is_reported(void **state) {
    (void)state;
    test_proxy *proxy = test_proxy_start(test_port());
    shield_db_conn *conn = connect_to(test_proxy_port(proxy), 0, NULL);
    test_proxy_command(proxy, "disconnect");
    fails(execute(conn, "SELECT 1"), "connection_lost", "");
    fails(database->begin(conn, &result), "connection_lost", "");
    assert_int_equal(database->ping(conn), 0);
    assert_int_equal(database->ping(NULL), 0);
    database->disconnect(conn);

    char message[256];
    shield_db_connect_args args = {.host = "127.0.0.1", .port = test_port(), .user = "stranger"};
    assert_null(database->connect(&args, message, sizeof message));
    assert_contains(message, "stranger");
    test_proxy_command(proxy, "refuse");
    args = (shield_db_connect_args){.port = test_proxy_port(proxy), .connect_timeout_ms = 300};
    assert_null(database->connect(&args, message, sizeof message));
    assert_contains(message, "refused");
    assert_null(database->connect(&args, NULL, 0));
    test_proxy_stop(proxy);
}

static void test_a_handle_works_behind_a_pooler(void **state) {
    (void)state;
    shield_db_conn *conn = connect_to(test_port(), 0, "{\"pooler\":true}");
    succeeds(database->begin(conn, &result));
    succeeds(execute(conn, "INSERT INTO marks VALUES (1)"));
    succeeds(database->commit(conn, &result));
    database->disconnect(conn);
    assert_string_equal(test_sql("TABLE marks"), "1");
}

/* ---- Lua states and shield.pool.stats.v1 ---- */

static shield_pool_stats read_stats(uint32_t size) {
    const shield_pool_stats_v1 *api =
        instance->get_interface(instance, "shield.pool.stats.v1", NULL);
    shield_pool_stats stats;
    memset(&stats, 0xFF, sizeof stats);
    stats.struct_size = size;
    assert_int_equal(api->get_stats(instance, &stats), 0);
    return stats;
}

static shield_pool_stats stats(void) {
    return read_stats(sizeof(shield_pool_stats));
}

static int push_holding(lua_State *L) {
    lua_pushinteger(L, stats().holding);
    return 1;
}

static lua_State *registered_state(struct ev_loop *loop) {
    lua_State *L = new_state(loop);
    shield_error_v1 error = {0};
    if (instance->register_lua(instance, L, &error) != 0)
        fail_msg("%s", error.message);
    assert_int_equal(lua_gettop(L), 0);
    run_lua(L, "db = assert(shield.database.postgresql 'db.main')");
    return L;
}

static void test_with_no_loop_calls_block_even_in_a_coroutine_and_it_warns_once(void **state) {
    (void)state;
    lua_State *L = registered_state(NULL), *other = registered_state(NULL);
    lua_register(L, "holding", push_holding);
    run_lua(L, "local co = coroutine.create(function() "
               "  t.equal(t.ok(db.query_one('SELECT ARRAY[?::int] a', { 1 })), { a = '{1}' }) "
               "  t.equal(t.ok(db:transaction(holding)), 1) "
               "  assert(db:query_async('SELECT 1'):is_ready()) "
               "  t.raises('event loop', db.listen, 'news') "
               "  t.raises('event loop', db.changes, { publication = 'game' }, print) "
               "  t.raises('host', db.close) "
               "end) "
               "assert(coroutine.resume(co)) "
               "t.equal({ coroutine.status(co), holding() }, { 'dead', 0 })");
    assert_int_equal(blocking_warnings, 1);
    assert_int_equal(stats().max_size, 6);
    lua_close(L);
    lua_close(other);
}

static void test_with_a_loop_calls_suspend_and_the_gauges_follow(void **state) {
    (void)state;
    struct ev_loop *loop = ev_loop_new(EVFLAG_AUTO);
    lua_State *L = registered_state(loop);
    start_task(L, "t.ok(db:transaction(function(tx) tx:query 'SELECT pg_sleep(0.3)' end))");
    RUN_UNTIL(loop, stats().holding == 1 && stats().pending_async == 1)
    finish_task(loop, L);
    shield_pool_stats after = stats();
    assert_int_equal(after.holding + after.pending_async + after.last_error_epoch_ms, 0);
    assert_int_equal(blocking_warnings, 0);
    start_task(L, "db:query 'SELECT pg_sleep(0.3)'");
    RUN_UNTIL(loop, stats().in_use == 1)
    lua_close(L);
    ev_loop_destroy(loop);
    assert_int_equal(stats().size, 0);
    assert_true(stats().acquire_total >= after.acquire_total && after.acquire_total > 0);
}

static int nap(lua_State *L) {
    double ms = lua_tonumber(L, 1);
    usleep(ms > 0 ? (useconds_t)(ms * 1000) : 0);
    return 0;
}

static int push_pending_calls(lua_State *L) {
    lua_pushinteger(L, stats().pending_async);
    return 1;
}

static int register_instance(lua_State *L) {
    assert_int_equal(instance->register_lua(instance, L, NULL), 0);
    return 0;
}

static void test_in_shields_own_host_calls_suspend_with_only_its_libraries(void **state) {
    (void)state;
    static const luaL_Reg libraries[] = {
        {"_G", luaopen_base},     {"package", luaopen_package}, {"string", luaopen_string},
        {"table", luaopen_table}, {"math", luaopen_math},       {"coroutine", luaopen_coroutine}};
    lua_State *L = luaL_newstate();
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
        luaL_requiref(L, libraries[i].name, libraries[i].func, 1);
    lua_register(L, "nap", nap);
    lua_register(L, "pending_calls", push_pending_calls);
    lua_register(L, "register", register_instance); /* once the model has made Shield's own API */
    run_lua(L, "t = require 'support.check'; require 'host.shield_model'");
    assert_int_equal(blocking_warnings, 0);
    lua_close(L);
}

static void test_stats_fill_only_what_fits(void **state) {
    (void)state;
    shield_pool_stats partial = read_stats(offsetof(shield_pool_stats, pending_async));
    assert_int_equal(partial.struct_size, offsetof(shield_pool_stats, pending_async));
    assert_int_equal(partial.max_size, 3);
    assert_int_equal(partial.last_error_epoch_ms, 0);
    assert_int_equal(partial.pending_async, -1);
    assert_int_equal(read_stats(offsetof(shield_pool_stats, acquire_total) + 4).acquire_total, -1);
}

static void test_instances_share_a_namespace_and_may_register_again(void **state) {
    (void)state;
    lua_State *L = registered_state(NULL);
    shield_plugin_instance_v1 *second = create(&host_api, "second", "{" LOGIN "}");
    shield_plugin_instance_v1 *hostless = create(NULL, "hostless", CONFIG);
    assert_int_equal(timeout_warnings, 1);
    run_lua(L, "shield.database.mysql = true");
    assert_int_equal(second->register_lua(second, L, NULL), 0);
    assert_int_equal(hostless->register_lua(hostless, L, NULL), 0);
    assert_int_equal(instance->register_lua(instance, L, NULL), 0);
    run_lua(L, "local find = shield.database.postgresql "
               "assert(find 'db.main' == db and shield.database.mysql and find 'hostless') "
               "t.equal({ db:stats().max_size, find('db.second'):stats().max_size }, { 3, 4 }) "
               "local none, err = find 'main' "
               "t.equal({ none, err.code, err.binding }, { nil, 'module_unavailable', 'main' })");
    second->shutdown(second);
    hostless->shutdown(hostless);
    run_lua(L, "assert(not shield.database.postgresql 'db.second') t.ok(db:ping())");
    lua_close(L);
}

static void test_a_state_may_outlive_its_instance(void **state) {
    (void)state;
    lua_State *L = registered_state(NULL);
    instance->shutdown(instance);
    instance = NULL;
    run_lua(L, "t.ok(db:ping())");
    lua_close(L);
}

static void test_a_state_with_no_libraries_is_refused(void **state) {
    (void)state;
    lua_State *L = luaL_newstate();
    shield_error_v1 error = {0};
    assert_int_not_equal(instance->register_lua(instance, L, &error), 0);
    assert_contains(error.message, "package");
    lua_close(L);
}

static void *work(void *finished) {
    lua_State *L = registered_state(NULL);
    run_lua(L, "for _ = 1, 100 do t.ok(db:query 'SELECT 1') end");
    lua_close(L);
    ++*(atomic_int *)finished;
    return NULL;
}

static void test_stats_can_be_read_while_states_work_on_other_threads(void **state) {
    (void)state;
    pthread_t threads[4];
    atomic_int finished = 0;
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &finished), 0);
    for (int64_t before = 0; finished < 4; usleep(100)) {
        int64_t now = stats().acquire_total;
        assert_true(now >= before);
        before = now;
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    assert_true(stats().acquire_total >= 400);
    assert_int_equal(stats().create_total, 4);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_the_plugin_describes_itself_as_its_manifest_does),
        TEST(test_a_bad_config_fails_create_and_names_the_key),
        TEST(test_cells_are_the_servers_text_row_by_row),
        TEST(test_an_sql_error_or_a_timeout_leaves_the_handle_and_its_session),
        TEST(test_only_a_commit_with_no_failure_keeps_a_transaction),
        TEST(test_a_lost_or_refused_connection_is_reported),
        TEST(test_a_handle_works_behind_a_pooler),
        TEST(test_with_no_loop_calls_block_even_in_a_coroutine_and_it_warns_once),
        TEST(test_with_a_loop_calls_suspend_and_the_gauges_follow),
        TEST(test_in_shields_own_host_calls_suspend_with_only_its_libraries),
        TEST(test_stats_fill_only_what_fits),
        TEST(test_instances_share_a_namespace_and_may_register_again),
        TEST(test_a_state_may_outlive_its_instance),
        TEST(test_a_state_with_no_libraries_is_refused),
        TEST(test_stats_can_be_read_while_states_work_on_other_threads),
    };
    return cmocka_run_group_tests(tests, load_plugin, NULL);
}
