/* What the codec knows of PostgreSQL's types: the common built-ins, and others once learned. */
#ifndef PGEV_CODEC_TYPES_H
#define PGEV_CODEC_TYPES_H

#include "pgev.h"

typedef struct type type;
typedef struct types types;

/* The `decode` option. */
typedef struct decode_rules {
    char **as_text; /* type names: pg_type's, or SQL's ("integer") */
    size_t as_text_count;
    bool arrays_as_text, numeric_as_float, integer_json_keys, timestamptz_as_epoch;
} decode_rules;

/* Copies rules. Counts references, so that a result can outlive its pool. */
types *types_new(const decode_rules *rules);
types *types_retain(types *known);
void types_release(types *known);
size_t types_learned(const types *known);

/* NULL until it, and all that it is built on, is known. Lasts as long as known. */
const type *types_find(const types *known, uint32_t oid);

/* Takes an oid[] as $1, and gives a row for each of those types and all that they are built on. */
extern const char types_query[];
enum {
    TYPES_QUERY_COLUMNS = 5
};
/* Learns one of its rows, as text, in any order. Every oid asked for has a row, even one that no
 * longer exists. False when memory ran out. */
bool types_learn(types *known, const char *const row[TYPES_QUERY_COLUMNS]);

const char *type_name(const type *t);
/* Whether a key of the `decode` option means t: "int4" or "integer"; "_int4" or "integer[]". */
bool type_has_name(const type *t, const char *rule);
/* Whether it means any type that is known so far. */
bool types_has_name(const types *known, const char *rule);
/* The element type, if t is decoded as a list; else NULL. */
const type *type_element(const type *t);

#endif
