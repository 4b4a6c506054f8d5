/* Finds out, for the slot's own call, which types its parameters and results have. */
#ifndef PGEV_POOL_DESCRIBE_H
#define PGEV_POOL_DESCRIBE_H

#include "pool/slot.h"

enum {
    DESCRIBE_AT_ONCE = 64
};

/* Parts whose statements the server must be asked about. */
typedef struct describe_batch {
    size_t count, parts[DESCRIBE_AT_ONCE];
} describe_batch;

/* Gives the part a statement that this session may trust, and notes what is unknown of it. Fails
 * only when memory ran out. */
pgev_error *describe_consider(slot *s, size_t index, describe_batch *batch);
void describe_send(slot *s, const describe_batch *batch);
void describe_consider_results(slot *s);

bool describe_lacks_types(const slot *s);
void describe_send_lookup(slot *s);

#endif
