/* Looks after work that no caller waits for: it cancels what was abandoned, keeps the loop running
 * until that is done, and gives up a connection that stays silent. */
#ifndef PGEV_POOL_WATCHDOG_H
#define PGEV_POOL_WATCHDOG_H

#include "pool/slot.h"

void watchdog_init(slot *s);
void watchdog_review(slot *s);
/* After sending something that the server can answer at once. */
void watchdog_expect_prompt_answer(slot *s);
/* Just before the connection closes. */
void watchdog_close(slot *s);

#endif
