/* Learns a relation's unknown types. A connection that streams can run no query, so it asks the
 * pool, and keeps trying until it has an answer. */
#ifndef PGEV_CHANGES_TYPE_LOOKUP_H
#define PGEV_CHANGES_TYPE_LOOKUP_H

#include "changes/relation.h"
#include "context/context.h"

typedef struct type_lookup {
    pgev_pool *pool;
    logger *logger;
    void (*done)(struct type_lookup *lookup); /* from the loop */
    const relation *relation;                 /* NULL while stopped */
    pgev_call *call;
    loop_timer retry;
    unsigned tries;
} type_lookup;

void type_lookup_init(type_lookup *l, pgev_pool *pool, logger *log, void (*done)(type_lookup *l));
/* Does nothing if it has started already. r must last until it is done or stopped. */
void type_lookup_start(type_lookup *l, const relation *r);
/* Safe when stopped. */
void type_lookup_stop(type_lookup *l);

#endif
