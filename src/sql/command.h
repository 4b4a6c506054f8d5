/* What a statement's first words say about it. */
#ifndef PGEV_SQL_COMMAND_H
#define PGEV_SQL_COMMAND_H

#include "sql/scan.h"
#include "sql/token.h"

typedef struct sql_traits {
    unsigned flags;
    const char *refusal;
} sql_traits;

sql_traits command_traits(const token *first);
/* Whether the statement defines a routine or a prepared statement, and so owns any $n in it. */
bool command_defines_parameters(const token *first);

#endif
