/* What the server writes, to neutral values in a pgev_scratch. */
#ifndef PGEV_CODEC_DECODE_H
#define PGEV_CODEC_DECODE_H

#include "codec/scratch.h"
#include "codec/types.h"

typedef struct cell {
    const char *bytes; /* followed by a NUL; NULL for SQL NULL */
    size_t size;
} cell;

/* Empties the scratch. */
static inline void decode_begin(pgev_scratch *scratch) {
    scratch_clear(scratch);
}

/* Appends one value, whose strings may point into the cell. Returns NULL or decode_failed. */
pgev_error *decode_cell(pgev_scratch *scratch, const type *t, cell from, bool binary);

/* The run of values appended since decode_begin. */
static inline const pgev_value *decode_values(const pgev_scratch *scratch) {
    return (const void *)scratch->values.data;
}

/* Whether t's binary form decodes to the very values that its text does. */
bool decode_has_binary(const type *t);

#endif
