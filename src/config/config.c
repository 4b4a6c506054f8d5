#include "config/config.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"

enum {
    CONNECT_TIMEOUT_MS = 5000,
    /* Lets the server's own timeout arrive before the caller's. */
    CALL_BUDGET_MARGIN_MS = 500
};

const char *const FIXED_SETTINGS[FIXED_SETTING_COUNT][2] = {{"DateStyle", "ISO"},
                                                            {"extra_float_digits", "3"},
                                                            {"standard_conforming_strings", "on"},
                                                            {"bytea_output", "hex"},
                                                            {"client_encoding", "UTF8"}};

pgev_config *pgev_config_new(void) {
    pgev_config *config = malloc(sizeof *config);
#define AS_DEFAULT(key, standard, least, most) .key = (standard),
    if (config)
        *config = (pgev_config){.mode = PGEV_MODE_ASYNC,
                                .pooler = POOLER_AUTO,
                                .pipeline = true,
                                CONFIG_NUMBERS(AS_DEFAULT)};
    return config;
}

void pgev_config_free(pgev_config *config) {
    if (!config)
        return;
    rules_free(&config->rules);
    conn_options_free(&config->options);
    conn_options_free(&config->listen_options);
    buf_free(&config->settings);
    free(config->name);
    free(config->url);
    free(config->listen_url);
    free(config);
}

