/* Pairs each result from a connection with the step that asked for it. The steps up to a Sync are a
 * segment: outside a transaction, the server commits or rolls back each as one. */
#ifndef PGEV_POOL_WIRE_H
#define PGEV_POOL_WIRE_H

#include "pool/call.h"

/* For a step of a call that belongs to none of its parts. */
#define NO_PART SIZE_MAX

/* A segment's first error. */
typedef struct fault {
    pgev_error *error; /* NULL if there was none */
    pgev_call *call;   /* NULL for a command of the driver's own, and at the Sync */
    size_t index;
    bool at_sync;
    bool replanned; /* a prepared statement's result type has changed */
} fault;

typedef struct step step;
/* *result is NULL if the step failed or was skipped. To keep it, set it to NULL. */
typedef void step_reader(slot *s, const step *asked, PGresult **result);
typedef void segment_end(slot *s, size_t index, const fault *f);

struct step {
    step_reader *read;
    segment_end *end;
    pgev_call *call;
    size_t index;
};

typedef struct wire {
    step *ring;
    size_t capacity, first, count;
    size_t segments; /* sent, and not yet answered */
    uint64_t synced; /* the number of the segment that is being sent */
    fault fault;
    const stmt *unnamed; /* what the unnamed statement is, if this segment set it */
} wire;

/* Follows each conn_query and its kin. read may be NULL. */
void wire_expect(slot *s, step_reader *read, pgev_call *call, size_t index);
void wire_command(slot *s, const char *sql);
/* Sends what was written to sql, and frees it. */
void wire_command_from(slot *s, buf *sql, step_reader *read);
/* end may be NULL. */
void wire_sync(slot *s, segment_end *end, size_t index);
/* For commands of the driver's own, without which the connection is unfit. */
segment_end wire_retire_on_fault;
/* A simple query, as a whole segment. read gets each of its results. */
void wire_plain(slot *s, const char *sql, step_reader *read, segment_end *end);
/* Takes the connection's next result. Returns whether that ended a segment. */
bool wire_take(slot *s, PGresult *result);
/* The call whose result is next, or NULL. */
pgev_call *wire_next_call(const slot *s);
void wire_free(wire *w);

#endif
