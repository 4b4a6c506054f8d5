/* The statements that one connection has prepared, by their place in the pool's cache. */
#ifndef PGEV_SERVER_PREPARED_H
#define PGEV_SERVER_PREPARED_H

#include "server/pending.h"

typedef enum result_form {
    FORM_UNKNOWN,
    FORM_TEXT,
    FORM_BINARY
} result_form;

typedef struct prepared {
    uint64_t id;      /* 0 for none */
    uint64_t segment; /* the one that has its Parse, until that is answered */
    bool confirmed;
    result_form form;
} prepared;

typedef struct prepared_table {
    prepared *places;
    uint64_t swept; /* the cache's count of drops, when its places were last compared */
    bool has_read_only;
} prepared_table;

/* Sends the Parse of a part's statement, unless it has been sent. NULL if the part must use the
 * unnamed statement. */
const prepared *prepared_for_part(server *s, pgev_call *call, size_t index);
/* A prepared statement's result types cannot change, so its first result decides the format. */
void prepared_note_form(server *s, const stmt *st, bool binary);
/* Makes the rest of this segment read-only. */
void prepared_send_read_only(server *s);
/* Deallocates what the cache has dropped, in a segment of its own. */
void prepared_sweep(server *s);
void prepared_forget(server *s);

#endif
