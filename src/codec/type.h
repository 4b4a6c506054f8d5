/* A type, as encoders and decoders see it. A domain is a copy of its base under its own oid. */
#ifndef PGEV_CODEC_TYPE_H
#define PGEV_CODEC_TYPE_H

#include <string.h>

#include "codec/types.h"

enum {
    MAX_DIMENSIONS = 6, /* the server's limit */
    JSONB_VERSION = 1   /* the first byte of its binary format */
};

typedef enum form {
    /* These are read as their text. They differ in which numbers and booleans they take. */
    FORM_OTHER,    /* none */
    FORM_STRING,   /* all, as their text */
    FORM_TEXT,     /* the same, and its binary format is its text */
    FORM_QUANTITY, /* any number */
    FORM_ID,       /* 0 to 2^32 - 1 */
    FORM_ID8,      /* any integer from 0 */
    FORM_MONEY,    /* any integer */
    FORM_INTERVAL, /* seconds */
    /* These are too, unless a rule says otherwise. */
    FORM_TIMESTAMPTZ,
    FORM_HSTORE,
    FORM_COMPOSITE,

    FORM_BOOL,
    FORM_INT2,
    FORM_INT4,
    FORM_INT8,
    FORM_OID,
    FORM_FLOAT4,
    FORM_FLOAT8,
    FORM_NUMERIC,
    FORM_BYTEA,
    FORM_UUID,
    FORM_JSON,
    FORM_JSONB,
    FORM_ARRAY
} form;

typedef struct type_field {
    const char *name;
    uint32_t name_size, oid;
    const type *type;
} type_field;

struct type {
    uint32_t oid, base_oid; /* they differ only for a domain */
    form form;
    char delimiter; /* between values of this type in an array */
    /* Its rules. The keys are NULL if it has none of that kind. */
    const char *text_key, *encode_key;
    /* These three hold if they do for it or for any type inside it. */
    bool has_encode_key, has_fields, reads_fields;
    bool as_text, as_table, as_epoch, numeric_as_float, integer_json_keys;
    const char *name;
    const type *element; /* of an array */
    type_field *fields;  /* of a composite */
    size_t field_count;
};

/* Text that no rule applies to. */
extern const type PLAIN_TEXT;

static inline bool type_is_json(const type *t) {
    return t->form == FORM_JSON || t->form == FORM_JSONB;
}

/* Whether a list in an array of it is an element, and not a further dimension. */
static inline bool type_has_list_values(const type *t) {
    return type_is_json(t) || t->element || t->encode_key;
}

static inline bool type_takes_keys(const type *t) {
    return t->form == FORM_HSTORE || t->form == FORM_COMPOSITE;
}

static inline bool field_has_key(const type_field *field, const pgev_value *key) {
    return key->kind == PGEV_STRING && key->size == field->name_size &&
           memcmp(key->as.bytes, field->name, key->size) == 0;
}

/* NULL if the composite has no field of that name. */
const type_field *type_field_for(const type *t, const pgev_value *key);

#endif
