/* Compares every stamp of a mirror with the server's, a slice at a time, so that no call waits
 * long for it however large the schema is. Each slice is a check that travels with some segment. */
#ifndef PGEV_CATALOG_AUDIT_H
#define PGEV_CATALOG_AUDIT_H

#include "catalog/mirror.h"

/* Places in the mirror are its entries' editions. */
typedef struct audit {
    double began;    /* it is over once the mirror has been checked since */
    uint64_t last;   /* the newest entry when it began */
    uint64_t passed; /* the stamps up to here have held */
    uint64_t slice;  /* the number of the slice after those */
    uint64_t slice_end;
    double slice_sent; /* 0 if it has not been */
} audit;

/* Lists the next slice, and starts an audit if need be. False while one is likely on its way. */
bool audit_list_slice(audit *a, const mirror *m, buf *entries, double now);
/* That slice's stamps have held. After the last, the mirror counts as checked when it began. */
void audit_note_passed(audit *a, mirror *m, uint64_t slice);

#endif
