/* A sorted set of OIDs. All zeros is empty. */
#ifndef PGEV_CATALOG_OID_SET_H
#define PGEV_CATALOG_OID_SET_H

#include <libpq-fe.h>

#include "base/buf.h"

enum {
    FIRST_USER_OID = 16384 /* all below it came with the server */
};

typedef struct oid_set {
    buf items;
} oid_set;

/* False if it was there already, or memory ran out, which sets items.failed. */
bool oid_set_add(oid_set *set, Oid oid);
bool oid_set_overlap(const oid_set *a, const oid_set *b);
/* Appends those from `least` up as an array literal, and its NUL. */
void oid_set_write(const oid_set *set, Oid least, buf *out);

static inline size_t oid_set_count(const oid_set *set) {
    return set->items.size / sizeof(Oid);
}

static inline Oid oid_set_at(const oid_set *set, size_t index) {
    return ((const Oid *)(const void *)set->items.data)[index];
}

#endif
