#include "conn/options.h"

#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static char **find(const conn_options *options, const char *key) {
    for (size_t i = 0; i < options->count; i++)
        if (strcmp(options->keys[i], key) == 0)
            return &options->values[i];
    return NULL;
}

const char *conn_options_get(const conn_options *options, const char *key) {
    char **value = find(options, key);
    return value ? *value : NULL;
}

static bool make_room(char ***array, size_t count) {
    char **larger = realloc(*array, (count + 2) * sizeof *larger);
    if (!larger)
        return false;
    larger[count] = larger[count + 1] = NULL;
    *array = larger;
    return true;
}

/* The place for a new key's value, or NULL. */
static char **append(conn_options *options, const char *key) {
    size_t last = options->count;
    if (!make_room(&options->keys, last) || !make_room(&options->values, last))
        return NULL;
    options->keys[last] = strdup(key);
    return options->keys[last] ? &options->values[options->count++] : NULL;
}

static pgev_error *store(conn_options *options, const char *key, const char *value) {
    char *copy = strdup(value);
    char **place = find(options, key);
    if (copy && !place)
        place = append(options, key);
    if (!copy || !place) {
        free(copy);
        return error_no_memory();
    }
    free(*place);
    *place = copy;
    return NULL;
}

static pgev_error *store_if_unset(conn_options *options, const char *key, const char *value) {
    return find(options, key) ? NULL : store(options, key, value);
}

static pgev_error *check_key(const char *key) {
    if (strcmp(key, CONN_DNS_SERVERS) == 0)
        return NULL;
    PQconninfoOption *known = PQconninfoParse("", NULL);
    if (!known)
        return error_no_memory();
    const PQconninfoOption *option = known;
    while (option->keyword && strcmp(option->keyword, key) != 0)
        option++;
    bool found = option->keyword;
    PQconninfoFree(known);
    return found ? NULL : error_new(PGEV_E_MISUSE, "unknown key \"%s\"", key);
}

pgev_error *conn_options_set(conn_options *options, const char *key, const char *value) {
    pgev_error *error = check_key(key);
    return error ? error : store(options, key, value);
}

void conn_options_free(conn_options *options) {
    for (size_t i = 0; i < options->count; i++) {
        free(options->keys[i]);
        free(options->values[i]);
    }
    free(options->keys);
    free(options->values);
    *options = (conn_options){0};
}

/* ---- URLs ---- */

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_uri(const char *url) {
    return starts_with(url, "postgres://") || starts_with(url, "postgresql://");
}

/* libpq ends a password at its first @ or /, and takes the rest for a host or a database, which
 * errors and DNS queries would then show. */
static bool has_stray_at_sign(const char *url) {
    if (!is_uri(url))
        return false;
    const char *rest = strstr(url, "://") + strlen("://");
    size_t login = strcspn(rest, "@/");
    if (rest[login] == '@')
        rest += login + 1;
    return rest[strcspn(rest, "@?")] == '@';
}

/* Whether what libpq took for a key might be the tail of a password. */
static bool keys_may_be_secret(const char *url) {
    if (strstr(url, "password"))
        return true;
    return is_uri(url) ? strchr(url + strcspn(url, "?"), '@') : strpbrk(url, ":@");
}

/* libpq's complaints quote the URL, so only their kind is passed on. */
static pgev_error *url_error(const char *url, const char *complaint) {
    static const struct {
        const char *prefix, *cause;
        bool quotes_only_a_key;
    } kinds[] = {
        {"invalid URI query parameter", "it has an unknown key", true},
        {"invalid connection option", "it has an unknown key", true},
        {"missing \"=\"", "it is neither postgresql://... nor key=value pairs", false},
        {"unterminated quoted", "a quote is not closed", false},
        {"invalid percent-encoded", "a % lacks its two hex digits; write % itself as %25", false},
        {"forbidden value %00", "it holds %00", false},
        {"unexpected spaces", "it holds a space; write that as %20", false},
        {"missing key/value", "a query parameter has no =", false},
        {"extra key/value", "a query parameter has a second =; write that as %3D", false},
        {"end of string reached", "an IPv6 address has no ]", false},
    };
    if (!complaint || starts_with(complaint, "out of memory"))
        return error_no_memory();
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (!starts_with(complaint, kinds[i].prefix))
            continue;
        if (kinds[i].quotes_only_a_key && !keys_may_be_secret(url))
            return error_new(PGEV_E_MISUSE, "bad url: %.*s", (int)strcspn(complaint, "\n"),
                             complaint);
        return error_new(PGEV_E_MISUSE, "bad url: %s", kinds[i].cause);
    }
    return error_new(PGEV_E_MISUSE, "bad url: write postgresql://user:password@host:port/database");
}

pgev_error *conn_options_add_url(conn_options *options, const char *url) {
    if (has_stray_at_sign(url))
        return error_new(PGEV_E_MISUSE,
                         "bad url: in a name or a password, write @ as %%40 and / as %%2F");
    char *complaint = NULL;
    PQconninfoOption *parsed = PQconninfoParse(url, &complaint);
    pgev_error *error = parsed ? NULL : url_error(url, complaint);
    for (const PQconninfoOption *option = parsed; option && option->keyword && !error; option++)
        if (option->val)
            error = store_if_unset(options, option->keyword, option->val);
    PQconninfoFree(parsed);
    PQfreemem(complaint);
    return error;
}
