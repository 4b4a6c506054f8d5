#include "codec/decode.h"

#include "base/error.h"
#include "codec/formats.h"

const char MALFORMED[] = "the server sent a malformed value";

pgev_error *decode_cell(pgev_scratch *scratch, const type *t, cell from, bool binary) {
    const char *problem = NULL;
    if (!from.bytes)
        scratch_push_null(scratch);
    else if (binary)
        problem = decode_binary(scratch, t, from.bytes, from.size);
    else
        problem = decode_text(scratch, t, from.bytes, from.size);
    if (scratch->values.failed)
        problem = OUT_OF_MEMORY;
    return problem ? error_new(PGEV_E_DECODE_FAILED, "%s (type %s)", problem, t->name) : NULL;
}

bool decode_has_binary(const type *t) {
    switch (t->form) {
    case FORM_TEXT:
    case FORM_UUID:
    case FORM_JSON:
    case FORM_JSONB:
    case FORM_NUMERIC:
        return true; /* these are decoded by way of their text */
    case FORM_BOOL:
    case FORM_INT2:
    case FORM_INT4:
    case FORM_INT8:
    case FORM_OID:
    case FORM_FLOAT8: /* not float4, whose text is the shortest for a float, not the double's */
    case FORM_BYTEA:
        return !t->as_text;
    case FORM_TIMESTAMPTZ:
        return !t->as_text && t->as_epoch;
    case FORM_ARRAY:
        return !t->as_text && decode_has_binary(t->element);
    default:
        return false;
    }
}
