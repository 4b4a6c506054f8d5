/* Runs a walk through the catalog on a connection. */
#ifndef PGEV_EXEC_INSPECT_H
#define PGEV_EXEC_INSPECT_H

#include "server/server.h"

/* error is NULL if the walk is done. */
typedef void inspection_end(server *s, const pgev_error *error);

typedef struct inspector {
    walk *walk;
    inspection_end *end;
    stmt *stmt; /* that it is for, unless a call has asked for it */
} inspector;

/* On an idle connection, gives the statement its proof. Takes the reference. */
void inspect_statement(server *s, stmt *st);
/* For the exclusive call. Takes w, which lasts until end has returned. */
void inspect_for_call(server *s, walk *w, inspection_end *end);
void inspector_free(inspector *i);

#endif
