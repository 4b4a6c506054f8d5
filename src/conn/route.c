#include "conn/route.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>

#include "base/error.h"
#include "conn/resolve.h"
#include "conn/shuffle.h"

/* A value that libpq refuses, and quotes in any language when it does. */
#define BAD_VALUE "pgev-probe"
#define BLANKS " \t\r\n"

/* ---- Connection strings ---- */

/* A later value of a key wins. Unlike in PQconnectStartParams, "" hides the environment's. */
static void put(buf *conninfo, const char *key, const char *value) {
    buf_printf(conninfo, "%s='", key);
    for (; *value; value++) {
        if (*value == '\'' || *value == '\\')
            buf_byte(conninfo, '\\');
        buf_byte(conninfo, *value);
    }
    buf_text(conninfo, "' ");
}

/* Connects with some more keys and values, which end with NULL. */
static PGconn *start_with(route *r, const char *const *pairs) {
    size_t size = r->conninfo.size;
    for (; *pairs; pairs += 2)
        put(&r->conninfo, pairs[0], pairs[1]);
    PGconn *pq = buf_string(&r->conninfo) ? PQconnectStart(r->conninfo.data) : NULL;
    r->conninfo.size = size;
    return pq;
}

PGconn *route_connect(route *r, const route_host *host, const char *target) {
    return start_with(r, (const char *[]){"host", host->name, "hostaddr", host->address, "port",
                                          host->port, "target_session_attrs", target, NULL});
}

PGconn *route_connect_again_by_tls(PGconn *pq) {
    route r = {.merged = PQconninfo(pq)};
    const char *mode = "require";
    for (const PQconninfoOption *option = r.merged; option && option->keyword; option++) {
        if (!option->val)
            continue;
        put(&r.conninfo, option->keyword, option->val);
        if (strcmp(option->keyword, "sslmode") == 0 && strstr(option->val, "verify"))
            mode = option->val;
    }
    const char *only_tls[] = {"sslmode", mode, "gssencmode", "disable", NULL};
    PGconn *again = r.merged ? start_with(&r, only_tls) : NULL;
    route_free(&r);
    return again;
}

/* Lets libpq read its options as far as bad_key, where it stops short of any DNS query or socket.
 * The password keeps it from reading .pgpass. */
static pgev_error *probe(route *r, const char *bad_key, PQconninfoOption **merged) {
    errno = 0;
    PGconn *pq = start_with(r, (const char *[]){bad_key, BAD_VALUE, "password", "-", NULL});
    const char *message = PQerrorMessage(pq);
    pgev_error *error = NULL;
    if (!pq || !*message || (errno == ENOMEM && !strstr(message, BAD_VALUE)))
        error = error_no_memory();
    else if (!strstr(message, BAD_VALUE))
        error = error_new(PGEV_E_MISUSE, "%.*s", (int)strcspn(message, "\n"), message);
    else if (merged) {
        *merged = PQconninfo(pq);
        error = *merged ? NULL : error_no_memory();
    }
    PQfinish(pq);
    return error;
}

/* NULL when unset or empty. */
static char *merged_value(const route *r, const char *key) {
    for (const PQconninfoOption *option = r->merged; option->keyword; option++)
        if (strcmp(option->keyword, key) == 0)
            return option->val && *option->val ? option->val : NULL;
    return NULL;
}

static bool merged_is(const route *r, const char *key, const char *value) {
    const char *merged = merged_value(r, key);
    return merged && strcmp(merged, value) == 0;
}

static void put_defaults(route *r, const conn_options *options) {
    /* libpq's own default may wait for a Kerberos server. */
    if (merged_is(r, "gssencmode", "prefer") && !conn_options_get(options, "gssencmode") &&
        !getenv("PGGSSENCMODE"))
        put(&r->conninfo, "gssencmode", "disable");
    /* With none, OpenSSL would ask at the terminal for an encrypted key's. */
    if (!merged_value(r, "sslpassword"))
        put(&r->conninfo, "sslpassword", "-");
    if (!merged_value(r, "fallback_application_name"))
        put(&r->conninfo, "fallback_application_name", "pgev");
    put(&r->conninfo, "client_encoding", "UTF8");
}

/* ---- Hosts ---- */

static size_t count_items(const char *items) {
    size_t count = 1;
    for (; items && *items; items++)
        count += *items == ',';
    return count;
}

