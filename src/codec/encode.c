#include "codec/encode.h"

#include "codec/bytes.h"
#include "codec/json.h"
#include "codec/type.h"

enum {
    MAX_VALUE_SIZE = (1 << 30) - (1 << 16) /* a longer message makes the server hang up */
};

/* An array's extent, taken from its first element at each level. */
typedef struct shape {
    const type *element;
    bool binary;
    int dimensions;
    uint32_t lengths[MAX_DIMENSIONS];
} shape;

static const pgev_value *write_text(writer *w, const type *t, const pgev_value *value);

/* ---- Scalars ---- */

static bool is_integer(const type *t) {
    return t->form == FORM_INT2 || t->form == FORM_INT4 || t->form == FORM_INT8 ||
           t->form == FORM_OID;
}

static bool is_fractional(const type *t) {
    return t->form == FORM_FLOAT4 || t->form == FORM_FLOAT8 || t->form == FORM_NUMERIC;
}

static const pgev_value *refuse_kind(writer *w, const type *t, const pgev_value *value) {
    static const char *const names[] = {
        [PGEV_NULL] = "NULL",         [PGEV_BOOL] = "a boolean",        [PGEV_INT] = "a number",
        [PGEV_FLOAT] = "a number",    [PGEV_STRING] = "a string",       [PGEV_NUMBER] = "a number",
        [PGEV_LIST] = "a table",      [PGEV_MAP] = "a table with keys", [PGEV_EMPTY] = "a table",
        [PGEV_JSON] = "a JSON value",
    };
    if (value->kind == PGEV_UNFIT)
        return refuse_unfit(w, value);
    const char *given = names[value->kind];
    if (t->element)
        return refuse(w, "the server expects %s[], not %s", t->element->name, given);
    bool may_need_cast = value->kind >= PGEV_LIST && t->form == FORM_TEXT;
    return refuse(w, "the server expects %s, not %s%s", t->name, given,
                  may_need_cast ? ": cast the placeholder, as in ?::jsonb or ?::int[]" : "");
}

static inline bool in_range(const type *t, int64_t integer) {
    switch (t->form) {
    case FORM_INT2:
        return integer >= INT16_MIN && integer <= INT16_MAX;
    case FORM_INT4:
        return integer >= INT32_MIN && integer <= INT32_MAX;
    case FORM_OID:
        return integer >= 0 && integer <= UINT32_MAX;
    default:
        return true;
    }
}

/* Messages reach logs, so they say what is wrong with a value without showing it. */
static inline bool take_integer(writer *w, const type *t, const pgev_value *value,
                                int64_t *integer) {
    number n;
    bool whole = true;
    if (value->kind == PGEV_INT)
        *integer = value->as.integer;
    else if (value->kind == PGEV_FLOAT)
        whole = float_to_int(value->as.real, integer);
    else if (value->kind == PGEV_NUMBER)
        whole = number_parse(value->as.bytes, value->size, &n) && number_to_int(&n, integer);
    else
        return refuse_kind(w, t, value);
    if (!whole)
        return refuse(w, "the number is not an integer that %s can hold", t->name);
    return in_range(t, *integer) || refuse(w, "the number is out of range for %s", t->name);
}

static const pgev_value *write_string(writer *w, const pgev_value *string) {
    const char *start = string->as.bytes;
    const char *end = start + string->size;
    for (const char *at = skip_ascii(start, end); at < end;) {
        const char *next = skip_multibyte(at, end);
        if (next == at && *at)
            return refuse_encoding(w, (size_t)(at - start));
        if (next == at)
            return refuse(w, "text cannot hold a NUL byte: binary data belongs in bytea");
        at = skip_ascii(next, end);
    }
    buf_append(w->out, start, string->size);
    return string + 1;
}

static const pgev_value *write_hex(writer *w, const pgev_value *string) {
    buf_text(w->out, "\\x");
    char *at = buf_reserve(w->out, 2 * (size_t)string->size);
    if (at)
        w->out->size += (size_t)(hex_write(at, string->as.bytes, string->size) - at);
    return string + 1;
}

static void write_real(writer *w, const type *t, double real) {
    int64_t integer;
    /* A whole float goes with all its digits, as it will come back as an integer. */
    bool whole = t->form == FORM_NUMERIC || t->form == FORM_OTHER || t->form == FORM_BOOL;
    if (whole && float_to_int(real, &integer) && integer != INT64_MIN)
        write_int(w, integer);
    else
        write_float(w, real);
}

