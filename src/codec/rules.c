#include "codec/rules.h"

#include "base/error.h"

static const struct {
    const char *sql, *name;
} aliases[] = {
    {"bigint", "int8"},
    {"bit varying", "varbit"},
    {"boolean", "bool"},
    {"char", "bpchar"},
    {"character", "bpchar"},
    {"character varying", "varchar"},
    {"decimal", "numeric"},
    {"double precision", "float8"},
    {"float", "float8"},
    {"int", "int4"},
    {"integer", "int4"},
    {"real", "float4"},
    {"smallint", "int2"},
    {"time with time zone", "timetz"},
    {"time without time zone", "time"},
    {"timestamp with time zone", "timestamptz"},
    {"timestamp without time zone", "timestamp"},
};

static bool spells(const char *text, size_t size, const char *name) {
    return strlen(name) == size && memcmp(text, name, size) == 0;
}

bool rule_names_type(const char *key, size_t size, const char *name) {
    for (size_t i = 0; i < sizeof aliases / sizeof *aliases; i++)
        if (strcmp(name, aliases[i].name) == 0 && spells(key, size, aliases[i].sql))
            return true;
    return spells(key, size, name);
}

static bool is(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static pgev_error *refuse(const char *option, const char *key, const char *value,
                          const char *expected) {
    return error_new(PGEV_E_MISUSE, "config key '%s.%s' must be %s, not '%.64s'", option, key,
                     expected, value);
}

static pgev_error *add_named(type_rules *rules, rule_kind kind, const char *key) {
    buf_byte(&rules->named, (char)kind);
    buf_append(&rules->named, key, strlen(key) + 1);
    return rules->named.failed ? error_no_memory() : NULL;
}

/* Sets *flag if value is the one that does so. */
static pgev_error *choose(bool *flag, const char *key, const char *value, const char *setter,
                          const char *expected) {
    *flag = is(value, setter);
    return *flag ? NULL : refuse("decode", key, value, expected);
}

pgev_error *rules_add_decode(type_rules *rules, const char *key, const char *value) {
    if (is(key, "json_keys"))
        return choose(&rules->integer_json_keys, key, value, "integer", "\"integer\"");
    if (is(key, "arrays"))
        return choose(&rules->arrays_as_text, key, value, "text", "\"text\"");
    if (is(value, "text"))
        return add_named(rules, RULE_TEXT, key);
    if (rule_names_type(key, strlen(key), "numeric"))
        return choose(&rules->numeric_as_float, key, value, "float", "\"float\" or \"text\"");
    if (rule_names_type(key, strlen(key), "timestamptz"))
        return choose(&rules->timestamptz_as_epoch, key, value, "epoch", "\"epoch\" or \"text\"");
    if (is(value, "table"))
        return add_named(rules, RULE_TABLE, key);
    return refuse("decode", key, value, "\"text\" or, for hstore or a composite type, \"table\"");
}

pgev_error *rules_add_encode(type_rules *rules, const char *key, const char *value) {
    if (!is(value, "hook"))
        return refuse("encode", key, value, "a function (from C, \"hook\")");
    rules->encodes = true;
    return add_named(rules, RULE_ENCODE, key);
}

void rules_free(type_rules *rules) {
    buf_free(&rules->named);
}

const char *rules_next(const type_rules *rules, const char *key) {
    size_t at = key ? (size_t)(key - rules->named.data) + strlen(key) + 1 : 0;
    return at < rules->named.size ? rules->named.data + at + 1 : NULL;
}
