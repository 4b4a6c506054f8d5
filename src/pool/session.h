/* What the server remembers of one connection, and the commands that keep it as calls expect. */
#ifndef PGEV_POOL_SESSION_H
#define PGEV_POOL_SESSION_H

#include "pool/wire.h"

enum {
    TIMEOUT_UNKNOWN = -1
};

typedef enum result_form {
    FORM_UNKNOWN,
    FORM_TEXT,
    FORM_BINARY
} result_form;

/* The statement that a connection has prepared for one place of the cache. */
typedef struct prepared {
    uint64_t id;      /* 0 for none */
    uint64_t segment; /* the one that has its Parse, until that is answered */
    bool confirmed;
    result_form form;
} prepared;

typedef struct session {
    prepared *prepared;
    uint64_t swept;   /* the cache's count of drops, when its places were last compared */
    unsigned reports; /* a hash of the settings that the server reports */
    int timeout;
    bool pooled, read_committed;
    bool in_transaction;
    bool local_timeout; /* the transaction has a timeout of its own */
    bool dirty;         /* it needs a reset */
    bool opaque;        /* it ran a function that may have changed a setting */
    bool renamed;       /* names may not mean here what they do elsewhere */
    bool changed_schema;
    bool has_read_only;
} session;

/* The statement_timeout for a call's timeout_ms. */
int session_timeout(const pgev_pool *pool, int timeout_ms);
/* Applies the pool's settings, and finds out whether a pooler answers. */
void session_set_up(slot *s);
/* Begins a segment of s->call, or a trip: the timeout, and any BEGIN or SAVEPOINT that is due. */
void session_enter(slot *s, int timeout, bool wrap);
void session_make_read_only(slot *s);
/* Follows each of the user's statements. */
void session_note(slot *s, unsigned sql_flags);
/* When nothing is in flight, learns where the server stands. */
void session_observe(slot *s);
/* Sends what makes it fit for another caller. False if it is already. */
bool session_tidy(slot *s);
void session_free(slot *s);

#endif
