/* Looks after work that no caller waits for: it cancels what was abandoned, keeps the loop running
 * until that is done, and gives up a connection that stays silent. */
#ifndef PGEV_SERVER_WATCHDOG_H
#define PGEV_SERVER_WATCHDOG_H

#include "call/call.h"
#include "conn/cancel.h"

typedef struct watchdog {
    loop_timer timer;
    cancel *cancel; /* while one is under way, nothing new is sent: it could hit that */
    double give_up_at, cancel_after;
    bool holds_loop;
} watchdog;

void watchdog_init(server *s);
void watchdog_review(server *s);
/* The server has ended a segment, so it is not silent. */
void watchdog_note_answer(server *s);
/* After sending something that the server can answer at once. */
void watchdog_expect_prompt_answer(server *s);
/* Just before the connection closes. */
void watchdog_close(server *s);

#endif