/* Cuts the first item off a comma list. */
static const char *take_item(char **items) {
    char *item = strsep(items, ",");
    if (!item)
        return "";
    item += strspn(item, BLANKS);
    for (char *end = strchr(item, '\0'); end > item && strchr(BLANKS, end[-1]); end--)
        end[-1] = '\0';
    return item;
}

static bool is_address(const char *text) {
    struct addrinfo *found = NULL;
    if (getaddrinfo(text, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) != 0)
        return false;
    freeaddrinfo(found);
    return true;
}

static bool is_integer(const char *text, long low, long high) {
    char *end = NULL;
    long number = strtol(text, &end, 10);
    return end != text && !end[strspn(end, BLANKS)] && number >= low && number <= high;
}

bool route_needs_lookup(const route_host *host) {
    return !*host->address && *host->name && *host->name != '/' && *host->name != '@';
}

/* libpq has checked that the lists match in length. */
static pgev_error *split_hosts(route *r) {
    char *names = merged_value(r, "host"), *addresses = merged_value(r, "hostaddr");
    char *ports = merged_value(r, "port");
    bool one_port = count_items(ports) == 1;
    r->count = count_items(addresses ? addresses : names);
    r->hosts = calloc(r->count, sizeof *r->hosts);
    if (!r->hosts)
        return error_no_memory();
    for (size_t i = 0; i < r->count; i++) {
        route_host *host = &r->hosts[i];
        host->name = take_item(&names);
        host->address = take_item(&addresses);
        host->port = one_port && i > 0 ? r->hosts[0].port : take_item(&ports);
        /* Not quoted: in a URL with no host, the password lands here. */
        if (*host->port && !is_integer(host->port, 1, UINT16_MAX))
            return error_new(PGEV_E_MISUSE, "port must be a number from 1 to 65535");
        if (route_needs_lookup(host) && is_address(host->name))
            host->address = host->name;
    }
    return NULL;
}

pgev_error *route_plan(route *r, const conn_options *options, const char *password) {
    *r = (route){0};
    const char *dns_servers = conn_options_get(options, CONN_DNS_SERVERS);
    if (dns_servers && *dns_servers) {
        r->dns_servers = strdup(dns_servers);
        if (!r->dns_servers)
            return error_no_memory();
    }
    for (size_t i = 0; i < options->count; i++)
        if (*options->values[i] && strcmp(options->keys[i], CONN_DNS_SERVERS) != 0)
            put(&r->conninfo, options->keys[i], options->values[i]);
    if (password)
        put(&r->conninfo, "password", password);

    pgev_error *error = probe(r, "channel_binding", &r->merged);
    if (!error)
        error = split_hosts(r);
    if (error)
        return error;
    put_defaults(r, options);
    const char *target = merged_value(r, "target_session_attrs");
    r->target = target ? target : "any";
    r->shuffled = merged_is(r, "load_balance_hosts", "random");
    if (r->shuffled)
        shuffle(r->hosts, r->count, sizeof *r->hosts);
    return NULL;
}

void route_free(route *r) {
    free(r->hosts);
    free(r->dns_servers);
    buf_free(&r->conninfo);
    PQconninfoFree(r->merged);
    *r = (route){0};
}

/* ---- Checking ---- */

/* What libpq looks at only once it is connecting. */
static pgev_error *check_socket_options(const route *r) {
    static const char *const integers[] = {"keepalives", "keepalives_idle", "keepalives_interval",
                                           "keepalives_count", "tcp_user_timeout"};
    for (size_t i = 0; i < sizeof integers / sizeof *integers; i++) {
        const char *value = merged_value(r, integers[i]);
        if (value && !is_integer(value, INT32_MIN, INT32_MAX))
            return error_new(PGEV_E_MISUSE, "%s must be an integer", integers[i]);
    }
    for (size_t i = 0; i < r->count; i++)
        if (*r->hosts[i].address && !is_address(r->hosts[i].address))
            return error_new(PGEV_E_MISUSE, "hostaddr must be an IP address; a name goes in host");
    return NULL;
}

pgev_error *conn_options_check(const conn_options *options) {
    route r;
    pgev_error *error = route_plan(&r, options, NULL);
    if (!error)
        error = probe(&r, "port", NULL); /* the last option that libpq reads */
    if (!error)
        error = check_socket_options(&r);
    if (!error && r.dns_servers)
        error = resolve_check_servers(r.dns_servers);
    route_free(&r);
    return error;
}
