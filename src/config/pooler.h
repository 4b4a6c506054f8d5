/* Decides whether a connection goes through a pooler, and so what may be done on it. The rest of
 * the engine asks only that. */
#ifndef PGEV_CONFIG_POOLER_H
#define PGEV_CONFIG_POOLER_H

#include "config/config.h"

enum {
    /* The session is ours between transactions: its settings, locks, LISTENs and process id. */
    MAY_KEEP_SESSION = 1,
    MAY_PREPARE = 2,
    /* A segment may be sent before the one ahead of it has been answered. */
    MAY_SEND_AHEAD = 4,
    /* A cancel request may be left once it is out. PgBouncer drops it then, and 1.18 can crash. */
    MAY_LEAVE_CANCEL = 8,
    /* It has advisory locks, with which a fence marks its place. The server's probe takes this
     * away.
     */
    MAY_FENCE = 16
};

/* seems_direct: the connection has shown no sign of a pooler. */
unsigned pooler_allows(const pgev_config *config, bool seems_direct);
/* Then a connection for LISTEN or a change stream need not look for one. */
bool pooler_is_ruled_out(const pgev_config *config);

#endif
