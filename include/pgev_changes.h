/* pgev's change streams: every committed change to a publication's tables, in commit order, by
 * logical replication. The rules at the top of pgev.h hold here too. */
#ifndef PGEV_CHANGES_H
#define PGEV_CHANGES_H

#include "pgev.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pgev_stream pgev_stream;

typedef struct pgev_stream_options {
    const char *const *publications; /* at least one, then NULL. Names are taken literally */
    const char *slot;                /* made if missing; NULL for a temporary one */
    /* When a named slot is lost, replace it and give a PGEV_GAP. Otherwise the stream ends with
     * `gap`. A temporary slot is always replaced. */
    bool allow_gaps;
    void (*lost)(void *data); /* the connection dropped; runs from the loop, and may be NULL */
    void *data;
    /* What pgev_stream_position gave, for a named slot. It goes on from there, or fails with `gap`.
     */
    const char *after;
    bool snapshot; /* a slot that pgev_changes makes has a pgev_stream_snapshot, as a gap's does */
    bool failover; /* standbys keep the named slot; from PostgreSQL 17 on */
    bool synchronous; /* the stream may count as a synchronous standby */
    void *reserved[4];
} pgev_stream_options;

typedef enum pgev_op {
    PGEV_INSERT,
    PGEV_UPDATE,
    PGEV_DELETE,
    PGEV_TRUNCATE,
    PGEV_GAP /* changes may be missing here. Only `reason` is set */
} pgev_op;

/* pgev allocates it, and later versions may add fields at its end. */
typedef struct pgev_row_change {
    pgev_op op;
    const char *schema, *table;
    /* Each has one row, or is NULL. In old, what the replica identity does not give is NULL. */
    const pgev_result *row, *old;
    /* The large columns that the server left out of both. They read as NULL in row, but are not. */
    const char *const *unchanged;
    size_t unchanged_count;
    uint64_t lsn;        /* of its transaction's commit */
    bool last;           /* of its transaction */
    const char *reason;  /* "reconnect" or "slot" */
    bool first;          /* of its transaction */
    uint64_t xid;        /* as txid_current() gave it */
    double committed_at; /* Unix seconds */
} pgev_row_change;

/* Ends once the stream has begun. */
PGEV_API pgev_call *pgev_changes(pgev_pool *pool, const pgev_stream_options *settings,
                                 const pgev_options *options);
/* Takes what pgev_changes made. End it with pgev_stream_free. */
PGEV_API pgev_stream *pgev_call_take_stream(pgev_call *call);
/* Whether pgev_changes made the slot, so that nothing from before then will come. */
PGEV_API bool pgev_stream_is_new(const pgev_stream *stream);
/* After a gap was taken, or a new stream was opened with `snapshot`: the name, for SET TRANSACTION
 * SNAPSHOT, of what came before the next change. It can be imported until the next take, confirm or
 * wait; a stream that ends before then removes its slot. NULL otherwise, and once the connection
 * has dropped, after which another gap comes if gaps are allowed. */
PGEV_API const char *pgev_stream_snapshot(const pgev_stream *stream);
/* Gives up that snapshot and its slot, as when a table was rewritten before it could be locked. The
 * stream reconnects, and a gap brings another; one that allows no gap ends with `gap`. */
PGEV_API void pgev_stream_discard_snapshot(pgev_stream *stream);
/* Text that stands for all that was taken up to the last whole transaction, or gap, and that holds
 * across failovers. Valid until it is next asked for. */
PGEV_API const char *pgev_stream_position(pgev_stream *stream);
/* Whether more is to come of the transaction whose change was last taken. If that is cut short,
 * this turns false and waits end, ahead of the gap: the new slot waits for open transactions. */
PGEV_API bool pgev_stream_in_transaction(const pgev_stream *stream);

/* The next change, valid until the next take or the stream is freed; NULL when there is none yet.
 * Until changes are taken, the server is held back. */
PGEV_API const pgev_row_change *pgev_stream_take(pgev_stream *stream);
/* Says that all that was taken has been handled. The server may then forget the transactions whose
 * last change is among that. */
PGEV_API void pgev_stream_confirm(pgev_stream *stream);
/* Ends when there may be a change to take, or fails with what ended the stream. It has no timeout
 * unless one is given. */
PGEV_API pgev_call *pgev_stream_wait(pgev_stream *stream, const pgev_options *options);

/* Ends it, and keeps a named slot. Its waits fail with `closed`. It can be repeated. */
PGEV_API void pgev_stream_close(pgev_stream *stream);
/* Closes it if it is open, and removes its slot. The stream may be freed meanwhile. */
PGEV_API pgev_call *pgev_stream_drop(pgev_stream *stream, const pgev_options *options);
/* Closes it too. NULL is allowed. */
PGEV_API void pgev_stream_free(pgev_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
