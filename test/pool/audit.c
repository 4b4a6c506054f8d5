#include "catalog/audit.h"
#include "base/tuning.h"
#include "support.h"

enum {
    ENTRIES = 300,
    SLICE = 128
};

static const double READ = 1000, BEGAN = 2000;

static void learn(mirror *m, Oid oid) {
    mirror_note_known(m, mirror_object(m, ENTRY_RELATION, oid), READ);
}

static int make_mirror(void **state) {
    static mirror m;
    mirror_init(*state = &m);
    for (Oid oid = 1; oid <= ENTRIES; oid++)
        learn(&m, oid);
    return 0;
}

static int free_mirror(void **state) {
    mirror_clear(*state);
    return 0;
}

/* Gives the slice's number. */
static uint64_t expect_slice(audit *a, const mirror *m, double now, Oid first, size_t count) {
    buf entries = {0};
    assert_true(audit_list_slice(a, m, &entries, now));
    assert_int_equal(entries_count(&entries), count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(entries_at(&entries, i)->oid, first + i);
    entries_free(&entries);
    return a->slice;
}

static void test_the_mirror_is_checked_as_of_the_first_slice_once_the_last_has_held(void **state) {
    mirror *m = *state;
    audit a = {0};
    audit_note_passed(&a, m, expect_slice(&a, m, BEGAN, 1, SLICE));
    learn(m, ENTRIES + 1); /* it is newer than the audit */
    audit_note_passed(&a, m, expect_slice(&a, m, BEGAN + 1, SLICE + 1, SLICE));
    assert_true(m->checked == READ);
    audit_note_passed(&a, m, expect_slice(&a, m, BEGAN + 2, 2 * SLICE + 1, ENTRIES - 2 * SLICE));
    assert_true(m->checked == BEGAN);
    expect_slice(&a, m, BEGAN + 3, 1, SLICE);
}

static void test_a_slice_is_sent_again_only_when_overdue_and_counts_once(void **state) {
    mirror *m = *state;
    audit a = {0};
    uint64_t first_try = expect_slice(&a, m, BEGAN, 1, SLICE);
    assert_false(audit_list_slice(&a, m, &(buf){0}, BEGAN + OVERDUE_MS - 1));
    uint64_t second_try = expect_slice(&a, m, BEGAN + OVERDUE_MS, 1, SLICE);
    audit_note_passed(&a, m, first_try);
    expect_slice(&a, m, BEGAN + OVERDUE_MS, SLICE + 1, SLICE);
    audit_note_passed(&a, m, second_try);
    expect_slice(&a, m, BEGAN + 2 * OVERDUE_MS, SLICE + 1, SLICE);
}

static void test_an_audit_that_holds_lifts_no_doubt(void **state) {
    mirror *m = *state;
    audit a = {0};
    audit_note_passed(&a, m, expect_slice(&a, m, BEGAN, 1, SLICE));
    audit_note_passed(&a, m, expect_slice(&a, m, BEGAN, SLICE + 1, SLICE));
    mirror_doubt(m);
    audit_note_passed(&a, m, expect_slice(&a, m, BEGAN, 2 * SLICE + 1, ENTRIES - 2 * SLICE));
    assert_true(m->doubted && m->checked == READ);
}

#define WITH_MIRROR(test) cmocka_unit_test_setup_teardown(test, make_mirror, free_mirror)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_MIRROR(test_the_mirror_is_checked_as_of_the_first_slice_once_the_last_has_held),
        WITH_MIRROR(test_a_slice_is_sent_again_only_when_overdue_and_counts_once),
        WITH_MIRROR(test_an_audit_that_holds_lifts_no_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
