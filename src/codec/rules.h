/* The `decode` and `encode` options. */
#ifndef PGEV_CODEC_RULES_H
#define PGEV_CODEC_RULES_H

#include "base/buf.h"
#include "pgev.h"

typedef enum rule_kind {
    RULE_TEXT = 1,
    RULE_TABLE,
    RULE_ENCODE
} rule_kind;

/* All zeros is no rules. */
typedef struct type_rules {
    buf named; /* each rule's kind in a byte, then its key and a NUL */
    bool arrays_as_text, numeric_as_float, integer_json_keys, timestamptz_as_epoch;
    bool encodes;
} type_rules;

/* A key is a type's name: pg_type's, or SQL's ("integer"). These return NULL, or an error. */
pgev_error *rules_add_decode(type_rules *rules, const char *key, const char *value);
pgev_error *rules_add_encode(type_rules *rules, const char *key, const char *value);
void rules_free(type_rules *rules);

/* The key after this one, or with NULL the first. NULL at the end. */
const char *rules_next(const type_rules *rules, const char *key);
/* Whether the first size bytes of key mean the type that pg_type calls name. */
bool rule_names_type(const char *key, size_t size, const char *name);

static inline rule_kind rule_kind_of(const char *key) {
    return (rule_kind)key[-1];
}

#endif
