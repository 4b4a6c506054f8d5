/* Helpers for tests of the codec that need no server. */
#ifndef TEST_CODEC_VALUES_H
#define TEST_CODEC_VALUES_H

#include "codec/decode.h"
#include "codec/encode.h"

/* A built-in's oid, or that of one of these:
 *     mood (an enum), _mood, coins (a domain over int8), _coins, bag (a domain over _coins), _bag,
 *     box, _box, hstore and item (n int4, tags text[], h hstore). */
enum {
    BOOL = 16,
    BYTEA = 17,
    INT8 = 20,
    INT2 = 21,
    INT4 = 23,
    TEXT = 25,
    OID = 26,
    JSON = 114,
    BOX = 603,
    FLOAT4 = 700,
    FLOAT8 = 701,
    BOOL_ARRAY = 1000,
    BYTEA_ARRAY = 1001,
    INT4_ARRAY = 1007,
    TEXT_ARRAY = 1009,
    BOX_ARRAY = 1020,
    FLOAT8_ARRAY = 1022,
    DATE = 1082,
    TIMESTAMPTZ = 1184,
    NUMERIC_ARRAY = 1231,
    NUMERIC = 1700,
    UUID_ARRAY = 2951,
    JSONB = 3802,
    JSONB_ARRAY = 3807,
    MOOD = 20001,
    MOOD_ARRAY,
    COINS,
    COINS_ARRAY,
    BAG,
    BAG_ARRAY,
    HSTORE,
    ITEM
};

types *sample_types(const type_rules *rules);
/* Writes a value so that any two that differ look different, floats in hex. Returns the next. */
const pgev_value *show_value(buf *out, const pgev_value *value);
bool same_value(const pgev_value *a, const pgev_value *b);
/* splitmix64 */
uint64_t next_random(uint64_t *state);
/* Gives laws many texts, each `start` and then up to 12 of the pieces, which end with a NULL. */
void try_mixtures(int (*laws)(const uint8_t *, size_t), uint64_t seed, const char *start,
                  const char *const *pieces);

#endif
