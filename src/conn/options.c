#include "conn/options.h"

#include <errno.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "conn/url_fault.h"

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

bool conn_options_put(conn_options *options, const char *key, const char *value) {
    char *copy = strdup(value);
    char **place = find(options, key);
    if (copy && !place)
        place = append(options, key);
    if (!copy || !place) {
        free(copy);
        return false;
    }
    free(*place);
    *place = copy;
    return true;
}

static pgev_error *store(conn_options *options, const char *key, const char *value) {
    return conn_options_put(options, key, value) ? NULL : error_no_memory();
}

static pgev_error *store_if_unset(conn_options *options, const char *key, const char *value) {
    return find(options, key) ? NULL : store(options, key, value);
}

pgev_error *conn_options_set(conn_options *options, const char *key, const char *value) {
    if (strcmp(key, CONN_DNS_SERVERS) != 0 && !url_knows_key(key, strlen(key)))
        return error_new(PGEV_E_MISUSE, "unknown key \"%s\"", key);
    return store(options, key, value);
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

/* libpq ends a password at its first @ or /, and takes the rest for a host or a database, which
 * errors and DNS queries would then show. */
static bool has_stray_at_sign(const char *url) {
    if (!url_is_uri(url))
        return false;
    const char *rest = strstr(url, "://") + strlen("://");
    size_t login = strcspn(rest, "@/");
    if (rest[login] == '@')
        rest += login + 1;
    return rest[strcspn(rest, "@?")] == '@';
}

pgev_error *conn_options_add_url(conn_options *options, const char *url) {
    if (has_stray_at_sign(url))
        return error_new(PGEV_E_MISUSE,
                         "bad url: in a name or a password, write @ as %%40 and / as %%2F");
    errno = 0;
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    if (!parsed)
        return errno == ENOMEM ? error_no_memory() : url_fault(url);
    pgev_error *error = NULL;
    for (const PQconninfoOption *option = parsed; option->keyword && !error; option++)
        if (option->val)
            error = store_if_unset(options, option->keyword, option->val);
    PQconninfoFree(parsed);
    return error;
}
