/* Writes text into SQL so that it stays text. */
#ifndef PGEV_SQL_QUOTE_H
#define PGEV_SQL_QUOTE_H

#include "base/buf.h"

void sql_quote_identifier(buf *out, const char *name);
/* Right whatever standard_conforming_strings is. */
void sql_quote_literal(buf *out, const char *text);

#endif
