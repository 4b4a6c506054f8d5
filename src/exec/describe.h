/* Finds out which types a call's parameters and results have. Most of this is for the exclusive
 * call. */
#ifndef PGEV_EXEC_DESCRIBE_H
#define PGEV_EXEC_DESCRIBE_H

#include "server/server.h"

enum {
    DESCRIBE_AT_ONCE = 64,
    /* libpq 15.18 hangs up on a description of more. */
    MOST_DESCRIBED_PARAMS = 7498
};

typedef struct describer {
    buf unknown_types; /* their oids, as an array literal that is still open */
    size_t trusted;    /* the parts before this have statements that this session may trust */
    /* The batch: parts whose statements the server must be asked about. */
    size_t count, parts[DESCRIBE_AT_ONCE];
    unsigned trials[DESCRIBE_AT_ONCE]; /* of each variant, when it was sent */
    double asked;
    bool in_savepoint;
} describer;

/* As a call starts. */
void describe_restart(server *s);
void describer_free(describer *d);

/* Gives the part a statement that this session may trust, and notes what is unknown of it. Fails
 * only when memory ran out. The parts from first up to it have been considered. */
pgev_error *describe_consider(server *s, size_t first, size_t index);
size_t describe_batch_size(const server *s);
void describe_send(server *s);
/* Whether the batch failed only for the types that its numbers and booleans were given, so that
 * another may do better. If so, this has sent what undoes the failure, if anything must. */
bool describe_survives(server *s, const segment_error *f);
/* Ends the batch, and gives the part to consider next: its first, which may now need a variant. */
size_t describe_end_batch(server *s);
void describe_consider_results(server *s);

/* For a call in a pipeline: asks for the part's types, unless they need a search. */
bool describe_may_have_company(const stmt *st);
void describe_in_company(server *s, pgev_call *call, size_t index);

bool describe_lacks_types(const server *s);
void describe_send_lookup(server *s);

#endif
