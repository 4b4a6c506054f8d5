/* One statement of a call, with the call's own copy of its parameters. */
#ifndef PGEV_CALL_PART_H
#define PGEV_CALL_PART_H

#include "codec/translate.h"
#include "statement/cache.h"
#include "statement/result.h"

/* A part's parameters, once the encode hook has had them. They hold only for its statement. */
typedef struct translated {
    translation translation;
    const pgev_value *original;
} translated;

typedef struct part {
    stmt *stmt;
    const pgev_value *params; /* the first `given`, in order; the others are NULL */
    size_t given;
    translated *translated; /* NULL, or where params now points */
    pgev_result result;
} part;

/* The room that copies of values take. */
typedef struct extent {
    size_t values, bytes;
} extent;

/* Where the next copies go. */
typedef struct storage {
    pgev_value *values;
    char *bytes;
} storage;

void extent_add(extent *e, const pgev_value *value);
const pgev_value *storage_copy(storage *room, const pgev_value *value);

/* Takes the reference to st, and releases the statement that it had. */
void part_set_statement(part *p, stmt *st);
/* Copies the parameters that its statement names. Returns NULL, or why they do not match it. */
pgev_error *part_bind(part *p, const pgev_value *params, storage *room);
/* These go by its statement and its values. */
unsigned part_hash(const part *p);
bool part_equals(const part *a, const part *b);
bool part_needs_variant(const part *p);
/* Moves it to the variant of its statement that its values need. Fails only when memory ran out. */
pgev_error *part_choose_variant(part *p, cache *c, stmt *neighbour);
/* Takes made, and sends that in the place of its parameters. False when memory ran out. */
bool part_keep_translation(part *p, translation *made);
void part_free(part *p);

#endif
