/* Decides what the end of a segment means for a call: its result, its error, or another run. Each
 * function takes the call off its connection. */
#ifndef PGEV_EXEC_OUTCOME_H
#define PGEV_EXEC_OUTCOME_H

#include "server/server.h"

/* Adds a completed run to its statements' histories. */
void outcome_note_run(const pgev_call *call, double ms);
/* Likewise for a call that had the segment to itself, unless the guard cut that short. */
void outcome_time_run(server *s, const pgev_call *call, const segment_error *f);

void outcome_success(pgev_call *call);
/* may_rerun: the failure took nothing with it but the call's own work. */
void outcome_failure(pgev_call *call, const segment_error *f, bool may_rerun);
/* For a failure of a step that it shared with others. */
void outcome_not_its_fault(pgev_call *call, const segment_error *f);
/* For a parameter that could not be encoded. Takes error. */
void outcome_unfit(pgev_call *call, size_t index, pgev_error *error, bool may_rerun);
/* Whether the error is the guard's, rather than that of the call's own timeout. */
bool outcome_hit_guard(const server *s, const segment_error *f);
/* Runs it again, by itself. */
void outcome_rerun(pgev_call *call);

#endif
