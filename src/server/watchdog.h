/* Looks after work that is overdue, or that no caller waits for: it cancels what was abandoned,
 * keeps the loop running until that is done, and gives up a connection that stays silent. */
#ifndef PGEV_SERVER_WATCHDOG_H
#define PGEV_SERVER_WATCHDOG_H

#include "call/call.h"
#include "conn/cancel.h"

typedef struct watchdog {
    loop_timer timer, overdue, quarantine;
    cancel *cancel; /* while one is under way, nothing new is sent: it could hit that */
    /* Requests that have not been seen to land. Some proxies hang up first, and deliver later. */
    int strays;
    double give_up_at, cancel_after;
    bool holds_loop;
    bool answer_is_long; /* so input that waits is no sign of its end */
} watchdog;

void watchdog_init(server *s);
void watchdog_review(server *s);
/* The server has ended a segment, with that error or NULL; that has been dealt with. */
void watchdog_note_error(server *s, const pgev_error *error);
void watchdog_note_answer(server *s);
void watchdog_note_long_answer(server *s);
/* After sending something that the server can answer at once. */
void watchdog_expect_prompt_answer(server *s);
/* Then no other caller may have the connection. */
bool watchdog_has_stray_cancel(const server *s);
/* Whether even its lease must wait before it sends more. */
bool watchdog_is_cancelling(const server *s);
/* Just before the connection closes. */
void watchdog_close(server *s);

#endif
