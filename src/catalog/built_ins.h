/* Judges the functions that have no body to read, wherever they are called: in a statement, in a
 * function's body or in a stored tree. */
#ifndef PGEV_CATALOG_BUILT_INS_H
#define PGEV_CATALOG_BUILT_INS_H

#include "sql/effects.h"

/* Keeps of a call's arguments the bits that built_in_effects needs. */
unsigned built_in_arguments(const call_arguments *arguments);
/* volatility and parallel are pg_proc's. */
unsigned built_in_effects(const char *name, char volatility, char parallel, bool is_core,
                          unsigned arguments);

#endif
