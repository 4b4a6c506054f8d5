/* Finds out, for a connection's exclusive call, which types its parameters and results have. */
#ifndef PGEV_EXEC_DESCRIBE_H
#define PGEV_EXEC_DESCRIBE_H

#include "server/server.h"

enum {
    DESCRIBE_AT_ONCE = 64
};

/* Parts whose statements the server must be asked about. */
typedef struct describe_batch {
    size_t count, parts[DESCRIBE_AT_ONCE];
} describe_batch;

typedef struct describer {
    buf unknown_types; /* their oids, as an array literal that is still open */
} describer;

/* As a call starts. */
void describe_restart(server *s);
void describer_free(describer *d);

/* Gives the part a statement that this session may trust, and notes what is unknown of it. Fails
 * only when memory ran out. The parts from first up to it have been considered. */
pgev_error *describe_consider(server *s, size_t first, size_t index, describe_batch *batch);
void describe_send(server *s, const describe_batch *batch);
void describe_consider_results(server *s);

bool describe_lacks_types(const server *s);
void describe_send_lookup(server *s);

#endif
