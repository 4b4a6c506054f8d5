/* Decides what the end of a segment means for a call: its result, its error, or another run. Each
 * function takes the call off its slot. */
#ifndef PGEV_POOL_OUTCOME_H
#define PGEV_POOL_OUTCOME_H

#include "pool/slot.h"

/* The server's time for each statement of the segment that just ended, and that began with call. */
double outcome_ms(slot *s, const pgev_call *call, size_t statements);
/* Adds a completed run to its statements' histories. */
void outcome_note_run(const pgev_call *call, double ms);

void outcome_success(pgev_call *call);
/* may_rerun: the failure took nothing with it but the call's own work. */
void outcome_failure(pgev_call *call, const fault *f, bool may_rerun);
/* For a parameter that could not be encoded. Takes error. */
void outcome_unfit(pgev_call *call, size_t index, pgev_error *error, bool may_rerun);
/* Whether the error is the guard's, rather than that of the call's own timeout. */
bool outcome_hit_guard(const slot *s, const fault *f);
/* Whether the error leaves open whether a commit happened. */
bool outcome_is_unknown(const pgev_error *error);
/* For a COMMIT whose tag is ROLLBACK. The call stays on its slot. */
void outcome_rolled_back(pgev_call *call);
/* Runs it again, by itself. */
void outcome_rerun(pgev_call *call);

#endif
