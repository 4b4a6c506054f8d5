/* The user's libpq keywords. All zeros is empty. No error from here shows a password. */
#ifndef PGEV_CONN_OPTIONS_H
#define PGEV_CONN_OPTIONS_H

#include "pgev.h"

/* The one key that is not libpq's: "address:port,..." to ask instead of the system's servers. */
#define CONN_DNS_SERVERS "dns_servers"

typedef struct conn_options {
    char **keys, **values; /* each ends with NULL */
    size_t count;
} conn_options;

/* Each returns NULL or a misuse error. */

/* Refuses a key that libpq does not know, naming it. */
pgev_error *conn_options_set(conn_options *options, const char *key, const char *value);
/* Adds a URL's or a keyword string's values, where a key is not set yet. */
pgev_error *conn_options_add_url(conn_options *options, const char *url);
/* Finds what no connect could get past, such as a bad port or sslmode, without any network I/O. */
pgev_error *conn_options_check(const conn_options *options);

/* Sets a key with no check. False when memory ran out. */
bool conn_options_put(conn_options *options, const char *key, const char *value);
const char *conn_options_get(const conn_options *options, const char *key);
void conn_options_free(conn_options *options);

#endif
