/* Puts what the encode hook makes of a value in its place. The hook is the user's code, so this is
 * a step of its own, ahead of encoding. */
#ifndef PGEV_CODEC_TRANSLATE_H
#define PGEV_CODEC_TRANSLATE_H

#include "codec/types.h"

/* Each value that the hook was given becomes a PGEV_TAGGED, and then its text or, as a PGEV_UNFIT,
 * why it has none. The other values still point to the bytes that they did. */
typedef struct translation {
    char *(*hook)(void *data, const char *key, const pgev_value *value, bool *failed);
    void *data;
    buf values; /* .failed tells whether memory ran out */
    buf texts;  /* pointers to free */
    bool refused;
} translation;

/* Whether the type, or one inside it, has an `encode` key. */
bool type_needs_translation(const type *t);
/* Appends one value, as it is if t is NULL, and gives the one after it. */
const pgev_value *translate_value(translation *to, const type *t, const pgev_value *value);
/* Likewise for a row of a COPY: a LIST with a value for each of its first columns. */
const pgev_value *translate_row(translation *to, const type *const *columns, size_t count,
                                const pgev_value *row);
void translation_free(translation *to);

static inline const pgev_value *translation_values(const translation *to) {
    return (const void *)to->values.data;
}

#endif
