/* What a call that has ended leaves for its user to see. */
#ifndef PGEV_CALL_REPORT_H
#define PGEV_CALL_REPORT_H

#include "call/call.h"

/* Adds it to its statements' tallies, and logs it if it was slow. */
void report_call(const pgev_call *call, logger *l);
/* It is about to run again. */
void report_rerun(const pgev_call *call);

#endif
