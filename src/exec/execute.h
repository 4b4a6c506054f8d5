/* Sends one part of a call, and keeps its result. Pipelined and exclusive calls both go through
 * here. */
#ifndef PGEV_EXEC_EXECUTE_H
#define PGEV_EXEC_EXECUTE_H

#include "server/server.h"

enum {
    /* The server hangs up on a message of 1 GiB. */
    MOST_STATEMENT_BYTES = 1000 << 20
};

/* All parameters of a call are encoded before any is sent, so that a bad one sends nothing. */
typedef struct encoder {
    buf fields;
    size_t sent; /* how many of their bytes */
    buf arguments;
} encoder;

/* Adds the part's parameters to those that wait to be sent. Returns NULL, or invalid_parameter. */
pgev_error *execute_encode(server *s, pgev_call *call, size_t index);
/* Sends the part, whose parameters are the first that wait. */
void execute_send(server *s, pgev_call *call, size_t index);
void execute_discard_parameters(server *s);
/* The error for more than MOST_STATEMENT_BYTES. */
pgev_error *execute_too_much(void);
void encoder_free(encoder *e);

#endif
