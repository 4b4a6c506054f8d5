/* Runs a call that has a connection to itself: it describes the statements, learns their types,
 * encodes every parameter and only then sends, a slice at a time. */
#ifndef PGEV_EXEC_EXCLUSIVE_H
#define PGEV_EXEC_EXCLUSIVE_H

#include "server/pending.h"

typedef enum exclusive_phase {
    PHASE_DESCRIBE,
    PHASE_ENCODE,
    PHASE_SEND,
    PHASE_SENT
} exclusive_phase;

/* A batch whose DDL changes what its later parts mean goes in several stages. */
typedef struct exclusive {
    exclusive_phase phase;
    size_t first, next, end; /* the parts of this stage */
    bool waiting;            /* for a segment's end */
    bool inside;             /* a transaction that is not the call's own */
    bool entered;            /* the session has its transaction and its timeout */
    bool wrapped;            /* in a BEGIN and a COMMIT of its own */
    bool overlaid;           /* its own settings lie over those of that transaction */
    bool check_in_savepoint;
} exclusive;

/* For a call_kind. */
void exclusive_start(pgev_call *call, server *s);
void exclusive_resume(pgev_call *call, server *s);
/* In place of the first, for a call in a transaction that sends all by itself. */
void exclusive_start_sent(pgev_call *call, server *s);
/* The statement_timeout that the call runs under. */
int exclusive_timeout(const server *s);
/* For a call_kind's send: enters the session, then runs go once nothing is in flight. With wrap it
 * opens a transaction block, which the caller commits. */
void exclusive_enter_plain(server *s, int timeout, bool wrap, segment_end *go);
/* Whether the statement must be verified ahead of the call, which shares with no other caller. */
bool exclusive_needs_verifying(const server *s, const pgev_call *call, const stmt *st);
/* After that has failed in its savepoint. */
void exclusive_undo_check(server *s);
/* Whether the segment failed or the caller has left. If so, the call has been dealt with. */
bool exclusive_stopped(server *s, const segment_error *f);

#endif
