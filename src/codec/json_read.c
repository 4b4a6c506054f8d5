#include "base/error.h"
#include "codec/bytes.h"
#include "codec/json.h"
#include "codec/number.h"

/* Each read_ function takes where its part starts, and returns where it ends, or NULL. */
typedef struct reader {
    pgev_scratch *scratch;
    const char *end;
    bool integer_keys;
    const char *problem, *stop;
} reader;

static const char *read_value(reader *r, const char *at, int depth);

__attribute__((cold)) static const char *fail(reader *r, const char *at, const char *problem) {
    r->problem = at < r->end ? problem : "the JSON ends too soon";
    r->stop = at;
    return NULL;
}

static inline const char *skip_space(const reader *r, const char *at) {
    while (at < r->end && (unsigned char)*at <= ' ' &&
           (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

static inline bool is_at(const reader *r, const char *at, char c) {
    return at < r->end && *at == c;
}

/* The value of \uXXXX, or -1. */
static int32_t code_unit(const char *at, const char *end) {
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int digit = hex_value(at[i]);
        if (digit < 0)
            return -1;
        unit = unit << 4 | digit;
    }
    return unit;
}

static char *utf8_write(char *out, int32_t point) {
    static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

static const char *read_escape(reader *r, const char *at, char **out) {
    static const char written[] = "\"\\/bfnrt";
    static const char meant[] = "\"\\/\b\f\n\r\t";
    const char *simple = memchr(written, at[1], sizeof written - 1);
    if (simple) {
        *(*out)++ = meant[simple - written];
        return at + 2;
    }
    int32_t point = code_unit(at, r->end);
    if (point < 0)
        return fail(r, at, "a JSON string has an unknown escape");
    if (point >= 0xD800 && point < 0xE000) {
        int32_t low = code_unit(at + 6, r->end);
        if (point >= 0xDC00 || low < 0xDC00 || low >= 0xE000)
            return fail(r, at, "a JSON string has half a surrogate pair, which UTF-8 cannot hold");
        point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
        at += 6;
    }
    *out = utf8_write(*out, point);
    return at + 6;
}

/* Copies a string whose plain beginning ends at `close`. */
static const char *read_escaped(reader *r, const char *at, const char *close, pgev_value *string) {
    while (r->end - close >= 2 && *close == '\\')
        close = skip_plain_json(close + 2, r->end, 0);
    if (!is_at(r, close, '"'))
        return fail(r, close + is_at(r, close, '\\'), "a JSON string has a control character");
    char *out = scratch_bytes(r->scratch, (size_t)(close - at));
    if (!out)
        return fail(r, at, OUT_OF_MEMORY);
    string->as.bytes = out;
    while (at && at < close) {
        const char *plain = skip_plain_json(at, r->end, 0);
        out = mempcpy(out, at, (size_t)(plain - at));
        at = plain < close ? read_escape(r, plain, &out) : plain;
    }
    string->size = (uint32_t)(out - string->as.bytes);
    return at ? close + 1 : NULL;
}

static inline const char *read_string(reader *r, const char *at, bool may_be_integer) {
    const char *close = skip_plain_json(++at, r->end, 0);
    const char *bytes = at;
    size_t size = (size_t)(close - at);
    const char *after = close + 1;
    if (!is_at(r, close, '"')) {
        pgev_value copy = {0};
        after = read_escaped(r, at, close, &copy);
        bytes = copy.as.bytes;
        size = copy.size;
    }
    int64_t integer;
    if (after && may_be_integer && int_parse(bytes, size, &integer))
        scratch_push_int(r->scratch, integer);
    else
        scratch_push_string(r->scratch, bytes, size);
    return after;
}

static const char *read_number(reader *r, const char *at) {
    number n;
    int64_t integer;
    double real;
    const char *after = number_read(at, r->end, &n);
    if (!after)
        return fail(r, at, "expected a JSON value");
    bool fits_int = number_to_int(&n, &integer);
    /* 1.0 stays a float, as it was written. */
    if (!(fits_int && n.plain) && number_to_exact_float(&n, &real))
        scratch_push_float(r->scratch, real);
    else if (fits_int)
        scratch_push_int(r->scratch, integer);
    else
        scratch_push(
            r->scratch,
            (pgev_value){.kind = PGEV_NUMBER, .size = (uint32_t)(after - at), .as.bytes = at});
    return after;
}

static inline const char *read_word(reader *r, const char *at, const char *word, pgev_value value) {
    size_t size = strlen(word);
    if ((size_t)(r->end - at) < size || memcmp(at, word, size) != 0)
        return fail(r, at, "expected a JSON value");
    scratch_push(r->scratch, value);
    return at + size;
}

static inline const char *read_key(reader *r, const char *at) {
    at = skip_space(r, at);
    if (!is_at(r, at, '"'))
        return fail(r, at, "expected a JSON key in double quotes");
    at = read_string(r, at, r->integer_keys);
    if (!at)
        return NULL;
    at = skip_space(r, at);
    return is_at(r, at, ':') ? at + 1 : fail(r, at, "expected a colon after a JSON key");
}

static const char *read_container(reader *r, const char *at, int depth) {
    const bool object = *at == '{';
    const char close = object ? '}' : ']';
    if (depth > PGEV_MAX_DEPTH)
        return fail(r, at, "the JSON is nested more than 512 deep");
    size_t opened = scratch_open(r->scratch, object ? PGEV_MAP : PGEV_LIST);
    at = skip_space(r, at + 1);
    if (is_at(r, at, close))
        return at + 1;
    for (uint32_t count = 1;; count++, at++) {
        at = object ? read_key(r, at) : at;
        at = at ? read_value(r, at, depth) : NULL;
        if (!at)
            return NULL;
        at = skip_space(r, at);
        if (is_at(r, at, ','))
            continue;
        scratch_close(r->scratch, opened, count);
        return is_at(r, at, close) ? at + 1 : fail(r, at, "expected a comma or a closing bracket");
    }
}

static inline const char *read_value(reader *r, const char *at, int depth) {
    at = skip_space(r, at);
    switch (at < r->end ? *at : '\0') {
    case '"':
        return read_string(r, at, false);
    case '{':
    case '[':
        return read_container(r, at, depth + 1);
    case 't':
        return read_word(r, at, "true", (pgev_value){.kind = PGEV_BOOL, .as.boolean = true});
    case 'f':
        return read_word(r, at, "false", (pgev_value){.kind = PGEV_BOOL});
    case 'n':
        /* The size tells it from SQL NULL. */
        return read_word(r, at, "null", (pgev_value){.kind = PGEV_NULL, .size = 1});
    default:
        return read_number(r, at);
    }
}

const char *json_read(pgev_scratch *scratch, const char *text, size_t size, bool integer_keys,
                      size_t *stop) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    reader r = {.scratch = scratch, .end = text + size, .integer_keys = integer_keys, .stop = text};
    bool marked = size >= 3 && memcmp(text, byte_order_mark, 3) == 0;
    const char *at = size > UINT32_MAX ? fail(&r, text, "the JSON is 4 GiB or longer")
                                       : read_value(&r, text + (marked ? 3 : 0), 0);
    at = at ? skip_space(&r, at) : r.end;
    if (at < r.end)
        fail(&r, at, "there is more after the JSON value");
    *stop = (size_t)(r.stop - text);
    return r.problem;
}

pgev_error *pgev_json_decode(const char *text, size_t size, pgev_scratch *scratch,
                             const pgev_value **value) {
    size_t stop;
    scratch_clear(scratch);
    const char *problem = json_read(scratch, size ? text : "", size, false, &stop);
    if (scratch->values.failed || problem == OUT_OF_MEMORY)
        return error_no_memory();
    if (problem)
        return error_new(PGEV_E_DECODE_FAILED, "%s, at byte %zu", problem, stop + 1);
    *value = (const void *)scratch->values.data;
    return NULL;
}
