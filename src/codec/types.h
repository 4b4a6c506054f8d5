/* What the codec knows of PostgreSQL's types: the common built-ins, and others once learned. */
#ifndef PGEV_CODEC_TYPES_H
#define PGEV_CODEC_TYPES_H

#include "codec/rules.h"

typedef struct type type;
typedef struct types types;

/* Copies rules. Counts references, so that a result can outlive its pool. */
types *types_new(const type_rules *rules);
types *types_retain(types *known);
void types_release(types *known);
size_t types_learned(const types *known);
/* Of all that is learned, only a composite's fields can change. */
bool types_have_composites(const types *known);
/* Comes before types_learn, for the next function. */
void types_note_time(types *known, double now);
/* Whether to write or read that type takes fields that may have been learned before that time. */
bool types_predate(const types *known, uint32_t oid, bool for_reading, double time);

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

/* What a result says its type is: a domain's base. */
uint32_t type_base_oid(const type *t);
const char *type_name(const type *t);
/* Whether a key of the `decode` option means t: "int4" or "integer"; "_int4" or "integer[]". */
bool type_has_name(const type *t, const char *rule);
/* Whether one of the rules' keys means a type that is known so far, and that its rule can cover. */
bool types_fit_rule(const types *known, const char *key);
/* The element type, if t is decoded as a list; else NULL. */
const type *type_element(const type *t);

#endif
