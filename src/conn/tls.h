/* The few OpenSSL functions that pgev calls on libpq's own TLS session. */
#ifndef PGEV_CONN_TLS_H
#define PGEV_CONN_TLS_H

#include <libpq-fe.h>

typedef struct tls_session {
    void *ssl;
    int (*pending)(const void *ssl);
    int (*write)(void *ssl, const void *bytes, int size);
} tls_session;

/* All zeros without TLS. A function is NULL if libpq's OpenSSL does not export it. */
tls_session tls_session_of(PGconn *pq);

#endif
