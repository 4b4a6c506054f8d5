#include "codec/encode.h"

#include <math.h>

#include "codec/bytes.h"
#include "codec/json.h"
#include "codec/text_writers.h"
#include "codec/timestamp.h"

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

static bool is_string(const type *t) {
    return t->form == FORM_TEXT || t->form == FORM_STRING;
}

/* What to write in the place of a number. The server would read its digits as something else. */
static const char *advice_for_number(const type *t) {
    static const char *const advice[][2] = {
        {"date", ": give text such as \"2031-02-03\" or, for Unix seconds, write "
                 "to_timestamp(?)::date"},
        {"timestamp", ": give text such as \"2031-02-03 04:05:06\" or, for Unix seconds, write "
                      "to_timestamp(?) AT TIME ZONE 'UTC'"},
        {"time", ": give text such as \"04:05:06\" or, for seconds, write time '00:00' + ?"},
        {"timetz", ": give text such as \"04:05:06+00\""},
        {"bit", ": give text such as \"0101\", or write ?::int::bit(8)"},
        {"varbit", ": give text such as \"0101\", or write ?::int::bit(8)"},
        {"char", ": give a string of one character, or write chr(?)"},
    };
    for (size_t i = 0; i < sizeof advice / sizeof *advice; i++)
        if (strcmp(t->name, advice[i][0]) == 0)
            return advice[i][1];
    return t->form == FORM_OTHER || t->form == FORM_UUID ? ": give its text, as a string" : "";
}

static const char *advice_for(const type *t, const pgev_value *value) {
    if (value->kind == PGEV_INT || value->kind == PGEV_FLOAT || value->kind == PGEV_NUMBER)
        return advice_for_number(t);
    if (value->kind == PGEV_LIST && type_takes_keys(t))
        return " with the keys 1 to n: key it by name";
    if (value->kind >= PGEV_LIST && t->form == FORM_TEXT)
        return ": cast the placeholder, as in ?::jsonb or ?::int[]";
    return "";
}

static const pgev_value *refuse_kind(writer *w, const type *t, const pgev_value *value) {
    static const char *const names[] = {
        [PGEV_NULL] = "NULL",         [PGEV_BOOL] = "a boolean",        [PGEV_INT] = "a number",
        [PGEV_FLOAT] = "a number",    [PGEV_STRING] = "a string",       [PGEV_NUMBER] = "a number",
        [PGEV_LIST] = "a table",      [PGEV_MAP] = "a table with keys", [PGEV_EMPTY] = "a table",
        [PGEV_JSON] = "a JSON value", [PGEV_TAGGED] = "a tag",
    };
    if (value->kind == PGEV_UNFIT)
        return refuse_unfit(w, value);
    const char *given = names[value->kind];
    if (t->element)
        return refuse(w, "the server expects %s[], not %s", t->element->name, given);
    return refuse(w, "the server expects %s, not %s%s", t->name, given, advice_for(t, value));
}

