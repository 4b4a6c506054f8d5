/* Runs a call that has a connection to itself: it describes the statements, learns their types,
 * encodes every parameter and only then sends, a slice at a time. */
#ifndef PGEV_POOL_SOLO_H
#define PGEV_POOL_SOLO_H

#include "pool/wire.h"

typedef enum solo_phase {
    SOLO_DESCRIBE,
    SOLO_ENCODE,
    SOLO_SEND,
    SOLO_SENT
} solo_phase;

/* A batch whose DDL changes what its later parts mean goes in several stages. */
typedef struct solo {
    solo_phase phase;
    size_t first, next, end; /* the parts of this stage */
    size_t offset;           /* in the slot's encoded parameters */
    bool waiting;            /* for a segment's end */
    bool inside;             /* a transaction that is not the call's own */
    bool wrapped;            /* in a BEGIN and a COMMIT of its own */
} solo;

/* For a call_kind. */
void solo_start(pgev_call *call, slot *s);
void solo_resume(pgev_call *call, slot *s);
/* For a call_kind's send: enters the session, then runs go once nothing is in flight. */
void solo_enter_plain(slot *s, int timeout, segment_end *go);
/* Whether the segment failed or the caller has left. If so, the call has been dealt with. */
bool solo_stopped(slot *s, const fault *f);

#endif
