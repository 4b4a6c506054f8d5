/* Learns from its words what SQL may do. */
#ifndef PGEV_SQL_CLASSIFY_H
#define PGEV_SQL_CLASSIFY_H

#include "sql/scan.h"

/* Sets scan's flags and refusal. False when memory ran out. */
bool sql_classify(const char *sql, sql_scan *scan);
/* Where the first statement starts that follows a COMMIT or a ROLLBACK; else the end of sql. */
const char *sql_next_transaction(const char *sql);

#endif
