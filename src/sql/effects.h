/* What a statement or a function's body does by its own words, and which names it uses. What those
 * names stand for is the catalog's business. Reporting too much is safe: it only costs speed. */
#ifndef PGEV_SQL_EFFECTS_H
#define PGEV_SQL_EFFECTS_H

#include <stdbool.h>
#include <stddef.h>

/* X(constant, its name in the catalog's queries) */
#define EFFECTS(X)                                                                                \
    X(INSERTS, "inserts")                                                                         \
    X(UPDATES, "updates")                                                                         \
    X(DELETES, "deletes")                                                                         \
    X(UPDATES_ANY, "updates_any") /* it may update columns that it does not name */               \
    X(LOCKS_ROWS, "locks_rows")                                                                   \
    X(VARIES, "varies")                   /* two runs at one moment may give different results */ \
    X(SEQUENCE, "sequence")               /* it leaves a value for lastval and currval */         \
    X(RECALLS, "recalls")                 /* it reads such a value */                             \
    X(OWN_TRANSACTION, "own_transaction") /* a rollback undoes all that it does */                \
    X(DEFERS, "defers")                   /* its commit has work that no timer ends */            \
    X(OPAQUE, "opaque")           /* it may be unsafe to stop, or may leave state behind */       \
    X(UNMERGEABLE, "unmergeable") /* its rows may depend on its plan */                           \
    X(UNWATCHED, "unwatched")     /* no sentinel would see every change to it */

#define AS_EFFECT_BIT(constant, name) EFFECT_BIT_##constant,
#define AS_EFFECT(constant, name) EFFECT_##constant = 1 << EFFECT_BIT_##constant,
enum {
    EFFECTS(AS_EFFECT_BIT) EFFECT_BITS
};
enum {
    EFFECTS(AS_EFFECT) EFFECT_WRITES = EFFECT_INSERTS | EFFECT_UPDATES | EFFECT_DELETES
};

/* How a name is used. These follow the effects, so that one mask can hold both. */
enum {
    NAME_CALLED = 1 << EFFECT_BITS,   /* f( */
    NAME_ATTRIBUTE = NAME_CALLED * 2, /* x.f, which may call f(x) */
    NAME_ASSIGNED = NAME_CALLED * 4   /* a column that an UPDATE may set */
};

enum {
    NAME_SIZE = 64 /* the server's NAMEDATALEN */
};

/* What a function's call shows of its arguments. */
typedef struct call_arguments {
    const char *first; /* if that is a short, plain string; else NULL */
    bool ends_with_true;
} call_arguments;

typedef struct sql_name {
    const char *qualifier; /* the name before its dot, or "" */
    const char *name;
    unsigned uses;
    call_arguments arguments;
} sql_name;

typedef struct effects_visitor {
    void (*name)(void *data, const sql_name *name);
    void (*operators)(void *data, const char *run);                  /* of operator characters */
    void (*effect)(void *data, unsigned effects, const char *cause); /* cause is a constant */
    void *data;
} effects_visitor;

typedef enum sql_kind {
    SQL_STATEMENT,
    SQL_BODY,
    SQL_PLPGSQL_BODY
} sql_kind;

void sql_visit_effects(const char *sql, sql_kind kind, const effects_visitor *visitor);

#endif
