/* Sends several callers' statements at once. read_group.c and write_chain.c say how. The rest of
 * this file is what the two have in common. */
#ifndef PGEV_EXEC_PIPELINE_H
#define PGEV_EXEC_PIPELINE_H

#include "server/server.h"

typedef struct chain_progress {
    size_t since_deadline; /* statements that have been sent since the last deadline */
    size_t committed; /* the connection's first calls, which have committed and wait to be told */
    bool is_timed;    /* its first group has been, ahead of its commit */
} chain_progress;

/* Takes the calls off the list. They have been told their role, and whether to trust proofs. */
void pipeline_send(server *s, pipeline_kind kind, bool guarded, list *calls, double now);

/* These are given calls whose parameters have been encoded, and at least one. */
void read_group_send(server *s, list *calls, double now);
void write_chain_send(server *s, list *calls, double now);
void group_commit_send(server *s, list *calls, double now);
/* For fence_probe: puts back the calls behind the first. */
void write_chain_withdraw(server *s);

/* Lists the proofs that the call relies on, or that they all do, for verify_send. */
void pipeline_add_proofs(server *s, const pgev_call *call);
void pipeline_add_all_proofs(server *s, const list *calls);
void pipeline_attach(server *s, pgev_call *call, call_role role, double now);
/* end is given the segment's number. */
void pipeline_sync(server *s, segment_end *end);

/* The first call on the connection, if it is of this segment; else NULL. */
pgev_call *pipeline_first_of(const server *s, size_t segment);
/* Deals with the segment's calls after a failure that is no statement's own. False if it is one's.
 */
bool pipeline_failed_by_itself(server *s, size_t segment, const segment_error *f);
/* Puts a call back that has had no effect; all of the segment's, with these lessons. */
void pipeline_put_back(server *s, pgev_call *call);
void pipeline_requeue(server *s, size_t segment, unsigned lessons);
/* At the end of each segment. */
void pipeline_check_target(server *s);

#endif
