/* All that a statement can reach, as the catalog had it at one moment, and the means to see that it
 * has not changed since. Statements on the same objects share one. */
#ifndef PGEV_CATALOG_REACH_H
#define PGEV_CATALOG_REACH_H

#include "base/list.h"
#include "catalog/oid_set.h"
#include "catalog/queries.h"

typedef struct reach {
    list link; /* on the cache's list */
    size_t references;
    size_t statements; /* those of the references that statements hold */
    oid_set relations;
    buf text; /* what the next two point into */
    /* The parameters of SHAPE_CHECK and FULL_CHECK. */
    const char *shape[SHAPE_PARAMS + 1], *full[FULL_PARAMS + 1];
    const char *sentinel; /* its SQL; NULL if none would see every change */
    unsigned trips;       /* how often a sentinel on its relations has failed */
    double tripped;       /* when one last did */
    double checked;       /* when the full stamp was last found to hold */
} reach;

/* What a walk found. */
typedef struct reach_parts {
    const oid_set *sets; /* FULL_PARAMS of them */
    const char *shape_stamp, *full_stamp;
    const char *references; /* calls of its functions, with commas between; NULL for no sentinel */
} reach_parts;

/* One of `known` that is the same, or a new one there. Gives a reference, or NULL with no memory.
 */
reach *reach_get(list *known, const reach_parts *parts, double now);
reach *reach_retain(reach *r);
void reach_release(reach *r);
/* A statement takes over a reference; gives it up. */
void reach_join(reach *r);
void reach_leave(reach *r);

void reach_note_checked(reach *r, double now);
/* Its sentinel has failed. So will all others on those relations, unless they are made anew. */
void reach_note_trip(reach *r, const list *known, double now);
void reach_give_up_sentinel(reach *r);

#endif
