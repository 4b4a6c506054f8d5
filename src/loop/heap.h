/* Timers by deadline. The heap is the loop's own, since libev does not tell its next deadline. */
#ifndef PGEV_LOOP_HEAP_H
#define PGEV_LOOP_HEAP_H

#include "loop/loop.h"

void heap_insert(loop_timer **root, loop_timer *timer);
void heap_remove(loop_timer **root, loop_timer *timer);

#endif
