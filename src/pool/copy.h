/* COPY on a lease. It is one plain command, which a call starts and later calls feed or drain. */
#ifndef PGEV_POOL_COPY_H
#define PGEV_POOL_COPY_H

#include "pool/wire.h"

typedef enum copy_state {
    COPY_NONE,
    COPY_IN,
    COPY_OUT,
    COPY_ENDING,    /* the slot's call waits for the command's result */
    COPY_READ,      /* all rows are out, and one more read is due */
    COPY_DISCARDING /* until the command ends */
} copy_state;

typedef struct copy {
    copy_state state;
    int depth;       /* of its lease */
    bool incomplete; /* a piece of the input was refused */
    bool tagged;     /* the server has said that it is complete */
    int64_t affected;
    size_t rows;
    /* For rows of values. */
    size_t columns;
    buf types; /* a pointer for each column */
    buf names; /* each with its NUL */
    struct types *known;
} copy;

static inline bool copy_is_open(const copy *c) {
    return c->state == COPY_IN || c->state == COPY_OUT;
}

/* pool_submit for its calls. */
pgev_call *copy_submit(pgev_call *call, const pgev_options *options, pgev_error *refusal);
/* Stops it in the background. Nothing of its input is kept. Safe when there is none. */
void copy_abort(slot *s);
void copy_discard_rows(slot *s);
void copy_free(copy *c);

#endif
