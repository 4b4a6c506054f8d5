/* Says what is wrong with a URL or a keyword string that libpq has refused. libpq's own complaint
 * would quote the password, and may be in any language. */
#ifndef PGEV_CONN_URL_FAULT_H
#define PGEV_CONN_URL_FAULT_H

#include "pgev.h"

bool url_is_uri(const char *url);
/* Whether libpq knows the key. */
bool url_knows_key(const char *key, size_t size);
/* A misuse error. */
pgev_error *url_fault(const char *url);

#endif
