/* Turns the rows of the catalog's queries into entries' facts and stamps. */
#ifndef PGEV_CATALOG_FACTS_H
#define PGEV_CATALOG_FACTS_H

#include "catalog/mirror.h"

/* rows answer FACTS_QUERY about these entries. What they lead to becomes wanted. False when memory
 * ran out. */
bool facts_learn(mirror *m, const buf *entries, const PGresult *rows, int server_version,
                 double now);
/* rows answer STAMPS_QUERY about these entries. Those whose stamps differ leave the mirror. False
 * when memory ran out. */
bool facts_compare(mirror *m, const buf *entries, const PGresult *rows);

#endif
