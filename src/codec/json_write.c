#include <math.h>

#include "codec/bytes.h"
#include "codec/json.h"

static const pgev_value *write_value(writer *w, const pgev_value *value, bool for_jsonb, int depth);

static void write_escape(buf *out, char c) {
    static const char letters[128] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                      ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    char letter = letters[(unsigned char)c];
    if (letter)
        buf_append(out, (char[]){'\\', letter}, 2);
    else
        buf_printf(out, "\\u%04x", (unsigned)c);
}

/* Writes a string's contents, where `at` is the first byte that needs a look. */
static const pgev_value *write_rough(writer *w, const pgev_value *string, const char *at,
                                     bool for_jsonb) {
    const char *copied = string->as.bytes;
    const char *end = copied + string->size;
    while (at < end) {
        const char *next = *at & 0x80 ? skip_multibyte(at, end) : at + 1;
        if (next == at)
            return refuse_encoding(w, (size_t)(at - string->as.bytes));
        if (!*at && for_jsonb)
            return refuse(w, "jsonb cannot hold a NUL byte");
        if (!(*at & 0x80)) {
            buf_append(w->out, copied, (size_t)(at - copied));
            write_escape(w->out, *at);
            copied = next;
        }
        at = skip_plain_json(next, end, 0x80);
    }
    buf_append(w->out, copied, (size_t)(end - copied));
    return string + 1;
}

static inline const pgev_value *write_string(writer *w, const pgev_value *string, bool for_jsonb) {
    const char *end = string->as.bytes + string->size;
    const char *rough = skip_plain_json(string->as.bytes, end, 0x80);
    const pgev_value *next = string + 1;
    buf_byte(w->out, '"');
    if (rough == end)
        buf_append(w->out, string->as.bytes, string->size);
    else
        next = write_rough(w, string, rough, for_jsonb);
    buf_byte(w->out, '"');
    return next;
}

static inline bool write_key(writer *w, const pgev_value *key, bool for_jsonb) {
    if (key->kind == PGEV_STRING)
        return write_string(w, key, for_jsonb) || refused_at_key(w, key);
    if (key->kind == PGEV_UNFIT)
        return refuse_unfit(w, key);
    if (key->kind != PGEV_INT)
        return refuse(w, "a JSON key must be a string or an integer");
    buf_byte(w->out, '"');
    write_int(w, key->as.integer);
    buf_byte(w->out, '"');
    return true;
}

static const pgev_value *write_object(writer *w, const pgev_value *map, bool for_jsonb, int depth) {
    const pgev_value *next = map + 1;
    uint32_t integer_keys = 0;
    buf_byte(w->out, '{');
    for (uint32_t i = 0; i < map->size; i++) {
        const pgev_value *key = next;
        integer_keys += key->kind == PGEV_INT;
        if (i)
            buf_byte(w->out, ',');
        if (!write_key(w, key, for_jsonb))
            return NULL;
        buf_byte(w->out, ':');
        next = write_value(w, key + 1, for_jsonb, depth);
        if (!next)
            return refused_at_key(w, key);
    }
    buf_byte(w->out, '}');
    bool mixed = integer_keys && integer_keys < map->size;
    return mixed && !keys_are_distinct(w, map) ? NULL : next;
}

static const pgev_value *write_array(writer *w, const pgev_value *list, bool for_jsonb, int depth) {
    const pgev_value *next = list + 1;
    buf_byte(w->out, '[');
    for (uint32_t i = 0; i < list->size; i++) {
        if (i)
            buf_byte(w->out, ',');
        next = write_value(w, next, for_jsonb, depth);
        if (!next)
            return refused_at_index(w, (int64_t)i + 1);
    }
    buf_byte(w->out, ']');
    return next;
}

static const pgev_value *write_container(writer *w, const pgev_value *value, bool for_jsonb,
                                         int depth) {
    if (depth > PGEV_MAX_DEPTH)
        return refuse(w, "the value is nested more than %d deep", PGEV_MAX_DEPTH);
    if (value->kind == PGEV_LIST)
        return write_array(w, value, for_jsonb, depth);
    if (value->kind == PGEV_MAP)
        return write_object(w, value, for_jsonb, depth);
    buf_text(w->out, "{}");
    return value + 1;
}

static const pgev_value *write_value(writer *w, const pgev_value *value, bool for_jsonb,
                                     int depth) {
    while (value->kind == PGEV_JSON || value->kind == PGEV_TAGGED)
        value++;
    switch (value->kind) {
    case PGEV_NULL:
        buf_text(w->out, "null");
        return value + 1;
    case PGEV_BOOL:
        buf_text(w->out, value->as.boolean ? "true" : "false");
        return value + 1;
    case PGEV_INT:
        write_int(w, value->as.integer);
        return value + 1;
    case PGEV_FLOAT:
        if (!isfinite(value->as.real))
            return refuse(w, "JSON cannot hold %s", isnan(value->as.real) ? "NaN" : "an infinity");
        write_float(w, value->as.real);
        return value + 1;
    case PGEV_STRING:
        return write_string(w, value, for_jsonb);
    case PGEV_NUMBER:
        return write_number(w, value);
    case PGEV_UNFIT:
        return refuse_unfit(w, value);
    default:
        return write_container(w, value, for_jsonb, depth + 1);
    }
}

const pgev_value *json_write(writer *w, const pgev_value *value, bool for_jsonb) {
    return write_value(w, value, for_jsonb, 0);
}

pgev_error *pgev_json_encode(const pgev_value *value, pgev_scratch *scratch, const char **text,
                             size_t *size) {
    writer w = {.out = &scratch->text};
    w.out->size = 0;
    w.out->failed = false;
    json_write(&w, value, false);
    *text = buf_string(w.out);
    *size = w.out->size;
    return writer_finish(&w, "value");
}
