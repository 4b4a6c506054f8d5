#include "catalog/entry.h"

#include <stdlib.h>

void entry_release(entry *e) {
    if (--e->references > 0)
        return;
    buf_free(&e->facts);
    buf_free(&e->texts);
    free(e);
}

void entries_add(buf *entries, entry *e) {
    size_t before = entries->size;
    buf_append(entries, &e, sizeof e);
    e->references += entries->size > before;
}

void entries_add_unmarked(buf *entries, const buf *from, uint64_t mark) {
    for (size_t i = 0; i < entries_count(from); i++) {
        entry *e = entries_at(from, i);
        if (e->reached != mark)
            entries_add(entries, e);
        e->reached = mark;
    }
}

void entries_free(buf *entries) {
    for (size_t i = 0; i < entries_count(entries); i++)
        entry_release(entries_at(entries, i));
    buf_free(entries);
}
