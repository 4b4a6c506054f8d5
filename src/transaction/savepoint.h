/* The commands that open and close a transaction and its savepoints, for which no caller waits.
 * BEGIN and SAVEPOINT are held back until their first statement, and travel with it. A depth of 1
 * is the transaction itself. */
#ifndef PGEV_TRANSACTION_SAVEPOINT_H
#define PGEV_TRANSACTION_SAVEPOINT_H

#include "server/server.h"

typedef struct savepoints {
    int sent_depth;       /* BEGIN and SAVEPOINT have been sent down to here; 0 for none */
    int undo_depth;       /* this must be rolled back before anything else; 0 for none */
    bool commit_failed;   /* the last COMMIT failed, perhaps before it began */
    bool ends_with_reset; /* one follows the last COMMIT, whose failure would skip it */
} savepoints;

/* Begins a segment for the user's statements: their timeout, and any BEGIN or SAVEPOINT that is
 * due. wrap asks for a BEGIN though there is no lease. */
void transaction_enter(server *s, int timeout, bool wrap);
/* The same for a simple query that is its transaction's first statement, when BEGIN and a timeout
 * are all that is due: they are written to the start of sql, which saves a round trip. */
bool transaction_may_enter_inline(const server *s);
void transaction_enter_inline(server *s, int timeout, buf *sql);
/* After a failure of those commands: true if the call will start again. Else the
 * transaction has failed as a whole. */
bool transaction_survives(server *s, pgev_call *call, const segment_error *f);
/* Sends the COMMIT or ROLLBACK, as a step of call, in a segment of its own. */
void transaction_send_end(server *s, pgev_call *call, bool commits);
/* Whether the user's own sql asked for a commit, and its first result is a rollback. */
bool transaction_commit_failed(const char *sql, PGresult *result);
pgev_error *transaction_rolled_back_error(void);
/* For a call whose COMMIT came back with the tag ROLLBACK. It stays on its connection. */
void transaction_note_rolled_back(pgev_call *call);

bool savepoint_was_sent(const server *s, int depth);
/* Its lease is ending, and the caller will send the COMMIT, ROLLBACK or RELEASE. */
void savepoint_close(server *s, int depth);
void savepoint_send_release(server *s, int depth);
/* Has it rolled back before the lease's next call. With no lease, the reset does that. */
void savepoint_undo_later(server *s, int depth);
/* False if nothing was to be rolled back. */
bool savepoint_send_undo(server *s);
/* The connection is clean, or closed. */
void savepoint_forget(server *s);

#endif
