/* Finds the words by which a time's text names the present: now, today, tomorrow and yesterday. */
#ifndef PGEV_SQL_PRESENT_H
#define PGEV_SQL_PRESENT_H

#include "sql/token.h"

/* next is the token after the string, which may continue it or change its escape character. */
bool string_names_the_present(const token *string, const token *next, bool has_unicode_escapes);

#endif
