/* Where the placeholders stand in SQL that has them as $n. */
#ifndef PGEV_SQL_PLACEHOLDER_H
#define PGEV_SQL_PLACEHOLDER_H

#include "pgev.h"

enum {
    /* Its type may be the server's guess: it is not cast, assigned, or compared with a column. */
    USE_FREE = 1,
    USE_FACTOR = 2,      /* beside * or /, or in parentheses in a statement that divides */
    USE_ARGUMENT = 4,    /* a function's only one */
    USE_IN = 8,          /* all that is in IN (...) */
    USE_SORT_KEY = 16,   /* a whole item of ORDER BY */
    USE_SUBTRAHEND = 32, /* all that follows a minus */
    USE_TYPED = 64       /* cast, or a whole item of INSERT's VALUES */
};

/* Adds to uses[n - 1] each use of $n, for n up to count. */
void placeholder_find_uses(const char *text, unsigned char *uses, size_t count);
/* Where an error's position is: the server counts characters, from 1. */
const char *placeholder_character(const char *text, int position);
/* Of the placeholders whose marks[n - 1] is mark, the index of the one that an error at this
 * character most likely concerns. count if there is none. */
size_t placeholder_nearest(const char *text, int position, const unsigned char *marks,
                           unsigned char mark, size_t count);
/* The index of the placeholder whose type the server says that it cannot tell; else SIZE_MAX. */
size_t placeholder_untyped(const pgev_error *error);

#endif
