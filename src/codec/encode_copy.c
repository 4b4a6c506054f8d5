/* The fields of COPY's binary format, which the server reads in two thirds of the time. A COPY
 * cannot change its format midway, so a string for a number or a boolean is parsed here, as the
 * server's input functions would. */
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "codec/bytes.h"
#include "codec/encode.h"
#include "codec/type.h"

typedef enum reading {
    READ_VALID,
    READ_MALFORMED,
    READ_OUT_OF_RANGE
} reading;

bool encode_has_binary_field(const type *t) {
    switch (t->form) {
    case FORM_TEXT:
    case FORM_BYTEA:
    case FORM_JSON:
    case FORM_JSONB:
    case FORM_BOOL:
    case FORM_INT2:
    case FORM_INT4:
    case FORM_INT8:
    case FORM_FLOAT4:
    case FORM_FLOAT8:
        return !t->encode_key;
    default:
        return false;
    }
}

/* ---- Input functions. Their text has a NUL at its end, and no blanks around it. ---- */

static reading read_bool(const char *text, pgev_value *value) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    size_t size = strlen(text);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (size > (*words[i] == 'o') && strncasecmp(text, words[i], size) == 0) {
            *value = pgev_bool(i % 2);
            return READ_VALID;
        }
    }
    return READ_MALFORMED;
}

/* As from PostgreSQL 16, which also takes 0x1F, 0o17, 0b11 and 1_000. */
static reading read_integer(const char *text, const type *t, pgev_value *value) {
    bool negative = *text == '-';
    text += negative || *text == '+';
    int prefix = *text == '0' ? text[1] | 0x20 : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    const char *at = base == 10 ? text : text + 2;
    int bits = t->form == FORM_INT2 ? 15 : t->form == FORM_INT4 ? 31 : 63;
    uint64_t most = (1ULL << bits) - !negative, magnitude = 0;
    do {
        at += *at == '_' && at > text;
        int digit = hex_value(*at);
        if (digit < 0 || digit >= base)
            return READ_MALFORMED;
        if (magnitude > (most - (uint64_t)digit) / (uint64_t)base)
            return READ_OUT_OF_RANGE;
        magnitude = magnitude * (uint64_t)base + (uint64_t)digit;
    } while (*++at);
    *value = pgev_int((int64_t)(negative ? 0 - magnitude : magnitude));
    return READ_VALID;
}

static reading read_float(const char *text, const type *t, locale_t c, pgev_value *value) {
    char *end;
    errno = 0;
    double real = t->form == FORM_FLOAT4 ? strtof_l(text, &end, c) : strtod_l(text, &end, c);
    *value = pgev_float(real);
    if (end == text || *end)
        return READ_MALFORMED;
    return errno == ERANGE && (real == 0 || isinf(real)) ? READ_OUT_OF_RANGE : READ_VALID;
}

static bool is_blank(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* The error is the one that the server gives. */
static pgev_error *refuse_input(const type *t, reading found) {
    bool malformed = found == READ_MALFORMED;
    pgev_error fields = {.code = PGEV_E_QUERY_FAILED, .sqlstate = malformed ? "22P02" : "22003"};
    return error_like(&fields, ": %s type %s",
                      malformed ? "invalid input syntax for" : "out of range for", t->name);
}

/* Gives the value that the text in `written` stands for. */
static pgev_error *read_input(const type *t, buf *written, pgev_value *value) {
    while (written->size && is_blank(written->data[written->size - 1]))
        written->size--;
    const char *text = buf_string(written);
    locale_t c = text ? newlocale(LC_ALL_MASK, "C", NULL) : NULL;
    if (!c)
        return error_no_memory();
    while (is_blank(*text))
        text++;
    bool is_float = t->form == FORM_FLOAT4 || t->form == FORM_FLOAT8;
    reading found = t->form == FORM_BOOL ? read_bool(text, value)
                    : is_float           ? read_float(text, t, c, value)
                                         : read_integer(text, t, value);
    freelocale(c);
    return found == READ_VALID ? NULL : refuse_input(t, found);
}

/* ---- Fields ---- */

static bool is_its_text(const type *t) {
    return t->form == FORM_TEXT || type_is_json(t);
}

/* Replaces the text from start on by its binary form. */
static pgev_error *rewrite_as_binary(const type *t, buf *out, size_t start) {
    pgev_value value;
    buf written = {0};
    bool binary;
    buf_append(&written, out->data + start, out->size - start);
    out->size = start;
    pgev_error *error = read_input(t, &written, &value);
    buf_free(&written);
    if (error || t->form != FORM_FLOAT4)
        return error ? error : encode_param(t, &value, out, &binary);
    uint32_t bits;
    memcpy(&bits, &(float){(float)value.as.real}, sizeof bits);
    buf_append(out, &(uint32_t){htobe32(bits)}, sizeof bits);
    return NULL;
}

pgev_error *encode_binary_field(const type *t, const pgev_value *value, buf *out) {
    uint32_t size = UINT32_MAX;
    buf_append(out, &size, sizeof size);
    if (value->kind == PGEV_NULL)
        return NULL;
    size_t start = out->size;
    bool binary;
    if (t->form == FORM_JSONB)
        buf_byte(out, JSONB_VERSION);
    pgev_error *error = encode_param(t, value, out, &binary);
    if (!error && !binary && !is_its_text(t))
        error = rewrite_as_binary(t, out, start);
    size = htobe32((uint32_t)(out->size - start));
    if (!error && !out->failed)
        memcpy(out->data + start - sizeof size, &size, sizeof size);
    return error;
}
