/* Decides whether a call may have committed. "Never twice" rests on this: such a call is not sent
 * again, and its error says so. Other modules only report what happened. */
#ifndef PGEV_CALL_MAYBE_APPLIED_H
#define PGEV_CALL_MAYBE_APPLIED_H

#include "call/call.h"

/* The server has been sent all that it needs to finish the call. */
void maybe_applied_sent(pgev_call *call);
/* The server answered with error. may_have_completed: it had run a command to its end by then. */
void maybe_applied_failed(pgev_call *call, const pgev_error *error, bool may_have_completed);
/* The server has shown that it undid the call, or never began it. */
void maybe_applied_rolled_back(pgev_call *call);
/* It fails for a reason that is not its own, such as a fork. */
void maybe_applied_inherit(pgev_call *call, const pgev_error *cause);

#endif
