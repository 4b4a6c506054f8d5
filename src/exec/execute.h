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

typedef struct encoded_value {
    const char *bytes; /* NULL for NULL, whose length is -1 */
    int length;
    bool binary;
} encoded_value;

/* Adds the part's parameters to those that wait to be sent. Returns NULL, or invalid_parameter. */
pgev_error *execute_encode(server *s, pgev_call *call, size_t index);
/* Sends the part, whose parameters are the first that wait. class_verified: its segment has checked
 * more than the shape of any proof that it relies on. */
void execute_send(server *s, pgev_call *call, size_t index, bool class_verified);
/* Likewise, with another reader of its rows, which starts with the second function. */
void execute_send_for(server *s, pgev_call *call, size_t index, bool class_verified,
                      step_reader *read);
void execute_note_format(const step *asked, const PGresult *result);
/* Whether it is proven to leave nothing in the session. */
bool execute_is_clean(const pgev_call *call, size_t index, bool class_verified);
/* Where the next part's parameters will start; has execute_send go on from such a place. */
size_t execute_encoded_size(const server *s);
void execute_seek(server *s, size_t offset);
/* The value at *offset, which it moves on. */
encoded_value execute_take_value(const server *s, size_t *offset);
/* For each result of that many bytes. */
void execute_note_size(server *s, size_t bytes, const PGresult *result);
void execute_discard_parameters(server *s);
/* The error for more than MOST_STATEMENT_BYTES. */
pgev_error *execute_too_much(void);
void encoder_free(encoder *e);

#endif
