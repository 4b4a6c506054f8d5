#include "codec/decode_simple.h"
#include "codec/formats.h"

enum {
    UUID_BYTES = 16,
    UUID_TEXT = 36,
    ARRAY_HEADER = 12,
    NUMERIC_HEADER = 8,
    NUMERIC_POSITIVE = 0x0000,
    NUMERIC_NEGATIVE = 0x4000,
    NUMERIC_NAN = 0xC000,
    NUMERIC_INFINITY = 0xD000,
    NUMERIC_MINUS_INFINITY = 0xF000
};

typedef struct array_reader {
    pgev_scratch *scratch;
    const type *element;
    const char *at, *end;
} array_reader;

static const char *decode_uuid(pgev_scratch *scratch, const type *t, const char *bytes) {
    static const size_t groups[] = {4, 2, 2, 2, 6};
    char *text = scratch_bytes(scratch, UUID_TEXT + 1);
    if (!text)
        return OUT_OF_MEMORY;
    char *at = text;
    for (size_t i = 0; i < sizeof groups / sizeof *groups; bytes += groups[i++]) {
        at = hex_write(at, bytes, groups[i]);
        *at++ = '-';
    }
    return decode_text(scratch, t, text, UUID_TEXT);
}

/* Writes digits `from` to `to`, of base 10000. Those that were not sent are zeros. */
static char *write_numeric_digits(char *at, const char *numeric, int from, int to) {
    int sent = read16(numeric);
    for (ptrdiff_t i = from; i <= to; i++, at += 4) {
        unsigned digit = i >= 0 && i < sent ? read16(numeric + NUMERIC_HEADER + 2 * i) : 0;
        for (int place = 3; place >= 0; place--, digit /= 10)
            at[place] = (char)('0' + digit % 10);
    }
    return at;
}

/* Rebuilds the server's text, so that one rule decides between integer, float and string. */
static const char *decode_finite_numeric(pgev_scratch *scratch, const type *t, const char *bytes) {
    int weight = (int16_t)read16(bytes + 2);
    int scale = read16(bytes + 6);
    int first = weight < 0 ? weight : 0;
    int last = weight + (scale + 3) / 4;
    char *text = scratch_bytes(scratch, 4 * (size_t)(last - first + 1) + 2);
    if (!text)
        return OUT_OF_MEMORY;
    char *point = write_numeric_digits(++text, bytes, first, weight);
    *point = '.';
    write_numeric_digits(point + 1, bytes, weight + 1, last);
    while (text + 1 < point && *text == '0')
        text++;
    if (read16(bytes + 4) == NUMERIC_NEGATIVE)
        *--text = '-';
    return decode_text(scratch, t, text, (size_t)(point - text) + (size_t)(scale ? scale + 1 : 0));
}

static const char *decode_numeric(pgev_scratch *scratch, const type *t, const char *bytes,
                                  size_t size) {
    if (size < NUMERIC_HEADER || size != NUMERIC_HEADER + 2 * (size_t)read16(bytes))
        return MALFORMED;
    switch (read16(bytes + 4)) {
    case NUMERIC_POSITIVE:
    case NUMERIC_NEGATIVE:
        return decode_finite_numeric(scratch, t, bytes);
    case NUMERIC_NAN:
        return decode_text(scratch, t, "NaN", 3);
    case NUMERIC_INFINITY:
        return decode_text(scratch, t, "Infinity", 8);
    case NUMERIC_MINUS_INFINITY:
        return decode_text(scratch, t, "-Infinity", 9);
    default:
        return MALFORMED;
    }
}

static const char *decode_epoch(pgev_scratch *scratch, int64_t micros) {
    if (micros == INT64_MAX || micros == INT64_MIN)
        scratch_push_float(scratch, micros > 0 ? INFINITY : -INFINITY);
    else
        scratch_push_seconds(scratch, timestamp_unpack(micros));
    return NULL;
}

static const char *read_elements(array_reader *r, uint32_t count) {
    const char *at = r->at;
    const char *problem = NULL;
    for (; count && !problem; count--) {
        if (r->end - at < 4)
            return MALFORMED;
        size_t size = read32(at);
        at += 4;
        if (size == UINT32_MAX) {
            scratch_push_null(r->scratch);
            continue;
        }
        if ((size_t)(r->end - at) < size)
            return MALFORMED;
        if (!push_simple(r->scratch, r->element, at, size))
            problem = decode_binary(r->scratch, r->element, at, size);
        at += size;
    }
    r->at = at;
    return problem;
}

/* Each of the extents is a length and a lower bound. */
static const char *read_dimension(array_reader *r, const char *extents, uint32_t dimensions) {
    uint32_t length = read32(extents);
    const char *problem = length ? NULL : MALFORMED;
    scratch_push(r->scratch, (pgev_value){.kind = PGEV_LIST, .size = length});
    if (dimensions == 1)
        return problem ? problem : read_elements(r, length);
    for (; length && !problem; length--)
        problem = read_dimension(r, extents + 8, dimensions - 1);
    return problem;
}

static const char *decode_array(pgev_scratch *scratch, const type *t, const char *bytes,
                                size_t size) {
    uint32_t dimensions = size < ARRAY_HEADER ? UINT32_MAX : read32(bytes);
    size_t header = ARRAY_HEADER + 8 * (size_t)dimensions;
    if (dimensions > MAX_DIMENSIONS || size < header)
        return MALFORMED;
    array_reader r = {scratch, t->element, bytes + header, bytes + size};
    const char *problem = NULL;
    if (dimensions && read32(bytes + ARRAY_HEADER))
        problem = read_dimension(&r, bytes + ARRAY_HEADER, dimensions);
    else
        scratch_open(scratch, PGEV_LIST);
    return problem || r.at == r.end ? problem : MALFORMED;
}

const char *decode_binary(pgev_scratch *scratch, const type *t, const char *bytes, size_t size) {
    if (push_simple(scratch, t, bytes, size))
        return NULL;
    switch (t->form) {
    case FORM_TEXT:
        return decode_text(scratch, t, bytes, size);
    case FORM_UUID:
        return size == UUID_BYTES ? decode_uuid(scratch, t, bytes) : MALFORMED;
    case FORM_NUMERIC:
        return decode_numeric(scratch, t, bytes, size);
    case FORM_TIMESTAMPTZ:
        return size == 8 ? decode_epoch(scratch, (int64_t)read64(bytes)) : MALFORMED;
    case FORM_JSON:
        return decode_text(scratch, t, bytes, size);
    case FORM_JSONB:
        return size && *bytes == JSONB_VERSION ? decode_text(scratch, t, bytes + 1, size - 1)
                                               : MALFORMED;
    case FORM_ARRAY:
        return decode_array(scratch, t, bytes, size);
    default:
        return MALFORMED;
    }
}
