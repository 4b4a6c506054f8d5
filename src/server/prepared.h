/* The statements that one connection has prepared: the user's, by their place in the pool's cache,
 * and the driver's own. */
#ifndef PGEV_SERVER_PREPARED_H
#define PGEV_SERVER_PREPARED_H

#include "conn/conn.h"
#include "server/pending.h"

typedef enum result_format {
    FORMAT_UNKNOWN,
    FORMAT_TEXT,
    FORMAT_BINARY
} result_format;

typedef enum own_statement {
    OWN_BEGIN,
    OWN_COMMIT,
    OWN_COMMIT_AND_CHAIN,
    OWN_DEADLINE,
    OWN_SHAPE_CHECK,
    OWN_FULL_CHECK,
    OWN_WALK,
    OWN_CATCH_UP,
    OWN_SAVEPOINT,
    OWN_RELEASE,
    OWN_STATEMENTS
} own_statement;

typedef struct prepared {
    uint64_t id;      /* 0 for none */
    uint64_t segment; /* the one that has its Parse, until that is answered */
    bool confirmed;
    result_format format;
} prepared;

typedef struct prepared_table {
    prepared *
        entries; /* the driver's own, then two for each place: the statement, and its merged form */
    uint64_t swept; /* the cache's count of drops, when its places were last compared */
} prepared_table;

/* Whether this session can keep statements at all. */
bool prepared_are_possible(const server *s);

/* Sends the Parse of the statement or its merged form, as that step, unless it has been sent. NULL
 * if the unnamed statement must serve. */
const prepared *prepared_get(server *s, const stmt *st, bool merged, step parse);
/* A prepared statement's result types cannot change, so its first result decides the format. */
void prepared_note_format(server *s, const stmt *st, bool merged, bool binary);
/* Sends it, as conn_query would. params may be NULL. */
void prepared_send_own(server *s, own_statement which, const conn_params *params);
/* Likewise, when nobody reads its result. */
void prepared_command(server *s, own_statement which);

bool prepared_sweep_is_due(const server *s);
/* Deallocates what the cache has dropped, in a segment of its own. */
void prepared_sweep(server *s);
void prepared_deallocate(server *s, const char *name);
void prepared_forget(server *s);

#endif
