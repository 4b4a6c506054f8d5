/* Errors in the terms of the SQL that the user wrote, with what to write instead. */
#ifndef PGEV_STATEMENT_EXPLAIN_H
#define PGEV_STATEMENT_EXPLAIN_H

#include "base/buf.h"
#include "statement/cache.h"

/* Takes cause, the codec's refusal of the value for the parameter at index. */
pgev_error *explain_refused_value(const stmt *st, size_t index, const pgev_value *value,
                                  pgev_error *cause);
/* For a statement that has a scan.sort_key. The server would take it, and not sort. */
pgev_error *explain_sort_key(const stmt *st);
/* If the server's error concerns a placeholder, writes a better message. Its position is in
 * st->sql. */
void explain_server_error(buf *message, const stmt *st, const pgev_error *error);

#endif
