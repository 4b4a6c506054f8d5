#include "call/maybe_applied.h"

#include "base/error.h"

void maybe_applied_sent(pgev_call *call) {
    call->maybe_applied = !call->in_transaction || call->kind->commits;
}

/* CALL, DO and VACUUM may commit some work and then fail, and so may a script with its own COMMIT.
 * A batch is wrapped in a transaction, which forbids that. */
static bool commits_midway(const pgev_call *call) {
    return (call->sql_flags & SQL_COMMITS && call->count <= 1) ||
           (call->sql_flags & SQL_TRANSACTION && call->count == 0);
}

/* A pooler reports the loss of its own server connection as class 08. 40003 is "completion
 * unknown". */
static bool leaves_outcome_open(const pgev_error *error) {
    return error_is(error, "08") || error_is(error, "40003");
}

void maybe_applied_failed(pgev_call *call, const pgev_error *error, bool may_have_completed) {
    /* A cancel that lands in a commit is reported after that has succeeded. */
    bool late_cancel = may_have_completed && error_is(error, "57014");
    call->maybe_applied &= call->state == CALL_RESOLVING || commits_midway(call) || late_cancel ||
                           leaves_outcome_open(error);
}

void maybe_applied_rolled_back(pgev_call *call) {
    call->maybe_applied = false;
}

void maybe_applied_inherit(pgev_call *call, const pgev_error *cause) {
    call->maybe_applied |= cause->maybe_applied;
}
