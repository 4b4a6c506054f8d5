#include <math.h>

#include "codec/bytes.h"
#include "codec/formats.h"
#include "codec/json.h"
#include "codec/number.h"

/* Of the text of an array, a composite or an hstore. */
typedef struct reader {
    pgev_scratch *scratch;
    const char *at, *end;
} reader;

/* ---- Scalars ---- */

static const char *keep_text(pgev_scratch *scratch, const type *t, const char *text, size_t size) {
    if (t->text_key && scratch->tags)
        scratch_push(scratch, (pgev_value){.kind = PGEV_TAGGED, .as.bytes = t->text_key});
    scratch_push_string(scratch, text, size);
    return NULL;
}

static const char *decode_integer(pgev_scratch *scratch, const char *text, size_t size) {
    int64_t integer;
    if (!int_parse(text, size, &integer))
        return MALFORMED;
    scratch_push_int(scratch, integer);
    return NULL;
}

static const char *decode_float(pgev_scratch *scratch, const char *text, size_t size) {
    double real;
    if (!float_parse(text, size, &real))
        return MALFORMED;
    scratch_push_float(scratch, real);
    return NULL;
}

static const char *decode_numeric(pgev_scratch *scratch, const char *text, size_t size) {
    number n;
    int64_t integer;
    double real;
    if (!number_parse(text, size, &n))
        return decode_float(scratch, text, size);
    if (number_to_int(&n, &integer))
        scratch_push_int(scratch, integer);
    else if (number_to_exact_float(&n, &real))
        scratch_push_float(scratch, real);
    else
        scratch_push_string(scratch, text, size);
    return NULL;
}

static const char *decode_epoch(pgev_scratch *scratch, const char *text, size_t size) {
    seconds s;
    bool negative = size && *text == '-';
    if (timestamp_parse(text, size, &s))
        scratch_push_seconds(scratch, s);
    else if (size - negative == 8 && memcmp(text + negative, "infinity", 8) == 0)
        scratch_push_float(scratch, negative ? -INFINITY : INFINITY);
    else
        return MALFORMED;
    return NULL;
}

/* Eight hex digits to four bytes. Anything else sets a bit of *invalid. */
static inline uint32_t unhex(uint64_t digits, uint64_t *invalid) {
    uint64_t values = (digits & EACH_BYTE(15)) + 9 * (digits >> 6 & EACH_BYTE(1));
    uint64_t letters = (values + EACH_BYTE(6)) >> 4 & EACH_BYTE(1);
    uint64_t respelled = values + EACH_BYTE('0') + ('a' - '9' - 1) * letters;
    *invalid |= (respelled ^ digits) | (values & EACH_BYTE(16));
    uint64_t bytes = (values << 4 | values >> 8) & 0x00FF00FF00FF00FFU;
    bytes = (bytes | bytes >> 8) & 0x0000FFFF0000FFFFU;
    return htole32((uint32_t)(bytes | bytes >> 16));
}

/* These two return the end of what they wrote, or NULL. */
static char *read_hex(char *out, const char *text, size_t size) {
    uint64_t invalid = size % 2;
    for (; size >= 8; size -= 8, text += 8, out += 4) {
        uint32_t bytes = unhex(eight_bytes(text), &invalid);
        memcpy(out, &bytes, 4);
    }
    char last[] = "00000000";
    memcpy(last, text, size);
    uint32_t bytes = unhex(eight_bytes(last), &invalid);
    return invalid ? NULL : mempcpy(out, &bytes, size / 2);
}

static char *read_escaped_bytes(char *out, const char *at, const char *end) {
    while (at < end) {
        if (*at != '\\') {
            *out++ = *at++;
        } else if (end - at >= 2 && at[1] == '\\') {
            *out++ = '\\';
            at += 2;
        } else if (end - at >= 4 && is_digit(at[1]) && is_digit(at[2]) && is_digit(at[3])) {
            *out++ = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 4;
        } else {
            return NULL;
        }
    }
    return out;
}

static const char *decode_bytea(pgev_scratch *scratch, const char *text, size_t size) {
    bool hex = size >= 2 && text[0] == '\\' && text[1] == 'x';
    char *bytes = scratch_bytes(scratch, hex ? size / 2 : size);
    if (!bytes)
        return OUT_OF_MEMORY;
    const char *end =
        hex ? read_hex(bytes, text + 2, size - 2) : read_escaped_bytes(bytes, text, text + size);
    if (!end)
        return MALFORMED;
    scratch_push_string(scratch, bytes, (size_t)(end - bytes));
    return NULL;
}

/* ---- Containers ---- */

static bool is_next(const reader *r, char c) {
    return r->at < r->end && *r->at == c;
}

static bool take(reader *r, char c) {
    bool found = is_next(r, c);
    r->at += found;
    return found;
}

/* Inside quotes, a backslash escapes what follows, and so does the first of two quotes. */
static const char *read_quoted(reader *r, const type *t) {
    const char *text = r->at + 1;
    const char *close = text;
    size_t escapes = 0;
    for (; close < r->end; close++) {
        bool escapes_next =
            close + 1 < r->end && (*close == '\\' || (*close == '"' && close[1] == '"'));
        if (*close == '"' && !escapes_next)
            break;
        close += escapes_next;
        escapes += escapes_next;
    }
    if (close == r->end)
        return MALFORMED;
    r->at = close + 1;
    size_t size = (size_t)(close - text) - escapes;
    if (!escapes)
        return decode_text(r->scratch, t, text, size);
    char *copy = scratch_bytes(r->scratch, size);
    if (!copy)
        return OUT_OF_MEMORY;
    for (size_t i = 0; i < size; i++) {
        text += *text == '\\' || *text == '"';
        copy[i] = *text++;
    }
    return decode_text(r->scratch, t, copy, size);
}

