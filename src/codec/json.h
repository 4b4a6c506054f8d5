/* JSON that keeps every digit, and keeps [] and {} apart. */
#ifndef PGEV_CODEC_JSON_H
#define PGEV_CODEC_JSON_H

#include "codec/scratch.h"
#include "codec/writer.h"

/* Appends one document. Returns NULL or what is wrong, and in *stop where it stopped. */
const char *json_read(pgev_scratch *scratch, const char *text, size_t size, bool integer_keys,
                      size_t *stop);
/* jsonb cannot hold a NUL. Returns the value after this one, or NULL. */
const pgev_value *json_write(writer *w, const pgev_value *value, bool for_jsonb);

#endif