static inline bool in_range(const type *t, int64_t integer) {
    switch (t->form) {
    case FORM_INT2:
        return integer >= INT16_MIN && integer <= INT16_MAX;
    case FORM_INT4:
        return integer >= INT32_MIN && integer <= INT32_MAX;
    case FORM_OID:
    case FORM_ID:
        return integer >= 0 && integer <= UINT32_MAX;
    case FORM_ID8:
        return integer >= 0;
    case FORM_BOOL:
        return integer == 0 || integer == 1;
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
    if (!whole && t->form == FORM_MONEY) /* lc_monetary says what a point means */
        return refuse(w, "money takes a fraction only as text, or as ?::numeric::money");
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

static const pgev_value *write_integer(writer *w, const type *t, const pgev_value *value) {
    int64_t integer = 0;
    if (!take_integer(w, t, value, &integer))
        return NULL;
    write_int(w, integer);
    return value + 1;
}

/* Whether a whole float goes with all its digits: a large numeric will come back as an integer, and
 * an extension's number may take no point. */
static bool writes_as_integer(const type *t, double real) {
    return t->form == FORM_QUANTITY || (t->form == FORM_NUMERIC && fabs(real) >= 0x1p53);
}

static const pgev_value *write_decimal(writer *w, const type *t, const pgev_value *value) {
    int64_t integer;
    if (value->kind == PGEV_NUMBER)
        return write_number(w, value);
    if (value->kind == PGEV_INT)
        write_int(w, value->as.integer);
    else if (value->kind != PGEV_FLOAT)
        return refuse_kind(w, t, value);
    else if (writes_as_integer(t, value->as.real) && float_to_int(value->as.real, &integer) &&
             integer != INT64_MIN)
        write_int(w, integer);
    else
        write_float(w, value->as.real);
    return value + 1;
}

/* For timestamptz and interval. */
static const pgev_value *write_seconds(writer *w, const type *t, const pgev_value *value) {
    double real = value->kind == PGEV_INT ? (double)value->as.integer : value->as.real;
    if (value->kind != PGEV_INT && value->kind != PGEV_FLOAT &&
        (value->kind != PGEV_NUMBER || !float_parse(value->as.bytes, value->size, &real)))
        return refuse_kind(w, t, value);
    if (isinf(real) && value->kind == PGEV_FLOAT) {
        buf_text(w->out, real > 0 ? "infinity" : "-infinity");
        return value + 1;
    }
    char text[SECONDS_TEXT_MAX], *end = NULL;
    seconds s;
    if (seconds_from_float(real, &s))
        end = t->form == FORM_INTERVAL ? interval_write(text, s) : timestamp_write(text, s);
    if (!end)
        return refuse(w, "the number is out of range for %s, which takes seconds", t->name);
    buf_append(w->out, text, (size_t)(end - text));
    return value + 1;
}

static const pgev_value *write_bool(writer *w, const type *t, const pgev_value *value) {
    if (t->form == FORM_BOOL)
        buf_byte(w->out, value->as.boolean ? 't' : 'f');
    else if (is_string(t))
        buf_text(w->out, value->as.boolean ? "true" : "false");
    else
        return refuse_kind(w, t, value);
    return value + 1;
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
        return is_integer(t) && value->kind != PGEV_STRING && value->kind != PGEV_TAGGED;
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

const pgev_value *write_element(writer *w, const type *t, const pgev_value *value) {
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
            next = write_element(w, s->element, next);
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
    bool flat = type_has_list_values(s->element);
    bool empty_is_element = type_takes_keys(s->element);
    do {
        if (is_empty(list))
            return refuse(w, "an array cannot hold an empty array");
        if (s->dimensions == MAX_DIMENSIONS)
            return refuse(w, "an array has at most %d dimensions", MAX_DIMENSIONS);
        s->lengths[s->dimensions++] = list++->size;
    } while (!flat && (list->kind == PGEV_LIST || (list->kind == PGEV_EMPTY && !empty_is_element)));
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

/* What the encode hook made of it (see translate.h), or what was kept from that hook. */
static const pgev_value *write_translated(writer *w, const type *t, const pgev_value *value) {
    const pgev_value *answer = value + 1;
    if (value->kind == PGEV_TAGGED && answer->kind == PGEV_STRING)
        return write_string(w, answer);
    if (value->kind == PGEV_TAGGED && answer->kind == PGEV_LIST && t->element)
        return write_array(w, t, answer, false);
    if (value->kind == PGEV_TAGGED && answer->kind == PGEV_UNFIT)
        return refuse(w, "%.*s", (int)answer->size, answer->as.bytes);
    return refuse_kind(w, t, value);
}

static const pgev_value *write_text(writer *w, const type *t, const pgev_value *value) {
    if (t->encode_key || value->kind == PGEV_TAGGED)
        return write_translated(w, t, value);
    if (value->kind == PGEV_STRING)
        return t->form == FORM_BYTEA ? write_hex(w, value) : write_string(w, value);
    if (type_is_json(t) || (value->kind == PGEV_JSON && (is_string(t) || t->form == FORM_OTHER)))
        return json_write(w, value, t->form == FORM_JSONB);
    if (value->kind == PGEV_BOOL)
        return write_bool(w, t, value);
    bool has_keys = value->kind == PGEV_MAP || value->kind == PGEV_EMPTY;
    switch (t->form) {
    case FORM_INT2:
    case FORM_INT4:
    case FORM_INT8:
    case FORM_OID:
    case FORM_ID:
    case FORM_ID8:
    case FORM_MONEY:
    case FORM_BOOL:
        return write_integer(w, t, value);
    case FORM_FLOAT4:
    case FORM_FLOAT8:
    case FORM_NUMERIC:
    case FORM_QUANTITY:
    case FORM_STRING:
    case FORM_TEXT:
        return write_decimal(w, t, value);
    case FORM_TIMESTAMPTZ:
    case FORM_INTERVAL:
        return write_seconds(w, t, value);
    case FORM_ARRAY:
        return write_array(w, t, value, false);
    case FORM_HSTORE:
        return has_keys ? write_hstore(w, value) : refuse_kind(w, t, value);
    case FORM_COMPOSITE:
        return has_keys ? write_composite(w, t, value) : refuse_kind(w, t, value);
    default:
        return refuse_kind(w, t, value);
    }
}

pgev_error *encode_param(const type *t, const pgev_value *value, buf *out, bool *binary) {
    writer w = {.out = out};
    size_t start = out->size;
    const pgev_value *next;
    if (value->kind == PGEV_TAGGED && value[1].kind == PGEV_LIST && !t->has_encode_key)
        value++;
    *binary = !t->has_encode_key &&
              (t->element ? array_fits_binary(t->element, value) : fits_binary(t, value));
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
