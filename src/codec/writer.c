#include "codec/writer.h"

#include <stdlib.h>

#include "base/error.h"
#include "codec/bytes.h"

enum {
    SHOWN_KEY = 48,
    SHOWN_PATH = 240
};

const pgev_value *refuse(writer *w, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buf_text(&w->refusal, ": ");
    buf_vprintf(&w->refusal, format, args);
    va_end(args);
    return NULL;
}

const pgev_value *refuse_unfit(writer *w, const pgev_value *unfit) {
    return refuse(w, "cannot send %.*s", (int)unfit->size, unfit->as.bytes);
}

const pgev_value *refuse_encoding(writer *w, size_t offset) {
    return refuse(w, "the string is not UTF-8, at byte %zu: binary data belongs in bytea",
                  offset + 1);
}

/* Puts step in front of the refusal, and takes it over. */
static const pgev_value *prepend(writer *w, buf *step) {
    buf_append(step, w->refusal.data, w->refusal.size);
    step->failed |= w->refusal.failed;
    buf_free(&w->refusal);
    w->refusal = *step;
    return NULL;
}

const pgev_value *refused_at_index(writer *w, int64_t index) {
    buf step = {0};
    buf_printf(&step, "[%lld]", (long long)index);
    return prepend(w, &step);
}

const pgev_value *refused_at_key(writer *w, const pgev_value *key) {
    if (key->kind == PGEV_INT)
        return refused_at_index(w, key->as.integer);
    buf step = {0};
    const char *at = key->as.bytes;
    const char *end = at + key->size;
    buf_byte(&step, '.');
    while (at < end && step.size <= SHOWN_KEY && !step.failed) {
        const char *next = *at & 0x80 ? utf8_skip(at, end) : at + 1;
        if (next && (unsigned char)*at >= ' ')
            buf_append(&step, at, (size_t)(next - at));
        else
            buf_printf(&step, "\\x%02x", (unsigned char)*at);
        at = next ? next : at + 1;
    }
    buf_text(&step, at < end ? "..." : "");
    return prepend(w, &step);
}

/* A path hundreds of steps long would bury the reason. */
static pgev_error *refusal_error(const char *root, const char *refusal) {
    const char *reason = strstr(refusal, ": ");
    if (reason - refusal <= SHOWN_PATH)
        return error_new(PGEV_E_INVALID_PARAMETER, "%s%s", root, refusal);
    int shown = SHOWN_PATH;
    while (shown && refusal[shown] != '.' && refusal[shown] != '[')
        shown--;
    return error_new(PGEV_E_INVALID_PARAMETER, "%s%.*s...%s", root, shown, refusal, reason);
}

pgev_error *writer_finish(writer *w, const char *root) {
    if (!w->refusal.size && !w->refusal.failed)
        return w->out->failed ? error_no_memory() : NULL;
    const char *refusal = buf_string(&w->refusal);
    pgev_error *error = refusal ? refusal_error(root, refusal) : error_no_memory();
    buf_free(&w->refusal);
    return error;
}

const pgev_value *write_number(writer *w, const pgev_value *value) {
    number n;
    if (!number_parse(value->as.bytes, value->size, &n))
        return refuse(w, "the text of an exact number is not a decimal");
    buf_append(w->out, value->as.bytes, value->size);
    return value + 1;
}

static int compare_ints(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

bool keys_are_distinct(writer *w, const pgev_value *map) {
    buf found = {0};
    const pgev_value *key = map + 1;
    for (uint32_t i = 0; i < map->size; i++, key = pgev_value_next(key + 1)) {
        int64_t integer = key->as.integer;
        if (key->kind == PGEV_INT || int_parse(key->as.bytes, key->size, &integer))
            buf_append(&found, &integer, sizeof integer);
    }
    int64_t *keys = (void *)found.data;
    size_t count = keys ? found.size / sizeof *keys : 0;
    if (keys)
        qsort(keys, count, sizeof *keys, compare_ints);
    size_t i = 1;
    while (i < count && keys[i] != keys[i - 1])
        i++;
    if (i < count)
        refuse(w, "the key %lld is there both as an integer and as a string", (long long)keys[i]);
    w->out->failed |= found.failed;
    buf_free(&found);
    return i >= count;
}
