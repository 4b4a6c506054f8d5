/* One meaning of names. A pool has one scope for its own settings, and one for each role or
 * search_path that calls bring. Each has its own statements, and its own mirror of the catalog. */
#ifndef PGEV_STATEMENT_SCOPE_H
#define PGEV_STATEMENT_SCOPE_H

#include "catalog/audit.h"
#include "config/call_settings.h"
#include "sql/scan.h"

typedef struct scope {
    UT_hash_handle hh;
    list link; /* on the cache's list of those that are due for an inspection */
    size_t references;
    uint64_t id;
    call_settings *settings; /* that make it; NULL for the pool's own */
    mirror mirror;
    audit audit;
    bool unreadable; /* the server will not give it the catalog, so nothing is proven */
    struct stmt *by_text[SQL_VERBATIM + 1];
} scope;

/* NULL when memory ran out. */
scope *scope_new(call_settings *settings, uint64_t id);
scope *scope_retain(scope *s);
void scope_release(scope *s);
void scope_note_unreadable(scope *s);
void scope_forget_catalog(scope *s);

#endif
