/* Where a connection stands in a COPY. That is one simple query, which a call starts and later
 * calls feed or drain, so its state outlasts each of them. */
#ifndef PGEV_SERVER_COPY_MODE_H
#define PGEV_SERVER_COPY_MODE_H

#include "call/call.h"
#include "statement/copy_columns.h"

typedef enum copy_state {
    COPY_NONE,
    COPY_IN,
    COPY_OUT,
    COPY_ENDING,    /* the exclusive call waits for the command's result */
    COPY_READ,      /* all rows are out, and one more read is due */
    COPY_DISCARDING /* until the command ends */
} copy_state;

typedef struct copy_mode {
    copy_state state;
    int depth;       /* of its lease */
    bool incomplete; /* a piece of the input was refused */
    bool tagged;     /* the server has said that it is complete */
    int64_t affected;
    copy_columns columns;
    buf command; /* with began, for slow_query_ms */
    double began;
} copy_mode;

/* Its command is about to be sent. */
void copy_mode_begin(server *s, int depth);
/* Takes command. */
void copy_mode_keep_command(server *s, buf *command, double began);
void copy_mode_move(server *s, copy_state to);
void copy_mode_note_tag(server *s, int64_t affected);
void copy_mode_note_refused_piece(server *s);
/* Stops it in the background. Nothing of its input is kept. Safe when there is none. */
void copy_mode_abort(server *s);
void copy_mode_discard_rows(server *s);
void copy_mode_end(server *s);

static inline bool copy_is_open(const copy_mode *c) {
    return c->state == COPY_IN || c->state == COPY_OUT;
}

#endif
