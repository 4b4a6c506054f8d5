/* The commands that open and close a transaction's levels, for which no caller waits. BEGIN and
 * SAVEPOINT are held back until the level's first statement, and travel with it. */
#ifndef PGEV_POOL_LEVELS_H
#define PGEV_POOL_LEVELS_H

#include "pool/slot.h"

void levels_send_begin(slot *s);
void levels_send_savepoints(slot *s);
/* After a failure of one of those: true if the slot's call will start again. Else the transaction
 * has failed as a whole. */
bool levels_survive_fault(slot *s, const fault *f);
void levels_send_release(slot *s, int depth);
/* Rolls back s->undo_depth. */
void levels_send_undo(slot *s);

#endif
