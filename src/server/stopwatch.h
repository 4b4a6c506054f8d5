/* Times the server's work. An answer waits in the socket while the program holds the loop, so when
 * it is read says little of when it came. What counts is how long the server was seen silent. */
#ifndef PGEV_SERVER_STOPWATCH_H
#define PGEV_SERVER_STOPWATCH_H

#include "call/call.h"

typedef struct stopwatch {
    loop_timer timer;
    double silent_at;  /* when a look last found no answer */
    int wary_segments; /* how many more are looked at early, since one was not quick */
} stopwatch;

void stopwatch_init(server *s);
/* After calls have been sent or answered. */
void stopwatch_review(server *s);
void stopwatch_stop(server *s);
/* The server's time for each statement of the segment that has just ended, and that was sent at
 * that time. */
double stopwatch_read(server *s, double sent, size_t statements);

#endif
