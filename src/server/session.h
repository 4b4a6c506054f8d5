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
    unsigned reports; /* a hash of the settings that the server reports */
    int timeout;
    bool in_transaction;
    bool local_timeout;  /* the transaction has a timeout of its own */
    bool dirty;          /* it needs a reset */
    bool unchecked;      /* it ran a function that may have changed a reported setting */
    bool renamed;        /* names may not mean here what they do in other sessions */
    bool changed_schema; /* so the statement cache is emptied when its transaction ends */
    /* Statements that have run in this transaction, whose tables no DDL can change until it ends.
     */
    uint64_t lockers[REMEMBERED_LOCKERS];
    size_t locker_count;
} session;

/* The statement_timeout for a call's timeout_ms. */
int session_timeout(int timeout_ms);
/* Applies the pool's settings. Not behind a pooler. */
void session_set_up(server *s);

/* Whether it has statements to prepare or drop, which cannot follow a pipeline. */
bool session_needs_upkeep(const server *s);
/* Before a segment, outside a transaction: gives the session that timeout. */
void session_prepare(server *s, int timeout);
/* Follows a BEGIN with these modes, which may be NULL. Behind a pooler, this makes the settings. */
void session_begin(server *s, int timeout, const pgev_transaction *modes);
/* In a transaction, gives the next statement that timeout. */
void session_limit_statement(server *s, int timeout);
/* Writes the command for that, for the caller to send. False if none is needed. */
bool session_write_limit(server *s, int timeout, buf *sql);

/* Follows each of the user's statements; SQL that is sent as it is. */
void session_note_statement(server *s, const stmt *st);
void session_note(server *s, unsigned sql_flags);
bool session_holds_locks(const server *s, const stmt *st);
void session_note_rollback(server *s);
/* Its holder may do anything to it, so it will need a reset. */
void session_note_given_away(server *s);
/* Follows a COMMIT or ROLLBACK of the driver's own, ahead of its answer. */
void session_note_transaction_end(server *s);
/* When nothing is in flight, learns where the server stands. */
void session_observe(server *s);
/* Sends what makes it fit for another caller. False if it is already. */
bool session_reset(server *s);
void session_forget(server *s);

#endif
