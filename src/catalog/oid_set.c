#include "catalog/oid_set.h"

/* The first place whose OID is not below this one. */
static size_t place_of(const oid_set *set, Oid oid) {
    size_t low = 0, high = oid_set_count(set);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (oid_set_at(set, middle) < oid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const oid_set *set, size_t place, Oid oid) {
    return place < oid_set_count(set) && oid_set_at(set, place) == oid;
}

bool oid_set_add(oid_set *set, Oid oid) {
    size_t place = place_of(set, oid);
    if (is_at(set, place, oid) || !buf_reserve(&set->items, sizeof oid))
        return false;
    char *at = set->items.data + place * sizeof oid;
    memmove(at + sizeof oid, at, set->items.size - place * sizeof oid);
    memcpy(at, &oid, sizeof oid);
    set->items.size += sizeof oid;
    return true;
}

bool oid_set_overlap(const oid_set *a, const oid_set *b) {
    for (size_t i = 0; i < oid_set_count(a); i++)
        if (is_at(b, place_of(b, oid_set_at(a, i)), oid_set_at(a, i)))
            return true;
    return false;
}

void oid_set_write(const oid_set *set, Oid least, buf *out) {
    buf_byte(out, '{');
    for (size_t first = place_of(set, least), i = first; i < oid_set_count(set); i++)
        buf_printf(out, i > first ? ",%u" : "%u", oid_set_at(set, i));
    buf_append(out, "}", 2);
}
