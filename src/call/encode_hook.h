/* Gives a call's values to the pool's encode hook. The hook is the user's code, and may end the
 * call, its lease or the pool. So it runs only before the call is submitted, or in a loop task of
 * its own (see exec/hook_turn.h), and never while a connection is being written to. */
#ifndef PGEV_CALL_ENCODE_HOOK_H
#define PGEV_CALL_ENCODE_HOOK_H

#include "call/call.h"

/* An empty one that asks the pool's hook. */
translation encode_hook_translation(context *ctx);
/* Whether the part's statement is described, and has a type that the hook must be asked about. */
bool encode_hook_is_due(const pgev_call *call, size_t index);
/* Translates those of the parts from first to end for which that is due, for one slice of time. */
void encode_hook_run(pgev_call *call, size_t first, size_t end);

#endif
