/* Finds all that a statement can reach, and from that its class. It starts from the statement's
 * names, and follows the facts that a mirror has. */
#ifndef PGEV_CATALOG_WALK_H
#define PGEV_CATALOG_WALK_H

#include "catalog/mirror.h"

/* docs/sharing.md says what each allows. */
typedef enum stmt_class {
    CLASS_UNKNOWN,
    CLASS_OPAQUE,
    CLASS_UNDOABLE,
    CLASS_PLAIN_WRITE,
    CLASS_PLAIN_READ
} stmt_class;

enum {
    REASON_SIZE = 160
};

typedef struct reach {
    buf entries;
    stmt_class class;
    unsigned effects;
    bool is_whole;      /* else it is too large to list, and nothing can verify it */
    bool has_functions; /* of the user's */
    unsigned wording;   /* a hash of its text's words, without its literals */
    uint64_t edition;   /* the first of the mirror's to have it all */
    double read;        /* when the last of it was */
    char reason[REASON_SIZE];
} reach;

/* sql has $n placeholders. False, with nothing to free, if the mirror lacks something: each such
 * entry is then wanted, and counts as missed that many times. */
bool walk(mirror *m, const char *sql, unsigned sql_flags, unsigned misses, reach *found);
bool reach_shares_a_relation(mirror *m, const reach *a, const reach *b);
const char *class_name(stmt_class class);

#endif
