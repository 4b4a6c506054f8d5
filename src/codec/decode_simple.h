/* The binary forms that most cells have, decoded with no call. */
#ifndef PGEV_CODEC_DECODE_SIMPLE_H
#define PGEV_CODEC_DECODE_SIMPLE_H

#include <math.h>

#include "codec/bytes.h"
#include "codec/scratch.h"
#include "codec/type.h"

static inline uint16_t read16(const char *at) {
    uint16_t bits;
    memcpy(&bits, at, sizeof bits);
    return be16toh(bits);
}

static inline uint32_t read32(const char *at) {
    uint32_t bits;
    memcpy(&bits, at, sizeof bits);
    return be32toh(bits);
}

static inline uint64_t read64(const char *at) {
    return __builtin_bswap64(eight_bytes(at));
}

static inline double read_float(const char *bytes) {
    uint64_t bits = read64(bytes);
    double real;
    memcpy(&real, &bits, sizeof real);
    return isnan(real) ? NAN : real; /* text has only one NaN */
}

/* False for any other form, for a wrong size, and for text that may need a tag. */
static inline bool decode_simple(pgev_value *to, const type *t, const char *bytes, size_t size) {
    const form f = t->form;
    if (f == FORM_INT4 && size == 4)
        *to = (pgev_value){.kind = PGEV_INT, .as.integer = (int32_t)read32(bytes)};
    else if (f == FORM_INT8 && size == 8)
        *to = (pgev_value){.kind = PGEV_INT, .as.integer = (int64_t)read64(bytes)};
    else if ((f == FORM_TEXT && !t->text_key) || f == FORM_BYTEA)
        *to = (pgev_value){.kind = PGEV_STRING, .size = (uint32_t)size, .as.bytes = bytes};
    else if (f == FORM_FLOAT8 && size == 8)
        *to = (pgev_value){.kind = PGEV_FLOAT, .as.real = read_float(bytes)};
    else if (f == FORM_BOOL && size == 1)
        *to = (pgev_value){.kind = PGEV_BOOL, .as.boolean = *bytes != 0};
    else if (f == FORM_INT2 && size == 2)
        *to = (pgev_value){.kind = PGEV_INT, .as.integer = (int16_t)read16(bytes)};
    else if (f == FORM_OID && size == 4)
        *to = (pgev_value){.kind = PGEV_INT, .as.integer = read32(bytes)};
    else
        return false;
    return true;
}

/* Appends the value. False, with nothing done, if it takes more than that. */
static inline bool push_simple(pgev_scratch *scratch, const type *t, const char *bytes,
                               size_t size) {
    pgev_value *to = (void *)buf_reserve(&scratch->values, sizeof *to);
    if (!to || !decode_simple(to, t, bytes, size))
        return false;
    scratch->values.size += sizeof *to;
    return true;
}

#endif
