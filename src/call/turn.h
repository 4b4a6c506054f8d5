/* Keeps calls with one order_key in order. A key has a turn, which one call or lease holds at a
 * time while the later calls wait. A key that nobody holds takes no memory. */
#ifndef PGEV_CALL_TURN_H
#define PGEV_CALL_TURN_H

#include <uthash.h>

#include "call/call.h"

typedef struct turn turn;

/* Those of one pool. All zeros is empty. */
typedef struct turns {
    turn *by_key;
} turns;

/* Gives the call its key's turn, or has it wait until its owner's `requeue` is called. Returns
 * NULL, or why it can do neither. blocking: no other loop than the call's runs while its caller
 * waits. */
pgev_error *turn_take(turns *all, pgev_call *call, bool blocking);
/* From now on, only the program can pass it on. */
void turn_note_leased(turn *t);
/* t may be NULL. */
void turn_pass(turn *t);
void turns_fail_waiters(turns *all, const pgev_error *why);
/* None may wait. Those that are still held can be passed on later. */
void turns_free(turns *all);

#endif
