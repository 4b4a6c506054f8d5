/* What the calls of a COPY have in common. copy.c starts one, and copy_io.c feeds or drains it. */
#ifndef PGEV_API_COPY_H
#define PGEV_API_COPY_H

#include "pool/pool.h"

enum {
    COPY_CHUNK_BYTES = 64 << 10
};

/* The detail of each. */
typedef struct copy_call {
    buf command, names;      /* to start: the SQL, and the columns' names, each with its NUL */
    const char *bytes;       /* to write */
    const pgev_value *rows;  /* to write */
    size_t left;             /* of those bytes or rows */
    buf chunk;               /* what a read has received, or rows on their way out */
    buf probe;               /* a SELECT of those columns, which gives their types */
    bool probing, outdated;  /* that was sent in place of a description; it showed other types */
    translation translation; /* of the rows, where a column's type has an encode key */
} copy_call;

/* For a call_kind. */
#define COPY_DETAIL .detail_size = sizeof(copy_call), .free_detail = copy_call_free
void copy_call_free(void *detail);

static inline copy_call *copy_call_of(const pgev_call *call) {
    return call_detail(call);
}

/* A copy of a COPY's error, whose message names the line of the data. */
pgev_error *copy_error_with_line(const pgev_error *error);
/* pool_submit for these calls. */
pgev_call *copy_submit(pgev_call *call, const pgev_options *options, pgev_error *refusal);

#endif
