#include "../values.h"
#include "laws.h"

/* Decoding, encoding and decoding again gives the same values. */
static void require_round_trip(const pgev_value *value) {
    pgev_scratch *scratch = pgev_scratch_new();
    const pgev_value *again;
    const char *text;
    size_t size;
    pgev_error *error = pgev_json_encode(value, scratch, &text, &size);
    if (error) {
        REQUIRE(strstr(error->message, "not UTF-8"));
    } else {
        REQUIRE(strlen(text) == size && !pgev_json_decode(text, size, scratch, &again));
        REQUIRE(same_value(value, again));
    }
    pgev_error_free(error);
    pgev_scratch_free(scratch);
}

int json_laws(const uint8_t *data, size_t size) {
    pgev_scratch *scratch = pgev_scratch_new();
    const pgev_value *value;
    pgev_error *error = pgev_json_decode((const char *)data, size, scratch, &value);
    if (error)
        REQUIRE(error->code == PGEV_E_DECODE_FAILED);
    else
        require_round_trip(value);
    pgev_value string = pgev_bytes(data, size);
    require_round_trip(&string);
    pgev_error_free(error);
    pgev_scratch_free(scratch);
    return 0;
}
