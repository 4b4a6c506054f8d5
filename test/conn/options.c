#include <stdlib.h>
#include <string.h>

#include "conn/route.h"
#include "dialing.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static conn_options options;

static int forget_options(void **state) {
    (void)state;
    conn_options_free(&options);
    return 0;
}

static void assert_misuse(pgev_error *error, const char *cause) {
    assert_non_null(error);
    assert_int_equal(error->code, PGEV_E_MISUSE);
    assert_contains(error->message, cause);
    assert_null(strstr(error->message, "hunter"));
    pgev_error_free(error);
}

static pgev_error *check_url(const char *url) {
    conn_options_free(&options);
    pgev_error *error = conn_options_add_url(&options, url);
    return error ? error : conn_options_check(&options);
}

static void an_unknown_key_is_named(void **state) {
    (void)state;
    assert_misuse(conn_options_set(&options, "ssl_mode", "hunter"), "ssl_mode");
    assert_int_equal(options.count, 0);
}

static void a_key_that_is_set_beats_a_url_and_other_options(void **state) {
    (void)state;
    assert_null(conn_options_set(&options, "port", "1"));
    assert_null(conn_options_set(&options, "port", "2"));
    assert_null(conn_options_add_url(&options, "postgresql://ann:p%40%2Fs@[::1]:3/game"));
    assert_null(conn_options_add_url(&options, "user=bob sslmode=require"));
    assert_string_equal(conn_options_get(&options, "port"), "2");
    assert_string_equal(conn_options_get(&options, "user"), "ann");
    assert_string_equal(conn_options_get(&options, "password"), "p@/s");
    assert_string_equal(conn_options_get(&options, "sslmode"), "require");
    assert_null(conn_options_get(&options, "service"));
    assert_null(options.keys[options.count]);
    assert_null(options.values[options.count]);
}

static void a_bad_url_names_its_fault_and_never_the_password(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"postgresql://ann:hunter%zz@db/game", "%25"},
        {"postgresql://ann:hunter%00@db/game", "%00"},
        {"postgresql://ann:hunter@[::1/game", "IPv6"},
        {"postgresql://ann:hunter@[::1]x/game", "bad url"},
        {"postgresql://ann:a@hunter@db/game", "%40"},
        {"postgresql://ann:12/hunter@db/game", "%2F"},
        {"postgresql://ann:a/b?hunter=c@db/game", "unknown key"},
        {"postgresql://db/game?password=a&hunter=b", "unknown key"},
        {"postgresql://db/game?password=a&hunter", "no ="},
        {"postgresql://ann:hunter@db/game?sslmod=require", "sslmod"},
        {"postgresql://ann:hunter/game", "port"},
        {"mysql://ann:hunter@db/game", "postgresql://"},
        {"postgres:/ann:hunter@db/game?sslmode=require", "bad url"},
        {"password=my hunter", "key=value"},
        {"password=my hunter=2", "unknown key"},
        {"password='hunter", "quote"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_misuse(check_url(cases[i][0]), cases[i][1]);
}

static void what_no_connect_could_pass_is_found_at_once(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"port=0", "port"},
        {"port=65536", "port"},
        {"host=/a,/b port=1,x", "port"},
        {"host=/a,/b port=1,2,3", "port"},
        {"host=a,b hostaddr=127.0.0.1", "hostaddr"},
        {"hostaddr=localhost", "hostaddr"},
        {"sslmode=yes password=hunter", "sslmode"},
        {"channel_binding=yes", "channel_binding"},
        {"target_session_attrs=master", "target_session_attrs"},
        {"ssl_min_protocol_version=1", "ssl_min_protocol_version"},
        {"keepalives_idle=5s", "keepalives_idle"},
        {"service=absent", "absent"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_misuse(check_url(cases[i][0]), cases[i][1]);
}

static void good_options_pass_the_check(void **state) {
    (void)state;
    static const char *const cases[] = {"", "postgresql://%2Ftmp/game?user=ann@example.com",
                                        "host='/a, 127.0.0.1' port='1, '",
                                        "hostaddr=::1 channel_binding=require keepalives=0"};
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_null(check_url(cases[i]));
}

static void dns_servers_must_be_addresses(void **state) {
    (void)state;
    assert_null(conn_options_set(&options, "dns_servers", "127.0.0.1:5353,[::1]:53"));
    assert_null(conn_options_check(&options));
    assert_null(conn_options_set(&options, "dns_servers", "dns.test"));
    assert_misuse(conn_options_check(&options), "dns_servers");
}

static void load_balance_hosts_shuffles_hosts_with_their_ports(void **state) {
    (void)state;
    if (PQlibVersion() < 160000) {
        assert_misuse(check_url("load_balance_hosts=random"), "load_balance_hosts");
        return;
    }
    assert_null(check_url("host=/1,/2,/3 port=1,2,3 load_balance_hosts=random"));
    unsigned firsts = 0;
    for (int i = 0; i < 100; i++) {
        route r;
        assert_null(route_plan(&r, &options, NULL));
        assert_string_equal(r.hosts[0].name + 1, r.hosts[0].port);
        firsts |= 1u << (*r.hosts[0].port - '1');
        route_free(&r);
    }
    assert_int_equal(firsts, 7);
}

#define TEST(test) cmocka_unit_test_teardown(test, forget_options)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(an_unknown_key_is_named),
        TEST(a_key_that_is_set_beats_a_url_and_other_options),
        TEST(a_bad_url_names_its_fault_and_never_the_password),
        TEST(what_no_connect_could_pass_is_found_at_once),
        TEST(good_options_pass_the_check),
        TEST(dns_servers_must_be_addresses),
        TEST(load_balance_hosts_shuffles_hosts_with_their_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
