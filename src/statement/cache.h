/* What a pool knows of each SQL text: one LRU for all of its connections. */
#ifndef PGEV_STATEMENT_CACHE_H
#define PGEV_STATEMENT_CACHE_H

#include <libpq-fe.h>
#include <uthash.h>

#include "base/list.h"
#include "sql/scan.h"
#include "statement/history.h"
#include "statement/merged.h"
#include "statement/proof.h"

enum {
    STMT_NAME_SIZE = 32
};

/* One SQL text. It is reference-counted, since calls may hold it after the cache has dropped it. */
typedef struct stmt {
    UT_hash_handle hh;
    list lru;
    size_t references;
    sql_scan scan;
    sql_style style;
    Oid *types; /* of its parameters; once set, never changed */
    bool cached;
    bool stale;   /* its types may be wrong: look the text up again */
    size_t place; /* while cached, its index in each connection's table of prepared statements */
    uint64_t id;
    char names[2][STMT_NAME_SIZE]; /* its own, and that of its merged form */
    double described, confirmed;   /* when the server was asked for its types, first and last */
    history history;
    proof proof;
    merged_form merged;
    /* See literals.h. A variant has a search, and more of its key after the SQL's NUL. */
    unsigned char *open;
    struct literal_search *search;
    size_t key_size;
    char sql[];
} stmt;

typedef struct cache {
    stmt *by_text[SQL_VERBATIM + 1];
    list lru;
    stmt **places;
    size_t capacity, count, next_place;
    uint64_t next_id, drops;
    list reaches;                         /* of its statements */
    list due;                             /* proofs of the statements that wait to be inspected */
    char prefix[sizeof "pgev_00000000_"]; /* makes names unlike any other pool's */
} cache;

bool cache_init(cache *c, size_t capacity);
void cache_free(cache *c);
void cache_flush(cache *c);
/* Gives a reference, or returns an error. */
pgev_error *cache_get(cache *c, const char *sql, sql_style style, stmt **found);
/* The same for a key that starts with the SQL, and has a NUL after its size. */
pgev_error *cache_get_keyed(cache *c, const char *key, size_t size, sql_style style, stmt **found);
/* Marks it stale. */
void cache_drop(cache *c, stmt *s);
/* Drops the entry for described's text, if it has other parameter types. */
void cache_compare(cache *c, const stmt *described);
/* Drops the statements that have this reach. */
void cache_drop_reach(cache *c, const reach *r);
/* Counts a run of a statement that has no class yet. */
void cache_note_use(cache *c, stmt *s);
/* Gives a reference to a statement that is due to be inspected, or NULL. */
stmt *cache_take_due(cache *c);
/* An id that no statement has, for a name that is used once. */
uint64_t cache_spare_id(cache *c);
void cache_name(const cache *c, uint64_t id, bool merged, char name[STMT_NAME_SIZE]);

/* One that no other call shares. */
pgev_error *stmt_new(const char *sql, sql_style style, stmt **made);
pgev_error *stmt_new_keyed(const char *key, size_t size, sql_style style, stmt **made);
void stmt_release(stmt *s);
/* Takes types, which the server inferred for its parameters when asked at that time. */
void stmt_describe(stmt *s, Oid *types, double asked);
/* The server has given the same types again, when asked at that time. */
void stmt_confirm(stmt *s, double asked);

/* Once it has left the cache, nothing would drop a proof that a schema change has outdated. */
static inline bool stmt_is_stale(const stmt *s) {
    return s->stale || (!s->cached && s->proof.reach);
}

static inline stmt *stmt_retain(stmt *s) {
    s->references++;
    return s;
}

static inline bool stmt_described(const stmt *s) {
    return s->types || s->scan.count == 0;
}

/* Whether verifying its reach shows that its types and its class still hold. */
static inline bool stmt_is_proven(const stmt *s) {
    return s->proof.reach && (s->scan.count == 0 || s->confirmed >= s->proof.inspected);
}

static inline stmt_class stmt_class_of(const stmt *s) {
    return stmt_is_proven(s) ? s->proof.class : CLASS_UNKNOWN;
}

static inline const char *stmt_text(const stmt *s) {
    return s->scan.text ? s->scan.text : s->sql;
}

#endif
