/* The modelled server: a Unix socket in a temporary folder, and a process for each client. */
#ifndef SIMULATION_POSTMASTER_H
#define SIMULATION_POSTMASTER_H

#include <stdbool.h>

/* Gives the folder. */
const char *postmaster_start(void);
void postmaster_stop(void);
/* Ends all processes. Later ones have this round trip. */
void postmaster_restart(double round_trip_ms);
/* Takes what clients have sent. True if one has connected, and so has a socket to write to. */
bool postmaster_receive(void);
/* Does what is due. True if a client has something new to read. */
bool postmaster_run(void);
double postmaster_next_event(void);

#endif
