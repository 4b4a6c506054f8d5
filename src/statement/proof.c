#include "statement/proof.h"

#include <math.h>
#include <stdlib.h>

enum {
    FIRST_DISBELIEF_MS = 1000,
    LONGEST_DISBELIEF_MS = 600000
};

proof *proof_new(mirror *m, const char *sql, unsigned sql_flags, unsigned misses, double now) {
    reach found;
    if (!walk(m, sql, sql_flags, misses, &found))
        return NULL;
    proof *p = malloc(sizeof *p);
    if (p)
        *p = (proof){.references = 1,
                     .reach = found,
                     .valid_from = m->first_edition,
                     .made = now,
                     .disbelief_ms = FIRST_DISBELIEF_MS};
    else
        entries_free(&found.entries);
    return p;
}

proof *proof_retain(proof *p) {
    if (p)
        p->references++;
    return p;
}

void proof_release(proof *p) {
    if (!p || --p->references > 0)
        return;
    entries_free(&p->reach.entries);
    free(p);
}

bool proof_lost_entries(proof *p, const mirror *m) {
    for (size_t i = 0; i < entries_count(&p->reach.entries); i++)
        if (entries_at(&p->reach.entries, i)->changed)
            return true;
    p->valid_from = m->first_edition;
    return false;
}

void proof_note_checked(proof *p, mirror *m, double now) {
    mirror_note_wording(m, p->reach.wording, true);
    p->checked = now;
}

void proof_note_unknown_name(proof *p, mirror *m, double now) {
    mirror_note_wording(m, p->reach.wording, false);
    p->made = now;
}

bool proof_join_list(proof *p, uint64_t mark) {
    bool is_new = p->listed != mark;
    p->listed = mark;
    return is_new;
}

void proof_disbelieve(proof *p, double now) {
    if (now < p->disbelieved_until)
        return;
    p->disbelieved_until = now + p->disbelief_ms;
    p->disbelief_ms = fmin(p->disbelief_ms * 4, LONGEST_DISBELIEF_MS);
}
