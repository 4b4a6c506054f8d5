/* Finds the words by which a time's text names the present: now, today, tomorrow and yesterday. */
#ifndef PGEV_SQL_PRESENT_H
#define PGEV_SQL_PRESENT_H

#include "base/buf.h"
#include "sql/token.h"

/* The tokens on either side may continue the string, or change its escapes. */
bool string_names_the_present(const token *string, const token *last, const token *next);
/* Writes sql with a word that is no time in the place of each such string. If the server can parse
 * that, it reads none of them as a time. */
void sql_write_timeless(buf *out, const char *sql);

#endif
