/* The parser and the assembler, on messages that no server would send. */
#include "changes/assembler.h"

#include "support.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define BYTES(text) \
    { text, sizeof(text) - 1 }
#define ZEROS "\0\0\0\0\0\0\0\0"
#define DATA "w" ZEROS ZEROS ZEROS
#define LSN(byte) "\0\0\0\0\0\0\0" byte
#define TABLE "\0\0\0\7"
/* The integer 42, and a text that did not change. */
#define TUPLE "\0\2t\0\0\0\00242u"

typedef struct bytes {
    const char *data;
    size_t size;
} bytes;

enum {
    BEGIN,
    RELATION,
    INSERT,
    UPDATE,
    DELETE,
    TRUNCATE,
    COMMIT,
    KEEPALIVE
};

static const bytes messages[] = {
    [BEGIN] = BYTES(DATA "B" LSN("\20") ZEROS "\0\0\0\1"),
    [RELATION] = BYTES(DATA "R" TABLE "\0t\0d\0\2\1n\0\0\0\0\27\0\0\0\0\0s\0\0\0\0\31\0\0\0\0"),
    [INSERT] = BYTES(DATA "I" TABLE "N" TUPLE),
    [UPDATE] = BYTES(DATA "U" TABLE "K" TUPLE "N" TUPLE),
    [DELETE] = BYTES(DATA "D" TABLE "O" TUPLE),
    [TRUNCATE] = BYTES(DATA "T\0\0\0\2\0" TABLE TABLE),
    [COMMIT] = BYTES(DATA "C\0" LSN("\20") LSN("\30") ZEROS),
    [KEEPALIVE] = BYTES("k" LSN("\40") ZEROS "\1"),
};

static void start(assembler *a) {
    static const type_rules no_rules;
    assert_true(assembler_start(a, a->position, &no_rules));
}

/* From a block of the exact size, so that the sanitizer sees any read past it. */
static bool feed_bytes(assembler *a, const char *data, size_t size) {
    char *block = memcpy(malloc(size + !size), data, size);
    pgoutput_message message;
    bool parsed = pgoutput_parse(block, size, &message);
    pgev_error *error = parsed ? assembler_feed(a, &message) : NULL;
    pgev_error_free(error);
    free(block);
    return parsed && !error;
}

static bool feed(assembler *a, int which) {
    return feed_bytes(a, messages[which].data, messages[which].size);
}

static void assert_takes(assembler *a, pgev_op op, bool last) {
    change *c = assembler_take(a);
    assert_non_null(c);
    assert_int_equal(c->view.op, op);
    assert_int_equal(c->view.last, last);
    change_free(c);
}

static void a_message_that_is_cut_short_or_too_long_is_refused(void **state) {
    (void)state;
    pgoutput_message message;
    assembler a;
    assembler_init(&a);
    for (size_t i = 0; i < COUNT(messages); i++) {
        assert_true(pgoutput_parse(messages[i].data, messages[i].size, &message));
        assert_false(pgoutput_parse(messages[i].data, messages[i].size + 1, &message));
        for (size_t size = 0; size < messages[i].size; size++)
            assert_false(feed_bytes(&a, messages[i].data, size));
    }
}

static void a_message_out_of_place_is_refused(void **state) {
    (void)state;
    assembler a;
    assembler_init(&a);
    start(&a);
    assert_false(feed(&a, COMMIT));
    assert_true(feed(&a, BEGIN));
    assert_false(feed(&a, BEGIN));
    assert_false(feed(&a, INSERT));
    assert_true(feed(&a, RELATION));
    const bytes too_few_columns = BYTES(DATA "I" TABLE "N\0\1n");
    assert_false(feed_bytes(&a, too_few_columns.data, too_few_columns.size));
    assembler_stop(&a);
}

static void the_position_passes_a_transaction_only_when_its_last_change_is_taken(void **state) {
    (void)state;
    assembler a;
    assembler_init(&a);
    start(&a);
    assert_true(feed(&a, BEGIN) && feed(&a, RELATION) && feed(&a, INSERT) && feed(&a, KEEPALIVE));
    assert_null(assembler_peek(&a));
    assert_true(feed(&a, UPDATE));
    assert_takes(&a, PGEV_INSERT, false);

    assembler_stop(&a); /* a reconnect, after which all comes again */
    start(&a);
    assert_true(feed(&a, BEGIN) && feed(&a, RELATION) && feed(&a, INSERT) && feed(&a, UPDATE) &&
                feed(&a, COMMIT));
    assert_int_equal(a.position, 0);
    assert_takes(&a, PGEV_UPDATE, true);
    assert_int_equal(a.position, 030);
    assert_true(feed(&a, KEEPALIVE));
    assert_int_equal(a.position, 040);
    assembler_stop(&a);
}

static void decode(const pgev_result *row, pgev_scratch *scratch) {
    const pgev_value *values;
    if (row)
        pgev_error_free(pgev_result_row(row, 0, scratch, &values));
}

static void random_damage_is_refused_or_read_within_bounds(void **state) {
    (void)state;
    srandom((unsigned)test_seed());
    pgev_scratch *scratch = pgev_scratch_new();
    size_t taken = 0, refused = 0;
    for (int round = 0; round < 5000; round++) {
        assembler a;
        assembler_init(&a);
        start(&a);
        for (size_t i = 0; i < COUNT(messages) && assembler_is_hungry(&a); i++) {
            char data[128];
            memcpy(data, messages[i].data, messages[i].size);
            if (random() % 3 == 0)
                data[(size_t)random() % messages[i].size] = (char)(random() >> random() % 31);
            refused += !feed_bytes(&a, data, messages[i].size);
            for (change *c; (c = assembler_take(&a)); change_free(c), taken++) {
                decode(c->view.row, scratch);
                decode(c->view.old, scratch);
            }
        }
        assembler_stop(&a);
    }
    pgev_scratch_free(scratch);
    assert_true(taken > 1000 && refused > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_that_is_cut_short_or_too_long_is_refused),
        cmocka_unit_test(a_message_out_of_place_is_refused),
        cmocka_unit_test(the_position_passes_a_transaction_only_when_its_last_change_is_taken),
        cmocka_unit_test(random_damage_is_refused_or_read_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