static const pgev_value *write_scalar_text(writer *w, const type *t, const pgev_value *value) {
    switch (value->kind) {
    case PGEV_INT:
        write_int(w, value->as.integer);
        return value + 1;
    case PGEV_FLOAT:
        write_real(w, t, value->as.real);
        return value + 1;
    case PGEV_NUMBER:
        return write_number(w, value);
    case PGEV_BOOL:
        if (is_fractional(t))
            break;
        buf_text(w->out, value->as.boolean ? "true" : "false");
        return value + 1;
    case PGEV_JSON:
        return json_write(w, value, false);
    default:
        break;
    }
    return refuse_kind(w, t, value);
}

static inline void write_big_endian(buf *out, uint64_t bits, size_t size) {
    uint64_t word = htobe64(bits << (64 - 8 * size));
    char *at = buf_reserve(out, sizeof word);
    if (at) {
        memcpy(at, &word, sizeof word);
        out->size += size;
    }
}

/* Whether the server gets the same value from write_binary as from write_text. */
static inline bool fits_binary(const type *t, const pgev_value *value) {
    switch (t->form) {
    case FORM_BOOL:
        return value->kind == PGEV_BOOL;
    case FORM_FLOAT8:
        return value->kind == PGEV_FLOAT || value->kind == PGEV_INT;
    case FORM_BYTEA:
        return value->kind == PGEV_STRING;
    default:
        return is_integer(t) && value->kind != PGEV_STRING;
    }
}

static inline const pgev_value *write_binary(writer *w, const type *t, const pgev_value *value) {
    int64_t integer = 0;
    if (t->form == FORM_BOOL) {
        buf_byte(w->out, (char)value->as.boolean);
    } else if (t->form == FORM_BYTEA) {
        buf_append(w->out, value->as.bytes, value->size);
    } else if (t->form == FORM_TEXT) {
        return write_text(w, t, value);
    } else if (t->form == FORM_FLOAT8) {
        double real = value->kind == PGEV_INT ? (double)value->as.integer : value->as.real;
        memcpy(&integer, &real, sizeof real);
        write_big_endian(w->out, (uint64_t)integer, 8);
    } else if (take_integer(w, t, value, &integer)) {
        size_t size = t->form == FORM_INT8 ? 8 : t->form == FORM_INT2 ? 2 : 4;
        write_big_endian(w->out, (uint64_t)integer, size);
    } else {
        return NULL;
    }
    return value + 1;
}

/* ---- Arrays ---- */

/* Puts a backslash before each byte from `start` on that has an entry in `escapes`, and writes
 * that entry in its place. */
static void escape_from(buf *out, size_t start, const char escapes[256]) {
    size_t extra = 0;
    for (size_t i = start; i < out->size; i++)
        extra += escapes[(unsigned char)out->data[i]] != 0;
    const char *from = extra ? buf_reserve(out, extra) : NULL;
    if (!from)
        return;
    out->size += extra;
    for (char *to = out->data + out->size; to > from;) {
        char escape = escapes[(unsigned char)*--from];
        *--to = (char)(escape ? escape : *from);
        if (escape)
            *--to = '\\';
    }
}

static const pgev_value *write_text_element(writer *w, const type *t, const pgev_value *value) {
    static const char escapes[256] = {['"'] = '"', ['\\'] = '\\'};
    if (value->kind == PGEV_NULL) {
        buf_text(w->out, "NULL");
        return value + 1;
    }
    buf_byte(w->out, '"');
    size_t start = w->out->size;
    const pgev_value *next = write_text(w, t, value);
    escape_from(w->out, start, escapes);
    buf_byte(w->out, '"');
    return next;
}

static inline const pgev_value *write_binary_element(writer *w, const type *t,
                                                     const pgev_value *value) {
    write_big_endian(w->out, UINT32_MAX, 4);
    if (value->kind == PGEV_NULL)
        return value + 1;
    if (value->kind == PGEV_LIST)
        return refuse_kind(w, t, value);
    size_t start = w->out->size;
    const pgev_value *next = write_binary(w, t, value);
    uint32_t size = htobe32((uint32_t)(w->out->size - start));
    if (!w->out->failed)
        memcpy(w->out->data + start - sizeof size, &size, sizeof size);
    return next;
}

