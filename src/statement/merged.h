/* The form of a plain read that serves many calls at once, and whether to use it. */
#ifndef PGEV_STATEMENT_MERGED_H
#define PGEV_STATEMENT_MERGED_H

#include "catalog/walk.h"

typedef enum merge_state {
    MERGE_UNWRITTEN,
    MERGE_NEVER,
    /* The merged form cannot be planned for its values, as with LIKE ?. So it waits until the
     * server has stopped doing that for the statement itself. */
    MERGE_AWAITING_GENERIC_PLAN,
    MERGE_READY
} merge_state;

typedef struct merged_form {
    merge_state state;
    const char *obstacle; /* a constant: why it is never used, or why it last paused */
    char *text;
    Oid *types;      /* of its array parameters */
    double after;    /* it is not used, nor its plan asked about, until then */
    double pause_ms; /* how long the next pause lasts */
    uint8_t slower;  /* a bit for each recent run: it took longer than unmerged calls would */
} merged_form;

/* For a plain read with these parameter types, and that reach in that mirror. */
void merged_init(merged_form *m, const char *sql, const Oid *types, size_t count, const reach *r,
                 const mirror *catalog);
void merged_free(merged_form *m);
void merged_give_up(merged_form *m, const char *why);
void merged_note_generic_plan(merged_form *m);
/* Leaves it alone for a while, and for longer each time. */
void merged_pause(merged_form *m, const char *why, double now);
void merged_note_run(merged_form *m, bool slower, double now);
/* NULL if it is in use. */
const char *merged_obstacle(const merged_form *m, double now);

static inline bool merged_is_ready(const merged_form *m, double now) {
    return m->state == MERGE_READY && now >= m->after;
}

#endif
