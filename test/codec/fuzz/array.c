#include "../values.h"
#include "laws.h"

/* What can be written back reads as it did. Numerics and JSON strings may change their spelling. */
static void require_round_trip(const type *t, const pgev_value *value, bool exact) {
    buf out = {0};
    bool binary;
    pgev_scratch *scratch = pgev_scratch_new();
    pgev_error *error = encode_param(t, value, &out, &binary);
    REQUIRE(!error || error->code == PGEV_E_INVALID_PARAMETER);
    if (!error && exact) {
        REQUIRE(!decode_cell(scratch, t, (cell){buf_string(&out), out.size}, binary));
        REQUIRE(same_value(value, decode_values(scratch)));
    }
    pgev_error_free(error);

    buf_reset(&out);
    error = encode_copy_field(t, value, &out);
    REQUIRE(error || strcspn(buf_string(&out), "\t\r\n") == out.size);
    pgev_error_free(error);
    pgev_scratch_free(scratch);
    buf_free(&out);
}

static void decode_as(const type *t, cell from, bool binary, bool exact) {
    pgev_scratch *scratch = pgev_scratch_new();
    pgev_error *error = decode_cell(scratch, t, from, binary);
    if (error)
        REQUIRE(error->code == PGEV_E_DECODE_FAILED);
    else
        require_round_trip(t, decode_values(scratch), exact);
    pgev_error_free(error);
    pgev_scratch_free(scratch);
}

int array_laws(const uint8_t *data, size_t size) {
    static const uint32_t oids[] = {
        BOOL_ARRAY, BYTEA_ARRAY, INT4_ARRAY,    TEXT_ARRAY,  BOX_ARRAY, FLOAT8_ARRAY, UUID_ARRAY,
        MOOD_ARRAY, BAG_ARRAY,   NUMERIC_ARRAY, JSONB_ARRAY, HSTORE,    ITEM,         TIMESTAMPTZ};
    static types *known;
    if (!known) {
        type_rules rules = {.timestamptz_as_epoch = true};
        REQUIRE(!rules_add_decode(&rules, "hstore", "table") &&
                !rules_add_decode(&rules, "item", "table"));
        known = sample_types(&rules);
        rules_free(&rules);
    }
    for (size_t i = 0; i < sizeof oids / sizeof *oids; i++) {
        const type *t = types_find(known, oids[i]);
        cell from = {(const char *)data, size};
        bool exact = oids[i] != NUMERIC_ARRAY && oids[i] != JSONB_ARRAY && oids[i] != TIMESTAMPTZ;
        decode_as(t, from, false, exact);
        if (decode_has_binary(t))
            decode_as(t, from, true, exact);
    }
    return 0;
}