static const pgev_value *write_dimension(writer *w, const shape *s, const pgev_value *list,
                                         int level) {
    if (list->kind == PGEV_UNFIT)
        return refuse_unfit(w, list);
    if (list->kind != PGEV_LIST || list->size != s->lengths[level])
        return refuse(w, "an array must be rectangular, so this must be a sequence of %u",
                      s->lengths[level]);
    const pgev_value *next = list + 1;
    for (uint32_t i = 0; i < list->size; i++) {
        if (!s->binary)
            buf_byte(w->out, (char)(i ? s->element->delimiter : '{'));
        if (level + 1 < s->dimensions)
            next = write_dimension(w, s, next, level + 1);
        else if (s->binary)
            next = write_binary_element(w, s->element, next);
        else
            next = write_text_element(w, s->element, next);
        if (!next)
            return refused_at_index(w, (int64_t)i + 1);
    }
    if (!s->binary)
        buf_byte(w->out, '}');
    return next;
}

static bool is_empty(const pgev_value *value) {
    return value->kind == PGEV_EMPTY || (value->kind == PGEV_LIST && !value->size);
}

static bool measure(writer *w, shape *s, const pgev_value *list) {
    /* Where an element can be a table itself, an inner table is an element. */
    bool flat = type_is_json(s->element) || s->element->element;
    do {
        if (is_empty(list))
            return refuse(w, "an array cannot hold an empty array");
        if (s->dimensions == MAX_DIMENSIONS)
            return refuse(w, "an array has at most %d dimensions", MAX_DIMENSIONS);
        s->lengths[s->dimensions++] = list++->size;
    } while (!flat && (list->kind == PGEV_LIST || list->kind == PGEV_EMPTY));
    return true;
}

static void write_binary_header(buf *out, const shape *s) {
    write_big_endian(out, (uint64_t)s->dimensions, 4);
    write_big_endian(out, 0, 4); /* the server finds the NULLs itself */
    write_big_endian(out, s->element->oid, 4);
    for (int i = 0; i < s->dimensions; i++) {
        write_big_endian(out, s->lengths[i], 4);
        write_big_endian(out, 1, 4);
    }
}

static const pgev_value *write_array(writer *w, const type *t, const pgev_value *value,
                                     bool binary) {
    shape s = {.element = t->element, .binary = binary};
    if (is_empty(value)) {
        buf_text(w->out, "{}");
        return value + 1;
    }
    if (value->kind != PGEV_LIST)
        return refuse_kind(w, t, value);
    if (!measure(w, &s, value))
        return NULL;
    if (binary)
        write_binary_header(w->out, &s);
    return write_dimension(w, &s, value, 0);
}

static bool array_fits_binary(const type *element, const pgev_value *list) {
    if (list->kind != PGEV_LIST || !list->size)
        return false;
    if (element->form == FORM_TEXT)
        return true;
    if (!is_integer(element) && element->form != FORM_FLOAT8 && element->form != FORM_BOOL &&
        element->form != FORM_BYTEA)
        return false;
    for (size_t left = 1; left; left--, list++) {
        if (list->kind == PGEV_LIST)
            left += list->size;
        else if (list->kind != PGEV_NULL && (list->kind > PGEV_LIST || !fits_binary(element, list)))
            return false;
    }
    return true;
}

/* ---- Any value ---- */

static const pgev_value *write_text(writer *w, const type *t, const pgev_value *value) {
    int64_t integer = 0;
    if (value->kind == PGEV_STRING)
        return t->form == FORM_BYTEA ? write_hex(w, value) : write_string(w, value);
    if (type_is_json(t))
        return json_write(w, value, t->form == FORM_JSONB);
    if (t->form == FORM_ARRAY)
        return write_array(w, t, value, false);
    if (t->form == FORM_BYTEA)
        return refuse_kind(w, t, value);
    if (!is_integer(t))
        return write_scalar_text(w, t, value);
    if (!take_integer(w, t, value, &integer))
        return NULL;
    write_int(w, integer);
    return value + 1;
}

pgev_error *encode_param(const type *t, const pgev_value *value, buf *out, bool *binary) {
    writer w = {.out = out};
    size_t start = out->size;
    const pgev_value *next;
    *binary = t->element ? array_fits_binary(t->element, value) : fits_binary(t, value);
    if (!*binary)
        next = write_text(&w, t, value);
    else if (t->element)
        next = write_array(&w, t, value, true);
    else
        next = write_binary(&w, t, value);
    if (next && out->size - start > MAX_VALUE_SIZE)
        refuse(&w, "the value is over the server's limit of 1 GB");
    return writer_finish(&w, "");
}

pgev_error *encode_copy_field(const type *t, const pgev_value *value, buf *out) {
    static const char escapes[256] = {['\\'] = '\\', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    writer w = {.out = out};
    size_t start = out->size;
    if (value->kind == PGEV_NULL)
        buf_text(out, "\\N");
    else if (write_text(&w, t, value) && value->kind != PGEV_INT)
        escape_from(out, start, escapes);
    return writer_finish(&w, "");
}
