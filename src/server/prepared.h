/* The statements that one connection has prepared: at most statement_cache_size, besides a few of
 * the driver's own. The least recently used makes room for the next. */
#ifndef PGEV_SERVER_PREPARED_H
#define PGEV_SERVER_PREPARED_H

#include "conn/conn.h"
#include "server/pending.h"

enum {
    PREPARED_NAME_SIZE = 32
};

typedef enum result_format {
    FORMAT_UNKNOWN,
    FORMAT_TEXT,
    FORMAT_BINARY
} result_format;

typedef enum own_statement {
    OWN_BEGIN,
    OWN_COMMIT,
    OWN_COMMIT_AND_CHAIN,
    OWN_DEADLINE,
    OWN_FENCE,
    OWN_NO_WRITE,
    OWN_CATCH_UP,
    OWN_SAVEPOINT,
    OWN_RELEASE,
    OWN_FACTS,
    OWN_STAMPS,
    OWN_CHECK, /* one for each stamp_kind */
    OWN_STATEMENTS = OWN_CHECK + STAMP_KINDS
} own_statement;

/* What verify.c keeps of a sentinel. */
typedef struct sentinel {
    uint64_t edition; /* of its mirror */
    char time[8];     /* the value of its 'now' */
    double seen;      /* when that value first came back; 0 before any has */
} sentinel;

/* It stays in memory until all that has been sent with it has been answered. */
typedef struct prepared {
    UT_hash_handle hh;
    list link; /* on one of its table's lists */
    uint64_t key;
    uint64_t segment; /* the one that has its Parse, until that is answered */
    bool confirmed;
    result_format format;
    sentinel sentinel;
    char name[PREPARED_NAME_SIZE];
} prepared;

typedef struct prepared_table {
    prepared *by_key, *own[OWN_STATEMENTS];
    list by_use;      /* those that count towards the limit, the least recently used first */
    list unwanted;    /* they wait for their DEALLOCATE */
    list discarded;   /* steps in flight may point to them */
    size_t count;     /* of by_use */
    uint64_t flushes; /* the cache's, when it last looked */
    uint32_t prefix, names;
} prepared_table;

void prepared_init(server *s);
/* Whether this session can keep statements at all. */
bool prepared_are_possible(const server *s);
void prepared_new_name(server *s, char name[PREPARED_NAME_SIZE]);

/* Sends the Parse of a proven statement or its merged form, as that step, unless it has been sent.
 * NULL if the unnamed statement must serve. */
prepared *prepared_get(server *s, stmt *st, bool merged, step parse);
/* The statement, or the scope's sentinel, if it can be used now; else NULL. */
prepared *prepared_find(server *s, uint64_t id);
/* Replaces the scope's sentinel. NULL if it cannot now. */
prepared *prepared_renew_sentinel(server *s, const scope *where, step parse);
/* A prepared statement's result types cannot change, so its first result decides the format. */
void prepared_note_format(prepared *p, bool binary);

/* How many the backend should have, with the driver's own. */
size_t prepared_total(const server *s);

/* Sends it, as conn_query would. params may be NULL. */
void prepared_send_own(server *s, own_statement which, const conn_params *params);
/* Likewise for other SQL of the driver's own that is sent often. */
void prepared_send_text(server *s, const char *sql, const conn_params *params);
/* Sends it, when nobody reads its result. */
void prepared_command(server *s, own_statement which);

/* Between transactions: deallocates what a flush of the cache has made useless. */
bool prepared_sweep_is_due(const server *s);
void prepared_sweep(server *s);
/* Nothing is in flight. */
void prepared_note_quiet(server *s);
void prepared_forget(server *s);

#endif
