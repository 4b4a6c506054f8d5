/* Sends several callers' statements at once, under the guard. read_group.c and write_chain.c say
 * how. The rest of this file is what the two have in common. */
#ifndef PGEV_EXEC_PIPELINE_H
#define PGEV_EXEC_PIPELINE_H

#include "server/server.h"

typedef struct chain_progress {
    size_t since_deadline; /* statements that have been sent since the last deadline */
    size_t committed; /* the connection's first calls, which have committed and wait to be told */
} chain_progress;

/* Takes the calls off the list. */
void pipeline_send(server *s, pipeline_kind kind, list *calls, double now);

/* These are given calls whose parameters have been encoded, and at least one. */
void read_group_send(server *s, list *calls, double now);
void write_chain_send(server *s, list *calls, double now);
void group_commit_send(server *s, list *calls, double now);

void pipeline_verify(server *s, pgev_call *call, double now);
void pipeline_verify_all(server *s, const list *calls, double now);
void pipeline_attach(server *s, pgev_call *call, bool merged, double now);
/* end is given the segment's number. */
void pipeline_sync(server *s, segment_end *end);

/* The first call on the connection, if it is of this segment; else NULL. */
pgev_call *pipeline_first_of(const server *s, size_t segment);
/* Deals with the segment's calls after a failure that is no statement's own. False if it is one's.
 */
bool pipeline_failed_by_itself(server *s, size_t segment, const segment_error *f);
/* Puts back the segment's calls, none of which has had any effect. stalled is the reach of the call
 * that held them up, or NULL. */
void pipeline_requeue(server *s, size_t segment, const reach *stalled);
/* At the end of each segment. */
void pipeline_check_target(server *s);

#endif
