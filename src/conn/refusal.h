/* Reads why a connect failed. libpq gives no result then, only text. */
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
    refusal_next next;
} refusal;

/* pq failed while its errors were verbose. Appends its message, on one line, to text. */
refusal refusal_read(const PGconn *pq, buf *text);

#endif
