/* What the server remembers of one connection, and the commands that keep it as calls expect. */
#ifndef PGEV_SERVER_SESSION_H
#define PGEV_SERVER_SESSION_H

#include "server/pending.h"

/* A statement_timeout is milliseconds, 0 for none, or one of these. */
enum {
    TIMEOUT_UNKNOWN = -1, /* the SET of it failed */
    TIMEOUT_GUARD = -2,
    TIMEOUT_DEFAULT = -3, /* query_timeout_ms */
    TIMEOUT_ROLE = -4     /* none, but for any that the role or the database has */
};

enum {
    REMEMBERED_LOCKERS = 16
};

typedef struct session {
    int timeout;
    bool in_transaction;
    bool local_timeout; /* the transaction has a timeout of its own */
    bool dirty;         /* its holder may have done anything to it, and may yet need that */
    bool must_discard;  /* a holder has made or dropped prepared statements */
    bool unclean;       /* it has run something that is not proven to leave no state */
    bool holds_stops;   /* see fence.h */
    /* Who may have left it a value for lastval: an earlier caller; the present one. */
    bool sequences_left, sequences_used;
    bool renamed;            /* names may not mean here what they do in other sessions */
    call_settings *overlay;  /* its holder's own settings, until it is reset */
    unsigned schema_changes; /* SQL flags, for the cache to hear of when the transaction ends */
    /* Statements that have run in this transaction, whose tables no DDL can change until it ends.
     */
    uint64_t lockers[REMEMBERED_LOCKERS];
    size_t locker_count;
} session;

/* The statement_timeout for a call's timeout_ms. */
int session_timeout(int timeout_ms);
/* Applies the pool's settings. Not behind a pooler. */
void session_set_up(server *s);

/* Before a segment, outside a transaction: gives the session that timeout. */
void session_prepare(server *s, int timeout);
/* Follows a BEGIN with these modes, which may be NULL. Behind a pooler, this makes the settings. */
void session_begin(server *s, int timeout, const pgev_transaction *modes);
/* In a transaction, gives the next statement that timeout. */
void session_limit_statement(server *s, int timeout);
/* Writes the command for that, for the caller to send. False if none is needed. */
bool session_write_limit(server *s, int timeout, buf *sql);

/* What follows is another caller's. */
void session_next_caller(server *s);
/* Keeps earlier callers' sequence values from what follows. True if that took a command. */
bool session_hide_sequences(server *s);

/* Follows each of the user's statements; SQL that is sent as it is. */
void session_note_statement(server *s, const stmt *st, bool clean);
void session_note(server *s, unsigned sql_flags);
bool session_holds_locks(const server *s, const stmt *st);
void session_note_rollback(server *s);
/* Its holder may do anything to it, so it will need a reset. */
void session_note_given_away(server *s);
void session_note_overlay(server *s, call_settings *settings);
void session_note_stop(server *s);
/* Follows a COMMIT or ROLLBACK of the driver's own, ahead of its answer. */
void session_note_transaction_end(server *s);
/* When nothing is in flight, learns where the server stands. */
void session_observe(server *s);
/* Follows a caller's commit, in the same segment: undoes whatever its statements may have left in
 * the session. It lasts if the transaction that it is in commits. */
void session_send_reset(server *s);
/* Likewise in a transaction block of its own, which this then commits. */
void session_send_lasting_reset(server *s);
bool session_reset_is_due(const server *s);
/* Only the part of that which no rollback does. */
void session_release_locks(server *s);
/* Sends what makes it fit for another caller. False if it is already. */
bool session_reset(server *s);
void session_forget(server *s);

#endif
