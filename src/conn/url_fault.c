#include "conn/url_fault.h"

#include <ctype.h>
#include <libpq-fe.h>
#include <string.h>

#include "base/error.h"

#define BLANKS " \t\r\n\f\v"

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool url_is_uri(const char *url) {
    return starts_with(url, "postgres://") || starts_with(url, "postgresql://");
}

/* With no memory it gives true, and so leaves the verdict to the connect. */
bool url_knows_key(const char *key, size_t size) {
    PQconninfoOption *known = PQconninfoParse("", NULL);
    bool found = !known;
    for (const PQconninfoOption *option = known; !found && option->keyword; option++)
        found = strlen(option->keyword) == size && memcmp(option->keyword, key, size) == 0;
    PQconninfoFree(known);
    return found;
}

static pgev_error *bad_url(const char *cause) {
    return error_new(PGEV_E_MISUSE, "bad url: %s", cause);
}

/* Whether what looks like a key might be the tail of a password. */
static bool keys_may_be_secret(const char *url) {
    if (strstr(url, "password"))
        return true;
    return url_is_uri(url) ? strchr(url + strcspn(url, "?"), '@') : strpbrk(url, ":@");
}

static pgev_error *check_key(const char *url, const char *key, size_t size) {
    if (url_knows_key(key, size))
        return NULL;
    if (keys_may_be_secret(url))
        return bad_url("it has an unknown key");
    return error_new(PGEV_E_MISUSE, "bad url: it has the unknown key \"%.*s\"", (int)size, key);
}

/* ---- postgresql://... ---- */

static pgev_error *check_query(const char *url, const char *query) {
    pgev_error *fault = NULL;
    while (!fault && *query && *++query) {
        size_t size = strcspn(query, "&"), key = strcspn(query, "=&");
        if (key == size)
            fault = bad_url("a query parameter has no =");
        else if (memchr(query + key + 1, '=', size - key - 1))
            fault = bad_url("a query parameter has a second =; write that as %3D");
        else if (!starts_with(query, "ssl=true")) /* libpq takes JDBC's spelling */
            fault = check_key(url, query, key);
        query += size;
    }
    return fault;
}

static pgev_error *check_uri(const char *url) {
    for (const char *at = url; (at = strchr(at, '%')); at++) {
        if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
            return bad_url("a % lacks its two hex digits; write % itself as %25");
        if (starts_with(at, "%00"))
            return bad_url("it holds %00");
    }
    const char *host = strstr(url, "://") + strlen("://");
    if (host[strcspn(host, "@/")] == '@')
        host += strcspn(host, "@") + 1;
    const char *bracket = host + strcspn(host, "[/?");
    if (*bracket == '[' && !strchr(bracket, ']'))
        return bad_url("an IPv6 address has no ]");
    pgev_error *fault = check_query(url, host + strcspn(host, "?"));
    return !fault && strchr(url, ' ') ? bad_url("it holds a space; write that as %20") : fault;
}

/* ---- key=value ... ---- */

/* NULL if its quote is not closed. */
static const char *skip_value(const char *at) {
    bool quoted = *at == '\'';
    for (at += quoted; *at && !strchr(quoted ? "'" : BLANKS, *at); at++)
        at += *at == '\\' && at[1];
    return quoted && !*at ? NULL : at + quoted;
}

static pgev_error *check_pairs(const char *url) {
    for (const char *at = url; *(at += strspn(at, BLANKS));) {
        const char *key = at;
        size_t size = strcspn(key, "=" BLANKS);
        at += size + strspn(key + size, BLANKS);
        if (*at++ != '=')
            return bad_url("it is neither postgresql://... nor key=value pairs");
        at = skip_value(at + strspn(at, BLANKS));
        if (!at)
            return bad_url("a quote is not closed");
        pgev_error *fault = check_key(url, key, size);
        if (fault)
            return fault;
    }
    return NULL;
}

/* Whether it starts like jdbc:postgresql://, postgresql+asyncpg:// or mysql://. */
static bool has_other_scheme(const char *url) {
    const char *slashes = strstr(url, "://");
    return slashes && !url_is_uri(url) && url + strcspn(url, "=" BLANKS) > slashes;
}

pgev_error *url_fault(const char *url) {
    if (starts_with(url, "jdbc:"))
        return bad_url("it is a JDBC URL: leave out jdbc:, so that it starts with postgresql://");
    if (has_other_scheme(url))
        return bad_url("its scheme must be postgresql:// or postgres://");
    pgev_error *fault = url_is_uri(url) ? check_uri(url) : check_pairs(url);
    return fault ? fault : bad_url("write postgresql://user:password@host:port/database");
}