static bool is(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static pgev_error *refuse(const char *key, const char *value, const char *expected) {
    return error_new(PGEV_E_MISUSE, "config key '%s' must be %s, not '%.64s'", key, expected,
                     value);
}

static pgev_error *set_number(int64_t *field, const char *key, const char *value, int64_t least,
                              int64_t most) {
    char *end;
    errno = 0;
    int64_t number = strtoll(value, &end, 10);
    if (end == value || *end || errno || number < least || number > most)
        return error_new(PGEV_E_MISUSE,
                         "config key '%s' must be an integer from %" PRId64 " to %" PRId64
                         ", not '%.64s'",
                         key, least, most, value);
    *field = number;
    return NULL;
}

static pgev_error *set_text(char **field, const char *value) {
    free(*field);
    *field = strdup(value);
    return *field ? NULL : error_no_memory();
}

/* 0 for false, 1 for true, 2 for the third choice, else -1. */
static int choice(const char *value, const char *third) {
    if (is(value, "false") || is(value, "true"))
        return is(value, "true");
    return third && is(value, third) ? 2 : -1;
}

static pgev_error *set_choice(pgev_config *config, const char *key, const char *value) {
    if (is(key, "async")) {
        if (choice(value, "immediate") < 0)
            return refuse(key, value, "true, false or \"immediate\"");
        config->mode = (pgev_mode)choice(value, "immediate");
    } else if (is(key, "pooler")) {
        if (choice(value, "auto") < 0)
            return refuse(key, value, "true, false or \"auto\"");
        config->pooler = (config_pooler)choice(value, "auto");
    } else {
        if (choice(value, NULL) < 0)
            return refuse(key, value, "true or false");
        *(is(key, "pipeline") ? &config->pipeline : &config->group_commit) = choice(value, NULL);
    }
    return NULL;
}

/* It may be NULL. The server reads an encoding's name in any case, and without its dash. */
static pgev_error *check_client_encoding(const char *name) {
    if (!name || !*name || !strcasecmp(name, "UTF8") || !strcasecmp(name, "UTF-8") ||
        !strcasecmp(name, "Unicode"))
        return NULL;
    return error_new(
        PGEV_E_MISUSE,
        "client_encoding must be UTF8, not '%.64s': text is always sent and read as "
        "UTF-8, whatever the database's encoding. For a file in another one, give COPY its ENCODING option",
        name);
}

pgev_error *config_check_setting(const char *name, const char *value) {
    if (strcasecmp(name, "statement_timeout") == 0)
        return error_new(PGEV_E_MISUSE, "the driver manages 'settings.%s': set query_timeout_ms",
                         name);
    if (strcasecmp(name, "standard_conforming_strings") == 0 && strcasecmp(value, "on") != 0 &&
        strcasecmp(value, "true") != 0)
        return refuse("settings.standard_conforming_strings", value,
                      "\"on\" (for backslash escapes, write E'...')");
    return strcasecmp(name, "client_encoding") == 0 ? check_client_encoding(value) : NULL;
}

bool config_setting_is_fixed(const char *name) {
    for (size_t i = 0; i < FIXED_SETTING_COUNT; i++)
        if (strcasecmp(name, FIXED_SETTINGS[i][0]) == 0)
            return true;
    return false;
}

static pgev_error *add_setting(pgev_config *config, const char *name, const char *value) {
    pgev_error *refusal = config_check_setting(name, value);
    if (refusal || strcasecmp(name, "client_encoding") == 0)
        return refusal;
    buf_append(&config->settings, name, strlen(name) + 1);
    buf_append(&config->settings, value, strlen(value) + 1);
    return config->settings.failed ? error_no_memory() : NULL;
}

static pgev_error *set_keyword(pgev_config *config, const char *key, const char *value) {
    const char *keyword = is(key, "database") ? "dbname" : is(key, "username") ? "user" : key;
    const char *earlier = conn_options_get(&config->options, keyword);
    if (earlier && !is(earlier, value) && (is(keyword, "dbname") || is(keyword, "user")))
        return error_new(PGEV_E_MISUSE, "config keys '%s' and '%s' disagree: give one", keyword,
                         is(keyword, "user") ? "username" : "database");
    return conn_options_set(&config->options, keyword, value);
}

pgev_error *pgev_config_set(pgev_config *config, const char *key, const char *value) {
    config->query_timeout_given |= is(key, "query_timeout_ms");
#define AS_SETTER(name, standard, least, most) \
    if (is(key, #name))                        \
        return set_number(&config->name, key, value, least, most);
    CONFIG_NUMBERS(AS_SETTER)
    if (is(key, "name"))
        return set_text(&config->name, value);
    if (is(key, "url"))
        return set_text(&config->url, value);
    if (is(key, "listen_url"))
        return set_text(&config->listen_url, value);
    if (is(key, "async") || is(key, "pooler") || is(key, "pipeline") || is(key, "group_commit"))
        return set_choice(config, key, value);
    if (is(key, "settings") || is(key, "decode") || is(key, "encode"))
        return refuse(key, value, "a table");
    if (after(key, "settings."))
        return add_setting(config, after(key, "settings."), value);
    if (after(key, "decode."))
        return rules_add_decode(&config->rules, after(key, "decode."), value);
    if (after(key, "encode."))
        return rules_add_encode(&config->rules, after(key, "encode."), value);
    return set_keyword(config, key, value);
}

/* listen_url borrows the login, but never the pooler's address. */
static pgev_error *finish_listen_options(pgev_config *config) {
    conn_options *options = &config->listen_options;
    pgev_error *error = conn_options_add_url(options, config->listen_url);
    for (size_t i = 0; !error && i < config->options.count; i++) {
        const char *key = config->options.keys[i];
        if (!after(key, "host") && !is(key, "port") && !conn_options_get(options, key))
            error = conn_options_set(options, key, config->options.values[i]);
    }
    return error ? error : conn_options_check(options);
}

/* libpq ignores its own connect_timeout when it does not block. */
static void finish_timeouts(pgev_config *config) {
    const char *keyword = conn_options_get(&config->options, "connect_timeout");
    int64_t seconds = keyword ? strtoll(keyword, NULL, 10) : 0;
    if (!config->connect_timeout_ms)
        config->connect_timeout_ms =
            seconds > 0 && seconds <= INT32_MAX / 1000 ? seconds * 1000 : CONNECT_TIMEOUT_MS;
    config->acquire_timeout_given = config->acquire_timeout_ms > 0;
    if (!config->acquire_timeout_given)
        config->acquire_timeout_ms = config->connect_timeout_ms;
}

pgev_error *config_finish(pgev_config *config) {
    pgev_error *error = config->name ? NULL : set_text(&config->name, "default");
    if (!error && config->min_size > config->pool_size)
        error = error_new(PGEV_E_MISUSE, "config key 'min_size' must be at most pool_size, %d",
                          (int)config->pool_size);
    if (!error && config->url)
        error = conn_options_add_url(&config->options, config->url);
    if (!error)
        error = conn_options_check(&config->options);
    if (!error)
        error = check_client_encoding(conn_options_get(&config->options, "client_encoding"));
    if (!error && config->listen_url)
        error = finish_listen_options(config);
    finish_timeouts(config);
    return error;
}

const char *config_setting(const pgev_config *config, const char *name) {
    const char *found = NULL;
    for (size_t at = 0; at < config->settings.size;) {
        const char *each = config->settings.data + at, *value = each + strlen(each) + 1;
        found = strcasecmp(each, name) == 0 ? value : found;
        at += strlen(each) + strlen(value) + 2;
    }
    return found;
}

int config_call_budget(const pgev_config *config) {
    return (int)(config->call_timeout_ms ? config->call_timeout_ms
                                         : config->query_timeout_ms + CALL_BUDGET_MARGIN_MS);
}
