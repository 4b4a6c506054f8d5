/* Neutral values to what the server reads. Each function appends to out, and returns NULL or
 * invalid_parameter. Its message begins with the path inside the value, as in `[2].name: ...`, or
 * with `: ` at the top, for the caller to put the parameter's name in front. */
#ifndef PGEV_CODEC_ENCODE_H
#define PGEV_CODEC_ENCODE_H

#include "base/buf.h"
#include "codec/types.h"

/* value is not PGEV_NULL. Sets *binary if what it wrote is in the binary format. */
pgev_error *encode_param(const type *t, const pgev_value *value, buf *out, bool *binary);
/* One field of COPY's text format, NULL included, with no delimiter. */
pgev_error *encode_copy_field(const type *t, const pgev_value *value, buf *out);
/* Whether any value that t takes can be written in COPY's binary format. */
bool encode_has_binary_field(const type *t);
/* One such field, NULL included. A string that t cannot read gives the error that the server would.
 */
pgev_error *encode_binary_field(const type *t, const pgev_value *value, buf *out);

#endif
