#include "statement/proof.h"

enum {
    /* An inspection takes milliseconds, which a text that is used once or twice would not repay. */
    USES_BEFORE_INSPECTION = 3,
    MOST_USES_BETWEEN_TRIES = 10000
};

void proof_init(proof *p) {
    *p = (proof){.due_after = USES_BEFORE_INSPECTION};
    list_init(&p->link);
}

void proof_free(proof *p) {
    list_remove(&p->link);
    if (p->reach)
        reach_leave(p->reach);
}

void proof_note_use(proof *p, list *due) {
    if (!p->reach && ++p->uses == p->due_after)
        list_append(due, &p->link);
}

void proof_leave_list(proof *p) {
    list_remove(&p->link);
}

void proof_set(proof *p, reach *r, const classification *found, double now) {
    reach_join(r);
    p->reach = r;
    p->class = found->class;
    p->changes_session = found->changes_session;
    p->inspected = now;
}

void proof_postpone(proof *p) {
    p->uses = 0;
    p->due_after *= p->due_after < MOST_USES_BETWEEN_TRIES ? 4 : 1;
}
