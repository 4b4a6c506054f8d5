/* The form of a plain read that serves many calls at once, and whether to use it. */
#ifndef PGEV_STATEMENT_MERGED_H
#define PGEV_STATEMENT_MERGED_H

#include <stdint.h>

#include "catalog/walk.h"

typedef enum merge_state {
    MERGE_NEVER,
    /* The merged form cannot be planned for its values, as with LIKE ?. So it waits until the
     * server has stopped doing that for the statement itself. */
    MERGE_AWAITING_GENERIC_PLAN,
    MERGE_READY
} merge_state;

typedef struct merged_form {
    merge_state state;
    char *text;
    Oid *types;      /* of its array parameters */
    double after;    /* it is not used, nor its plan asked about, until then */
    double pause_ms; /* how long the next pause lasts */
    double ms;       /* a moving average for each call; 0 until it has run */
    uint8_t slower;  /* a bit for each recent run: it took longer than unmerged calls would */
} merged_form;

/* For a plain read with these parameter types, whose walk is done. All zeros is MERGE_NEVER. */
void merged_init(merged_form *m, const char *sql, const Oid *types, size_t count, const walk *w);
void merged_free(merged_form *m);
/* The server refuses it. */
void merged_give_up(merged_form *m);
void merged_note_generic_plan(merged_form *m);
/* Leaves it alone for a while, and for longer each time. */
void merged_pause(merged_form *m, double now);
void merged_note_run(merged_form *m, double ms_each, bool slower, double now);

static inline bool merged_is_ready(const merged_form *m, double now) {
    return m->state == MERGE_READY && now >= m->after;
}

#endif
