/* Sends the waiting calls of one plain read as one statement, and deals out its rows. The server
 * then starts and ends one executor for all of them, which is most of what a read by key costs it.
 */
#ifndef PGEV_EXEC_MERGE_H
#define PGEV_EXEC_MERGE_H

#include "server/server.h"

/* Takes the first of the calls, and all others of its statement, off the list. False, having taken
 * none, if they cannot be merged. */
bool merge_send(server *s, list *calls, bool has_other_statements, double now);
/* Sends a call that has twins, and gives each of them its rows. */
void merge_send_for_twins(server *s, pgev_call *leader, double now);
/* After a segment with no error: one of its merged calls, with its share of the time. */
void merge_note_run(const pgev_call *call, double ms, bool slower, double now);
/* A merged step has failed. Its calls will run unmerged, so that any error is its caller's own. */
void merge_failed(server *s, const segment_error *f);

#endif
