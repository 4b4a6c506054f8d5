/* Refuses SQL that may not run where its call would, such as a SET on a shared connection. */
#ifndef PGEV_API_SCREEN_H
#define PGEV_API_SCREEN_H

#include "call/call.h"

/* Adds the scan's flags to the call's. Returns NULL, or a misuse error for pool_submit. */
pgev_error *screen_statement(pgev_call *call, const sql_scan *scan);
/* Likewise for SQL that is sent as it is. */
pgev_error *screen_verbatim(pgev_call *call, const char *sql);
/* The same, and it writes the SQL to copy. */
pgev_error *screen_text(pgev_call *call, const char *sql, buf *copy);

#endif