/* Moves to the first of those two, and gives how far that was. */
static size_t skip_bare(reader *r, char delimiter, char closer) {
    const char *start = r->at, *at = start;
    while (at < r->end && *at != delimiter && *at != closer)
        at++;
    r->at = at;
    return (size_t)(at - start);
}

/* Of an array or an hstore. */
static const char *read_element(reader *r, const type *t) {
    if (is_next(r, '"'))
        return read_quoted(r, t);
    const char *text = r->at;
    size_t size = skip_bare(r, t->delimiter, '}');
    if (size != 4 || memcmp(text, "NULL", 4) != 0)
        return decode_text(r->scratch, t, text, size);
    scratch_push_null(r->scratch);
    return NULL;
}

static const char *read_dimension(reader *r, const type *element, int level) {
    if (level > MAX_DIMENSIONS || !take(r, '{'))
        return MALFORMED;
    size_t opened = scratch_open(r->scratch, PGEV_LIST);
    if (take(r, '}'))
        return NULL;
    uint32_t count = 0;
    do {
        if (r->at == r->end)
            return MALFORMED;
        const char *problem =
            *r->at == '{' ? read_dimension(r, element, level + 1) : read_element(r, element);
        if (problem)
            return problem;
        count++;
    } while (take(r, element->delimiter));
    scratch_close(r->scratch, opened, count);
    return take(r, '}') ? NULL : MALFORMED;
}

static const char *decode_array(pgev_scratch *scratch, const type *t, const char *text,
                                size_t size) {
    /* Bounds, as in [0:2]={...}, are dropped. */
    reader r = {scratch, memchr(text, '{', size), text + size};
    const char *problem = r.at ? read_dimension(&r, t->element, 1) : MALFORMED;
    return problem || r.at == r.end ? problem : MALFORMED;
}

static const char *read_pair(reader *r) {
    const char *problem = is_next(r, '"') ? read_quoted(r, &PLAIN_TEXT) : MALFORMED;
    if (problem)
        return problem;
    return take(r, '=') && take(r, '>') ? read_element(r, &PLAIN_TEXT) : MALFORMED;
}

static const char *decode_hstore(pgev_scratch *scratch, const char *text, size_t size) {
    reader r = {scratch, text, text + size};
    size_t opened = scratch_open(scratch, PGEV_MAP);
    const char *problem = NULL;
    uint32_t count = 0;
    for (; !problem && r.at < r.end; count++)
        problem = !count || (take(&r, ',') && take(&r, ' ')) ? read_pair(&r) : MALFORMED;
    scratch_close(scratch, opened, count);
    return problem;
}

static const char *read_field(reader *r, const type_field *field) {
    scratch_push_string(r->scratch, field->name, field->name_size);
    const char *text = r->at;
    return is_next(r, '"') ? read_quoted(r, field->type)
                           : decode_text(r->scratch, field->type, text, skip_bare(r, ',', ')'));
}

static const char *decode_composite(pgev_scratch *scratch, const type *t, const char *text,
                                    size_t size) {
    static const char CHANGED[] = "the type's fields changed while the call ran";
    reader r = {scratch, text, text + size};
    size_t opened = scratch_open(scratch, PGEV_MAP);
    uint32_t count = 0;
    if (!take(&r, '('))
        return MALFORMED;
    for (size_t i = 0; i < t->field_count; i++) {
        if (i && !take(&r, ','))
            return CHANGED;
        if (is_next(&r, ',') || is_next(&r, ')')) /* NULL */
            continue;
        const char *problem = read_field(&r, &t->fields[i]);
        if (problem)
            return problem;
        count++;
    }
    scratch_close(scratch, opened, count);
    return take(&r, ')') && r.at == r.end ? NULL : CHANGED;
}

/* ---- Any value ---- */

const char *decode_text(pgev_scratch *scratch, const type *t, const char *text, size_t size) {
    size_t stop;
    if (t->as_text)
        return keep_text(scratch, t, text, size);
    switch (t->form) {
    case FORM_BOOL:
        scratch_push_bool(scratch, size && *text == 't');
        return size == 1 && (*text == 't' || *text == 'f') ? NULL : MALFORMED;
    case FORM_INT2:
    case FORM_INT4:
    case FORM_INT8:
    case FORM_OID:
        return decode_integer(scratch, text, size);
    case FORM_FLOAT4:
    case FORM_FLOAT8:
        return decode_float(scratch, text, size);
    case FORM_NUMERIC:
        return (t->numeric_as_float ? decode_float : decode_numeric)(scratch, text, size);
    case FORM_BYTEA:
        return decode_bytea(scratch, text, size);
    case FORM_JSON:
    case FORM_JSONB:
        return json_read(scratch, text, size, t->integer_json_keys, &stop);
    case FORM_ARRAY:
        return decode_array(scratch, t, text, size);
    default:
        break;
    }
    if (t->as_epoch)
        return decode_epoch(scratch, text, size);
    if (t->as_table)
        return t->form == FORM_HSTORE ? decode_hstore(scratch, text, size)
                                      : decode_composite(scratch, t, text, size);
    return keep_text(scratch, t, text, size);
}
