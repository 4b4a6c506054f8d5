/* Makes a segment fail, before any of the user's statements runs, if the catalog has changed under
 * them. A check compares stamps, which takes tens of microseconds. Once a check has passed, a
 * sentinel that was prepared before it stands in for it, at almost no cost; see reach.c. */
#ifndef PGEV_SERVER_VERIFY_H
#define PGEV_SERVER_VERIFY_H

#include "server/pending.h"

typedef struct verifier {
    buf watches;     /* one for each reach that the connection has been asked about */
    bool arming_due; /* some sentinel is to be made, or made anew */
} verifier;

/* Sends what verifies the part's statement, unless this segment has it already. needs_class: the
 * statement shares the connection, so its class must still hold, and not only its types. */
void verify_part(server *s, pgev_call *call, size_t index, bool needs_class, double now);
/* After such a step has failed. False if that was for no change, and may well happen again. */
bool verify_note_failure(server *s, const segment_error *f);

/* Prepares sentinels, and drops those that no statement needs, in segments of their own. The
 * session must be in no transaction. */
void verify_arm(server *s);
void verify_forget(server *s);

static inline bool verify_failed(const segment_error *f) {
    return f->error && (f->role == STEP_SENTINEL || f->role == STEP_CHECK);
}

#endif
