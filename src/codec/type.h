/* A type, as encoders and decoders see it. A domain is a copy of its base under its own oid. */
#ifndef PGEV_CODEC_TYPE_H
#define PGEV_CODEC_TYPE_H

#include "codec/types.h"

enum {
    MAX_DIMENSIONS = 6 /* the server's limit */
};

typedef enum form {
    FORM_OTHER, /* known only by its text */
    FORM_TEXT,  /* its binary format is its text */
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

struct type {
    uint32_t oid;
    form form;
    char delimiter; /* between values of this type in an array */
    /* The rules for decoding it. */
    bool as_text, numeric_as_float, integer_json_keys;
    const char *name;
    const type *element; /* of an array */
};

static inline bool type_is_json(const type *t) {
    return t->form == FORM_JSON || t->form == FORM_JSONB;
}

#endif
