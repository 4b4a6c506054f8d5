/* The time and the random numbers that the engine sees. The linker puts these in place of the
 * system's. */
#ifndef SIMULATION_CLOCK_H
#define SIMULATION_CLOCK_H

#include <stdint.h>

void clock_restart(uint64_t seed);
/* Moves pgev_now to that time, unless it is past. */
void clock_advance(double to);
/* From 0 to limit - 1. The engine's draws do not change these. */
int random_below(int limit);

#endif
