/* Reads why a connect failed. libpq gives no result then, only text, in any language. */
#ifndef PGEV_CONN_REFUSAL_H
#define PGEV_CONN_REFUSAL_H

#include <libpq-fe.h>

#include "base/buf.h"

typedef enum refusal_next {
    NEXT_ADDRESS,
    NEXT_HOST,
    NEXT_NOTHING
} refusal_next;

typedef struct refusal {
    char sqlstate[sizeof "00000"]; /* "" if none came */
    bool of_login, permanent;
    bool by_us; /* libpq turned the server down, unless that hung up in the same instant */
    refusal_next next;
} refusal;

/* Ask before each poll. If that poll fails with no word from the server, and this was true, libpq
 * itself turned the server down: for its certificate, or for lacking TLS or channel binding. */
bool refusal_would_be_ours(const PGconn *pq);
/* pq failed while its errors were verbose. Appends its message, on one line, to text. */
refusal refusal_read(const PGconn *pq, bool ours, buf *text);

#endif
