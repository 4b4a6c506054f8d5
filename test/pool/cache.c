#include "statement/cache.h"
#include "support.h"

static int make_cache(void **state) {
    static cache two_places;
    *state = &two_places;
    return !cache_init(&two_places, 2);
}

static int free_cache(void **state) {
    cache_free(*state);
    return 0;
}

static stmt *get(cache *c, const char *sql) {
    stmt *s = NULL;
    assert_null(cache_get(c, c->own, sql, SQL_POSITIONAL, &s));
    return s;
}

static uint64_t id_of(cache *c, const char *sql) {
    stmt *s = get(c, sql);
    uint64_t id = s->id;
    cache_note_use(c, s);
    stmt_release(s);
    return id;
}

static void use_once_each(cache *c, int count) {
    for (int i = 0; i < count; i++) {
        char sql[32];
        (void)snprintf(sql, sizeof sql, "SELECT %d AS once", i);
        id_of(c, sql);
    }
}

static void test_texts_that_are_used_once_evict_no_regular(void **state) {
    uint64_t a = id_of(*state, "SELECT 1"), b = id_of(*state, "SELECT 2");
    use_once_each(*state, 100);
    assert_int_equal(id_of(*state, "SELECT 1"), a);
    assert_int_equal(id_of(*state, "SELECT 2"), b);
    assert_int_equal(((cache *)*state)->probation_count, 2);
}

static void test_a_text_in_use_takes_the_place_of_the_regular_that_is_not(void **state) {
    uint64_t a = id_of(*state, "SELECT 1"), b = id_of(*state, "SELECT 2"), c = 0;
    id_of(*state, "SELECT 1");
    for (int i = 0; i < USES_OF_A_REGULAR; i++)
        c = id_of(*state, "SELECT 3");
    use_once_each(*state, 100);
    assert_int_equal(id_of(*state, "SELECT 1"), a);
    assert_int_equal(id_of(*state, "SELECT 3"), c);
    assert_int_not_equal(id_of(*state, "SELECT 2"), b);
}

static void test_a_text_takes_no_place_from_one_that_is_used_as_much(void **state) {
    uint64_t a = id_of(*state, "SELECT 1"), b = id_of(*state, "SELECT 2");
    for (int i = 0; i < 20; i++) {
        id_of(*state, "SELECT 3");
        assert_int_equal(id_of(*state, "SELECT 1"), a);
        assert_int_equal(id_of(*state, "SELECT 2"), b);
    }
    stmt *third = get(*state, "SELECT 3");
    assert_true(third->on_probation);
    stmt_release(third);
}

static void test_a_held_statement_outlives_its_entry(void **state) {
    stmt *held = get(*state, "SELECT ?");
    cache_flush(*state);
    assert_true(held->stale && !held->cached);
    assert_string_equal(stmt_text(held), "SELECT $1");
    stmt_release(held);
}

static stmt *described_as(stmt *s, Oid type) {
    s->types = malloc(sizeof type);
    assert_non_null(s->types);
    s->types[0] = type;
    return s;
}

static void compare_with(cache *c, Oid type) {
    stmt *fresh = NULL;
    assert_null(stmt_new(c->own, "SELECT ?", SQL_POSITIONAL, &fresh));
    cache_compare(c, described_as(fresh, type));
    stmt_release(fresh);
}

static void test_a_fresh_description_drops_the_entry_only_if_it_differs(void **state) {
    stmt *cached = described_as(get(*state, "SELECT ?"), 23);
    compare_with(*state, 23);
    assert_false(cached->stale);
    compare_with(*state, 20);
    assert_true(cached->stale);
    stmt_release(cached);
}

#define WITH_CACHE(test) cmocka_unit_test_setup_teardown(test, make_cache, free_cache)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_CACHE(test_texts_that_are_used_once_evict_no_regular),
        WITH_CACHE(test_a_text_in_use_takes_the_place_of_the_regular_that_is_not),
        WITH_CACHE(test_a_text_takes_no_place_from_one_that_is_used_as_much),
        WITH_CACHE(test_a_held_statement_outlives_its_entry),
        WITH_CACHE(test_a_fresh_description_drops_the_entry_only_if_it_differs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
