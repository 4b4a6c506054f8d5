/* What encoders share. One that writes a value returns the value after it or, having refused, NULL.
 * Each container that the refusal passes through then adds its step to the path. */
#ifndef PGEV_CODEC_WRITER_H
#define PGEV_CODEC_WRITER_H

#include "base/buf.h"
#include "codec/number.h"
#include "pgev.h"

typedef struct writer {
    buf *out;
    buf refusal; /* the path so far, then ": " and the reason */
} writer;

/* These all return NULL. */
__attribute__((cold, format(printf, 2, 3))) const pgev_value *refuse(writer *w, const char *format,
                                                                     ...);
__attribute__((cold)) const pgev_value *refuse_unfit(writer *w, const pgev_value *unfit);
__attribute__((cold)) const pgev_value *refused_at_index(writer *w, int64_t index);
__attribute__((cold)) const pgev_value *refused_at_key(writer *w, const pgev_value *key);

/* Ends the writing. Returns NULL, or the refusal with `root` before its path. */
pgev_error *writer_finish(writer *w, const char *root);

const pgev_value *refuse_encoding(writer *w, size_t offset);
/* A PGEV_NUMBER, which is checked: its bytes come from the caller. */
const pgev_value *write_number(writer *w, const pgev_value *value);

/* Refuses a map that has both 1 and "1": written as text they are one key, so a value is lost. */
bool keys_are_distinct(writer *w, const pgev_value *map);

static inline void write_int(writer *w, int64_t integer) {
    char *at = buf_reserve(w->out, NUMBER_TEXT_MAX);
    if (at)
        w->out->size += (size_t)(int_write(at, integer) - at);
}

static inline void write_float(writer *w, double real) {
    char *at = buf_reserve(w->out, NUMBER_TEXT_MAX);
    if (at)
        w->out->size += (size_t)(float_write(at, real) - at);
}

#endif
