/* What a pool knows of each SQL text, for all of its connections. Once it is full, a new text is on
 * probation, and takes a regular's place only by being used more. So one-off texts evict nothing.
 */
#ifndef PGEV_STATEMENT_CACHE_H
#define PGEV_STATEMENT_CACHE_H

#include "statement/stmt.h"

typedef struct cache {
    scope *own, *by_settings;
    size_t scopes_in_use; /* when they were last counted */
    /* Each has up to `capacity` statements, with the least recently used first. */
    list regulars, probation;
    size_t capacity, regular_count, probation_count, text_bytes;
    uint64_t next_id, uses;
    uint64_t flushes;
    double suspected;   /* a check of names counts only if it came after this */
    list due;           /* scopes whose mirrors need an inspection */
    uint64_t due_since; /* the count of uses when the first of them fell due */
    stmt *on_trial;     /* one whose literals the server should be asked about; see sql/present.h */
    bool recalls_sequences; /* some statement has been found to reach currval or lastval */
} cache;

bool cache_init(cache *c, size_t capacity);
void cache_free(cache *c);
/* Forgets every statement, and all that it knew of the catalog. */
void cache_flush(cache *c);
void cache_suspect(cache *c, double now);
/* The scope for a call's settings, which lasts until the next is asked for. NULL with no memory. */
scope *cache_scope(cache *c, const call_settings *settings);
/* These give a reference, or return an error. */
pgev_error *cache_get(cache *c, scope *where, const char *sql, sql_style style, stmt **found);
/* A variant's key starts with the plain statement's SQL, and has a NUL after its size. */
pgev_error *cache_get_variant(cache *c, stmt *plain, const char *key, size_t size, stmt **found);
/* Marks it stale. */
void cache_drop(cache *c, stmt *s);
/* Drops the entry for described's text, if it has other parameter types. */
void cache_compare(cache *c, const stmt *described);
/* Counts a call of a plain statement. True if that is its first since it came into the cache. */
bool cache_note_use(cache *c, stmt *s);
/* That of the cached statement with its text, or NULL. */
tally *cache_tally(stmt *s);
/* Gives it a proof if the mirror has all that it needs. If `wanted`, what the mirror lacks counts
 * towards an inspection. */
void cache_prove(cache *c, stmt *s, bool wanted);

/* It would be prepared, but for a literal that may be a time. */
void cache_want_trial(cache *c, stmt *s);
/* A check has failed there, so no proof holds until an inspection has found what changed. */
void cache_doubt(cache *c, scope *where);
/* These give a reference to the next that is due for an inspection, or NULL. */
scope *cache_take_due(cache *c);
stmt *cache_take_trial(cache *c);
/* An id that no statement or scope has. */
uint64_t cache_spare_id(cache *c);

static inline bool cache_needs_inspection(const cache *c) {
    return !list_empty(&c->due) || c->on_trial;
}

#endif
