#include "values.h"

#include <stdlib.h>

types *sample_types(const type_rules *rules) {
    static const char *const rows[][TYPES_QUERY_COLUMNS] = {
        {"20006", "_bag", "a", "20005", ","},
        {"20005", "bag", "d", "20004", ","},
        {"20004", "_coins", "a", "20003", ","},
        {"20003", "coins", "d", "20", ","},
        {"20001", "mood", "e", "0", ","},
        {"20002", "_mood", "a", "20001", ","},
        {"1020", "_box", "a", "603", ";"},
        {"603", "box", "b", "600", ";"},
        {"20007", "hstore", "h", "0", ","},
        {"20008", "item", "c", "{\"n\": 23, \"tags\": 1009, \"h\": 20007}", ","},
    };
    types *known = types_new(rules);
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (!known || !types_learn(known, rows[i]))
            abort();
    return known;
}

static const pgev_value *show_container(buf *out, const pgev_value *value) {
    bool map = value->kind == PGEV_MAP;
    const pgev_value *next = value + 1;
    buf_byte(out, map ? '{' : '[');
    for (uint32_t i = 0; i < value->size; i++) {
        buf_text(out, i ? " " : "");
        if (map) {
            next = show_value(out, next);
            buf_byte(out, '=');
        }
        next = show_value(out, next);
    }
    buf_byte(out, map ? '}' : ']');
    return next;
}

static void show_bytes(buf *out, const pgev_value *value, char mark) {
    buf_byte(out, mark);
    for (uint32_t i = 0; i < value->size; i++) {
        char c = value->as.bytes[i];
        if ((unsigned char)c < ' ' || c == mark || c == '%')
            buf_printf(out, "%%%02x", c);
        else
            buf_byte(out, c);
    }
    buf_byte(out, mark);
}

const pgev_value *show_value(buf *out, const pgev_value *value) {
    if (value->kind == PGEV_LIST || value->kind == PGEV_MAP)
        return show_container(out, value);
    if (value->kind == PGEV_NULL)
        buf_text(out, "null");
    else if (value->kind == PGEV_BOOL)
        buf_text(out, value->as.boolean ? "true" : "false");
    else if (value->kind == PGEV_INT)
        buf_printf(out, "%lld", (long long)value->as.integer);
    else if (value->kind == PGEV_FLOAT)
        buf_printf(out, "%a", value->as.real);
    else
        show_bytes(out, value, value->kind == PGEV_STRING ? '\'' : '#');
    return value + 1;
}

bool same_value(const pgev_value *a, const pgev_value *b) {
    buf left = {0};
    buf right = {0};
    show_value(&left, a);
    show_value(&right, b);
    bool same = strcmp(buf_string(&left), buf_string(&right)) == 0;
    buf_free(&left);
    buf_free(&right);
    return same;
}

uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

void try_mixtures(int (*laws)(const uint8_t *, size_t), uint64_t seed, const char *start,
                  const char *const *pieces) {
    size_t count = 1;
    while (pieces[count])
        count++;
    buf text = {0};
    for (int round = 0; round < 20000; round++) {
        buf_reset(&text);
        buf_text(&text, start);
        for (uint64_t left = next_random(&seed) % 13; left; left--)
            buf_text(&text, pieces[next_random(&seed) % count]);
        laws((const uint8_t *)buf_string(&text), text.size);
    }
    buf_free(&text);
}
