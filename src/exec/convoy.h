/* Sends the calls that wait on a transaction in one segment, in the order made. A failure skips the
 * rest, as it would have failed them anyway. */
#ifndef PGEV_EXEC_CONVOY_H
#define PGEV_EXEC_CONVOY_H

#include "server/server.h"

/* For a call whose turn on its lease has come. False, having sent nothing, if no other can go with
 * it. */
bool convoy_start(pgev_call *first, server *s);

#endif
