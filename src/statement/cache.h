/* What a pool knows of each SQL text: one LRU for all of its connections. */
#ifndef PGEV_STATEMENT_CACHE_H
#define PGEV_STATEMENT_CACHE_H

#include <libpq-fe.h>
#include <uthash.h>

#include "base/list.h"
#include "sql/scan.h"
#include "statement/history.h"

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
    char name[STMT_NAME_SIZE];
    double described, expires;
    history history;
    bool cleared;       /* it may share a transaction with other callers' reads */
    double group_after; /* until then it is neither grouped nor examined for that */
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
    uint32_t prefix;               /* makes names unlike any other pool's */
    char own_name[STMT_NAME_SIZE]; /* for the one statement that the driver prepares for itself */
} cache;

bool cache_init(cache *c, size_t capacity);
void cache_free(cache *c);
void cache_flush(cache *c);
/* Gives a reference, or returns an error. */
pgev_error *cache_get(cache *c, const char *sql, sql_style style, double now, stmt **found);
/* The same for a key that starts with the SQL, and has a NUL after its size. */
pgev_error *cache_get_keyed(cache *c, const char *key, size_t size, sql_style style, double now,
                            stmt **found);
/* Marks it stale. */
void cache_drop(cache *c, stmt *s);
/* Drops the entry for described's text, if it has other parameter types. */
void cache_compare(cache *c, const stmt *described);
/* An id that no statement has, for a name that is used once. */
uint64_t cache_spare_id(cache *c);
void cache_name(const cache *c, uint64_t id, char name[STMT_NAME_SIZE]);

/* One that no other call shares. */
pgev_error *stmt_new(const char *sql, sql_style style, stmt **made);
pgev_error *stmt_new_keyed(const char *key, size_t size, sql_style style, stmt **made);
void stmt_release(stmt *s);
/* Takes types, which the server has just inferred for its parameters. */
void stmt_describe(stmt *s, Oid *types, double now);
/* Says whether its reads may share a transaction with those of other callers. */
void stmt_clear_for_groups(stmt *s, bool cleared);
void stmt_keep_from_groups(stmt *s, double until);

static inline stmt *stmt_retain(stmt *s) {
    s->references++;
    return s;
}

static inline bool stmt_described(const stmt *s) {
    return s->types || s->scan.count == 0;
}

static inline const char *stmt_text(const stmt *s) {
    return s->scan.text ? s->scan.text : s->sql;
}

#endif
