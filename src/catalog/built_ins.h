/* The effects of functions that have no body to read. */
#ifndef PGEV_CATALOG_BUILT_INS_H
#define PGEV_CATALOG_BUILT_INS_H

#include <stdbool.h>

/* By its name, and by pg_proc's provolatile and proparallel. */
unsigned built_in_effects(const char *name, char volatility, char parallel, bool is_core);

#endif
