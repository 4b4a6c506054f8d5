/* Reads the catalog on a connection, to fill a mirror or to find what has changed in it. */
#ifndef PGEV_EXEC_INSPECT_H
#define PGEV_EXEC_INSPECT_H

#include "server/server.h"

/* These are for a call. The first is asked before each reading; error is NULL once it said yes. */
typedef struct inspection_events {
    bool (*has_enough)(server *s, mirror *m);
    void (*end)(server *s, const pgev_error *error);
} inspection_events;

typedef struct inspector {
    scope *scope; /* NULL while there is no inspection */
    stmt *on_trial;
    const inspection_events *events;
    buf entries; /* that the server has been asked about */
    double asked;
    unsigned readings;
    bool out_of_memory;
} inspector;

/* On an idle connection, does the next that the cache needs. */
void inspect_for_cache(server *s);
/* For the exclusive call, from the catalog as it is now. */
void inspect_for_call(server *s, const inspection_events *events);
void inspector_free(inspector *i);

#endif
