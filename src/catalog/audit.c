#include "catalog/audit.h"

#include "base/tuning.h"

enum {
    SLICE_ENTRIES = 128 /* about a millisecond of the server's time */
};

bool audit_list_slice(audit *a, const mirror *m, buf *entries, double now) {
    if (a->slice_sent > 0 && now - a->slice_sent < OVERDUE_MS)
        return false;
    if (a->began <= m->checked)
        *a = (audit){.began = now, .last = m->edition, .slice = a->slice + 1};
    /* The answer to an earlier try may yet come, so a slice never grows. */
    a->slice_end = a->slice_sent > 0 ? a->slice_end : a->last;
    a->slice_sent = now;
    LIST_EACH (node, &m->known) {
        entry *e = OWNER(node, entry, link);
        if (e->edition > a->slice_end)
            break;
        if (e->edition > a->passed)
            entries_add(entries, e);
        if (entries_count(entries) == SLICE_ENTRIES)
            a->slice_end = e->edition;
    }
    return true;
}

void audit_note_passed(audit *a, mirror *m, uint64_t slice) {
    if (slice != a->slice)
        return;
    a->slice++;
    a->slice_sent = 0;
    a->passed = a->slice_end;
    if (a->passed == a->last && !m->doubted)
        mirror_note_checked(m, a->began);
}
