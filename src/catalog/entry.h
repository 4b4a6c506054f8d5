/* One name or object of the catalog: its facts, and stamps that show whether those still hold. */
#ifndef PGEV_CATALOG_ENTRY_H
#define PGEV_CATALOG_ENTRY_H

#include <libpq-fe.h>
#include <stdint.h>
#include <uthash.h>

#include "base/buf.h"
#include "base/list.h"
#include "sql/effects.h"

enum {
    FIRST_USER_OID = 16384 /* all below it came with the server */
};

/* The catalog's queries spell each as its letter. */
typedef enum entry_kind {
    ENTRY_NAME = 'n', /* in a schema, or on the search path */
    ENTRY_RELATION = 'r',
    ENTRY_FUNCTION = 'f',
    ENTRY_TYPE = 't',
    ENTRY_DATABASE = 'd' /* the operators and casts, which any statement may use unnamed */
} entry_kind;

/* A stamp is a sum over catalog rows' versions, so DDL changes it, and VACUUM does not. Each kind
 * costs more to check than the one before, and a check covers all up to some kind. */
typedef enum stamp_kind {
    STAMP_SHAPE, /* what decides the types of parameters and results */
    STAMP_RULES, /* what decides the class */
    STAMP_NAMES, /* new objects that a name may now match better */
    STAMP_KINDS
} stamp_kind;

typedef enum fact_kind {
    FACT_OBJECT,    /* it leads to that relation, function or type */
    FACT_NAME,      /* its body has this text, after that qualifier */
    FACT_OPERATORS, /* its body has this run of operator characters */
    FACT_EFFECTS,   /* with their cause as the text */
    FACT_BUILT_IN,  /* a function in C of this name */
    FACT_SCHEMA,    /* the name is that of a schema */
    FACT_SEARCHES,  /* the function looks for names in this schema too */
    FACT_REFERENCE, /* the text is a call of the function */
    FACT_ARRAY_TYPE /* the OID is a type's, and the bits are its array's */
} fact_kind;

/* Texts are offsets into the entry's, where 0 is the empty one. */
typedef struct fact {
    fact_kind kind;
    unsigned when;   /* it counts only with one of these effects or uses; 0 for always */
    uint32_t column; /* and only if an UPDATE may set this column */
    uint32_t symbol; /* and only if this operator may be used */
    entry_kind object;
    Oid oid;
    unsigned bits;      /* the effects; a name's uses */
    unsigned arguments; /* of a call; see built_in_arguments */
    uint32_t text, qualifier;
    uint32_t place;            /* where the effects are, for a reason to say */
    char volatility, parallel; /* of a built-in */
} fact;

typedef struct entry {
    UT_hash_handle hh;
    list link; /* on its mirror's list of those that are wanted, or of those that are known */
    size_t references;
    entry_kind kind;
    Oid oid;
    const char *schema, *name; /* in the key; the schema is "" for the search path */
    bool known;
    bool changed;     /* it has left its mirror, and its facts may be wrong */
    unsigned wants;   /* how many calls have missed it */
    uint64_t edition; /* of its mirror, the first to have it */
    double read;      /* when its facts arrived */
    int64_t stamps[STAMP_KINDS];
    buf facts, texts;
    /* The latest walks or lists that have reached it; that may assign to it. */
    uint64_t reached, assigned;
    char key[];
} entry;

#define EACH_FACT(f, e)                                 \
    for (const fact *f = (const void *)(e)->facts.data; \
         (f) && (const char *)(f) < (e)->facts.data + (e)->facts.size; (f)++)

static inline const char *entry_text(const entry *e, uint32_t offset) {
    return offset ? e->texts.data + offset : "";
}

/* A list of pointers to entries. */
static inline size_t entries_count(const buf *entries) {
    return entries->size / sizeof(entry *);
}

static inline entry *entries_at(const buf *entries, size_t index) {
    return ((entry **)(void *)entries->data)[index];
}

void entry_release(entry *e);
/* Appends it, and takes a reference unless memory ran out. */
void entries_add(buf *entries, entry *e);
/* Appends those of `from` that have not been reached by that mark, and marks them. */
void entries_add_unmarked(buf *entries, const buf *from, uint64_t mark);
/* Releases each, and leaves the list empty. */
void entries_free(buf *entries);

#endif
