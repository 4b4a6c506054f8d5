/* The SQL with which pgev reads the catalog, from the files in queries/, and its parameters. */
#ifndef PGEV_CATALOG_QUERIES_H
#define PGEV_CATALOG_QUERIES_H

#include "catalog/mirror.h"

enum {
    QUERY_PARAMS = 7
};

extern const char FACTS_QUERY[], STAMPS_QUERY[];
/* Each fails with CHECK_SQLSTATE if a stamp of that kind, or of an earlier one, has changed. */
extern const char *const CHECK_QUERIES[STAMP_KINDS];
#define CHECK_SQLSTATE "42704"
/* Of their parameters, since some of the queries leave some unused. */
extern const Oid QUERY_TYPES[QUERY_PARAMS];

/* Writes the parameters for a query about these entries to text, and points values at them. A check
 * covers the stamps up to that kind. False when memory ran out. */
bool queries_write_params(buf *text, const buf *entries, stamp_kind up_to,
                          const char *values[QUERY_PARAMS]);

/* A sentinel shows, at almost no cost, that nothing has changed since it was parsed. It names every
 * relation and function that a mirror knows, so the server parses it again after a change to any of
 * them, and its literal 'now' then has a new value. Only while that differs from $1 does it check
 * the entries in $2, and give the value. So VACUUM, which also has it parsed again, costs a check
 * and no error. */
void queries_write_sentinel(buf *sql, const mirror *m);
/* Writes its $2 to text. NULL when memory ran out. */
const char *queries_write_sentinel_param(buf *text, const buf *entries);

#endif
