#include "settings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Shield's scripts expect these as text, until `decode` asks for "table". */
static const char *const text_by_default[] = {"decode.json", "decode.jsonb", "decode.arrays"};
enum {
    TEXT_BY_DEFAULT_COUNT = sizeof text_by_default / sizeof *text_by_default
};

__attribute__((format(printf, 2, 3))) static void refuse(settings *s, const char *format, ...) {
    if (s->problem[0])
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(s->problem, sizeof s->problem, format, args);
    va_end(args);
}

static bool succeeded(settings *s, pgev_error *error) {
    if (error)
        refuse(s, "%s", error->message);
    pgev_error_free(error);
    return !s->problem[0];
}

static bool is(const char *text, const char *other) {
    return strcmp(text, other) == 0;
}

void settings_init(settings *s) {
    *s = (settings){.config = pgev_config_new()};
    if (!s->config)
        refuse(s, "out of memory");
}

/* True if key is one of text_by_default. Asking for JSON as tables asks for jsonb too. */
static bool choose_decoding(settings *s, const char *key, const char *value) {
    for (unsigned i = 0; i < TEXT_BY_DEFAULT_COUNT; i++) {
        if (!is(key, text_by_default[i]))
            continue;
        if (is(value, "table"))
            s->as_table |= is(key, "decode.json") ? 3U : 1U << i;
        else if (is(value, "text"))
            s->as_text |= 1U << i;
        else
            refuse(s, "config key '%s' must be \"text\" or \"table\", not '%.64s'", key, value);
        return true;
    }
    return false;
}

void settings_set(settings *s, const char *key, const char *value) {
    if (!value || s->problem[0] || choose_decoding(s, key, value))
        return;
    if (!succeeded(s, pgev_config_set(s->config, key, value)) || !*value)
        return;
    s->has_database |= is(key, "database") || is(key, "dbname");
    s->has_user |= is(key, "username") || is(key, "user");
    s->has_address |=
        is(key, "host") || is(key, "hostaddr") || is(key, "url") || is(key, "service");
    s->has_query_timeout |= is(key, "query_timeout_ms");
    s->never_async |= is(key, "async") && is(value, "false");
}

static void set_bytes(settings *s, const char *key, const char *bytes, size_t size) {
    char *text = strndup(bytes, size);
    if (!text)
        refuse(s, "out of memory");
    else if (strlen(text) < size)
        refuse(s, "config key '%s' has a NUL byte in it", key);
    settings_set(s, key, text);
    free(text);
}

/* A number or a boolean is set as it is written in JSON. */
static void set_literal(settings *s, const char *key, const pgev_value *value) {
    pgev_scratch *scratch = pgev_scratch_new();
    const char *text = NULL;
    size_t size = 0;
    if (!scratch)
        refuse(s, "out of memory");
    else if (succeeded(s, pgev_json_encode(value, scratch, &text, &size)))
        set_bytes(s, key, text, size);
    pgev_scratch_free(scratch);
}

static void set_members(settings *s, const char *prefix, const pgev_value *object);

static void set_value(settings *s, const char *key, const pgev_value *value) {
    bool wants_map = is(key, "settings") || is(key, "decode");
    bool is_map = value->kind == PGEV_MAP || value->kind == PGEV_EMPTY;
    if (value->kind == PGEV_NULL)
        return;
    if (wants_map && is_map)
        set_members(s, key, value);
    else if (wants_map)
        refuse(s, "config key '%s' must be a map of names to values", key);
    else if (is_map || value->kind == PGEV_LIST)
        refuse(s, "config key '%s' must be a single value, not a %s", key, is_map ? "map" : "list");
    else if (value->kind == PGEV_STRING)
        set_bytes(s, key, value->as.bytes, value->size);
    else
        set_literal(s, key, value);
}

static void set_members(settings *s, const char *prefix, const pgev_value *object) {
    const pgev_value *name = object + 1;
    for (uint32_t i = 0; i < object->size; i++, name = pgev_value_next(name + 1)) {
        char key[256];
        int size = snprintf(key, sizeof key, "%s%s%.*s", prefix, *prefix ? "." : "",
                            (int)name->size, name->as.bytes);
        if (size >= (int)sizeof key || memchr(name->as.bytes, 0, name->size))
            refuse(s, "unknown config key '%s...'", key);
        set_value(s, key, name + 1);
    }
}

void settings_merge(settings *s, const char *json) {
    if (!json || !*json)
        return;
    pgev_scratch *scratch = pgev_scratch_new();
    const pgev_value *object = NULL;
    /* The decoder's message could quote a password. */
    pgev_error *error = scratch ? pgev_json_decode(json, strlen(json), scratch, &object) : NULL;
    if (!scratch)
        refuse(s, "out of memory");
    else if (error || (object->kind != PGEV_MAP && object->kind != PGEV_EMPTY))
        refuse(s, "the config must be a JSON object");
    else
        set_members(s, "", object);
    pgev_error_free(error);
    pgev_scratch_free(scratch);
}

void settings_for_instance(settings *s, const char *id, const char *json) {
    settings_init(s);
    settings_set(s, "name", id);
    settings_merge(s, json);
    for (unsigned i = 0; i < TEXT_BY_DEFAULT_COUNT && !s->problem[0]; i++)
        if ((s->as_text | ~s->as_table) & 1U << i)
            succeeded(s, pgev_config_set(s->config, text_by_default[i], "text"));
    if (!s->has_address)
        settings_set(s, "host", "127.0.0.1");
    if (!s->has_database)
        refuse(s, "config key 'database' is required");
    if (!s->has_user)
        refuse(s, "config key 'username' is required");
}

pgev_pool *settings_open(settings *s, pgev_loop *loop, const pgev_hooks *hooks) {
    pgev_pool *pool = NULL;
    if (!loop)
        refuse(s, "cannot make an event loop");
    if (s->problem[0])
        pgev_config_free(s->config);
    else
        succeeded(s, pgev_pool_new(loop, s->config, hooks, &pool));
    s->config = NULL;
    return pool;
}
