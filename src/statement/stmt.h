/* One SQL text, and what is known of it. It is reference-counted, since calls may hold it after the
 * cache has dropped it. */
#ifndef PGEV_STATEMENT_STMT_H
#define PGEV_STATEMENT_STMT_H

#include "statement/history.h"
#include "statement/merged.h"
#include "statement/proof.h"
#include "statement/scope.h"

enum {
    /* From this use on a text is worth preparing, and may take another's place in the cache. */
    USES_OF_A_REGULAR = 3,
    STMT_LANES = 3
};

/* What db:statements shows. */
typedef struct tally {
    int64_t calls, merged, reruns, errors;
    double total_ms;
} tally;

typedef struct stmt {
    UT_hash_handle hh;
    list link; /* on one of the cache's lists; for a variant, on its plain statement's */
    size_t references;
    scope *scope;
    sql_scan scan;
    sql_style style;
    Oid *types;  /* of its parameters; once set, never changed */
    bool cached; /* else it is one call's own, or has been evicted */
    bool on_probation;
    bool stale;                         /* its types may be wrong: look the text up again */
    bool may_read_the_clock, had_trial; /* by a literal such as 'now'; see sql/present.h */
    uint64_t id;
    uint64_t uses, first_used, last_used; /* the last two are by the cache's count of uses */
    uint64_t walked;                      /* its mirror's edition at the last try for a proof */
    double described, confirmed; /* when the server was asked for its types, first and last */
    proof *proof;                /* NULL until the mirror has all that it reaches */
    history history;
    tally tally;
    merged_form merged;
    pgev_call *lanes[STMT_LANES]; /* for call/queue.c */
    /* See literals.h. A variant has a search, and more of its key after the SQL's NUL. */
    unsigned char *open;
    struct literal_search *search;
    struct stmt *plain; /* while a variant is cached */
    list variants;
    size_t key_size;
    char sql[];
} stmt;

/* One that no other call shares. The key is the SQL, or starts with it; a NUL follows its size. */
pgev_error *stmt_new(scope *where, const char *sql, sql_style style, stmt **made);
pgev_error *stmt_new_with_key(scope *where, const char *key, size_t size, sql_style style,
                              stmt **made);
void stmt_release(stmt *s);
/* Takes types, which the server inferred for its parameters when asked at that time. */
void stmt_describe(stmt *s, Oid *types, double asked);
/* The server has given the same types again, when asked at that time. */
void stmt_confirm(stmt *s, double asked);
/* The server reads none of its literals as a time. */
void stmt_note_timeless(stmt *s);
/* As far as is known. */
bool stmt_shares_a_table(const stmt *a, const stmt *b);
/* For a plain read that is proven: its merged form, which is written when it is first asked for. */
merged_form *stmt_merged_form(stmt *s);

static inline stmt *stmt_retain(stmt *s) {
    s->references++;
    return s;
}

static inline bool stmt_is_stale(const stmt *s) {
    return s->stale || (s->proof && proof_is_outdated(s->proof, &s->scope->mirror));
}

/* Whether verifying its reach shows that its types and its class still hold. Only a description
 * that is younger than the reach is covered by its stamps. */
static inline bool stmt_is_proven(const stmt *s) {
    return s->proof && s->proof->reach.is_whole &&
           (s->scan.count == 0 || s->confirmed >= s->proof->reach.read);
}

static inline stmt_class stmt_class_of(const stmt *s) {
    return stmt_is_proven(s) ? s->proof->reach.class : CLASS_UNKNOWN;
}

static inline bool stmt_is_known_to_lock_rows(const stmt *s) {
    return stmt_class_of(s) >= CLASS_UNDOABLE &&
           s->proof->reach.effects & (EFFECT_WRITES | EFFECT_LOCKS_ROWS);
}

static inline const char *stmt_text(const stmt *s) {
    return s->scan.text ? s->scan.text : s->sql;
}

#endif
