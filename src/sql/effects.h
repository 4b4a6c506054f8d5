/* What a statement or a function's body does by its own words, and which names it uses. What those
 * names stand for is the catalog's business. Reporting too much is safe: it only costs speed. */
#ifndef PGEV_SQL_EFFECTS_H
#define PGEV_SQL_EFFECTS_H

#include <stdbool.h>
#include <stddef.h>

enum {
    EFFECT_LOCKS_ROWS = 1 << 0,
    /* Its result depends on the clock, on chance or on a sequence. */
    EFFECT_VARIES = 1 << 1,
    /* These three are the bits of pg_trigger.tgtype. */
    EFFECT_INSERTS = 1 << 2,
    EFFECT_DELETES = 1 << 3,
    EFFECT_UPDATES = 1 << 4,
    /* It may update columns that it does not name. */
    EFFECT_UPDATES_ANY = 1 << 5,
    /* It needs a transaction to itself, though a rollback undoes all that it does. */
    EFFECT_OWN_TRANSACTION = 1 << 6,
    /* It may not be safe to stop, or to run again. */
    EFFECT_OPAQUE = 1 << 7,
    /* It may change a setting for the rest of the session. */
    EFFECT_SESSION = 1 << 8,

    EFFECT_WRITES = EFFECT_INSERTS | EFFECT_DELETES | EFFECT_UPDATES
};

typedef enum name_use {
    NAME_ANY,       /* each name, whatever else it is */
    NAME_CALLED,    /* f( */
    NAME_ATTRIBUTE, /* x.f, which may call f(x) */
    NAME_ASSIGNED,  /* a column that an UPDATE may set */
    NAME_OPERATOR,  /* a run of operator characters */
    NAME_USES
} name_use;

enum {
    NAME_SIZE = 64 /* the server's NAMEDATALEN */
};

typedef struct effects_visitor {
    void (*name)(void *data, name_use use, const char *name);
    void (*effect)(void *data, unsigned effects, const char *cause); /* cause is a constant */
    void *data;
} effects_visitor;

/* is_body: sql is that of a function, in SQL or PL/pgSQL. */
void sql_visit_effects(const char *sql, bool is_body, const effects_visitor *visitor);

#endif
