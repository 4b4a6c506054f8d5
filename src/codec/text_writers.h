/* The writers of the text format that nest in each other. */
#ifndef PGEV_CODEC_TEXT_WRITERS_H
#define PGEV_CODEC_TEXT_WRITERS_H

#include "codec/type.h"
#include "codec/writer.h"

/* A value between quotes, or a bare NULL. */
const pgev_value *write_element(writer *w, const type *t, const pgev_value *value);
/* map is a PGEV_MAP or PGEV_EMPTY. */
const pgev_value *write_hstore(writer *w, const pgev_value *map);
const pgev_value *write_composite(writer *w, const type *t, const pgev_value *map);

#endif
