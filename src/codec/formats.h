/* The decoders of the two wire formats. Each appends one value, and returns NULL or a constant that
 * says what is wrong. The bytes need no NUL after them. */
#ifndef PGEV_CODEC_FORMATS_H
#define PGEV_CODEC_FORMATS_H

#include "codec/scratch.h"
#include "codec/timestamp.h"
#include "codec/type.h"

extern const char MALFORMED[];

const char *decode_text(pgev_scratch *scratch, const type *t, const char *text, size_t size);
/* For a type that decode_has_binary. */
const char *decode_binary(pgev_scratch *scratch, const type *t, const char *bytes, size_t size);

static inline void scratch_push_seconds(pgev_scratch *scratch, seconds s) {
    if (s.micros)
        scratch_push_float(scratch, seconds_to_float(s));
    else
        scratch_push_int(scratch, s.whole);
}

#endif
