/* Rewrites a read so that one run serves many calls. Each parameter becomes an array, with an
 * element for each call. The result has one more column, last, with the number of each row's call
 * from 1. */
#ifndef PGEV_SQL_MERGE_H
#define PGEV_SQL_MERGE_H

#include "base/buf.h"

enum {
    MOST_MERGED_PARAMS = 32
};

/* sql has $n placeholders, count in all. False if rewriting could change what it gives.
 * *by_equality tells whether each parameter is one side of an =. */
bool sql_write_merged(buf *out, const char *sql, size_t count, bool *by_equality);

#endif
