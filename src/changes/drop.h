/* The call that removes a slot, on a replication connection of its own. */
#ifndef PGEV_CHANGES_DROP_H
#define PGEV_CHANGES_DROP_H

#include "context/context.h"

/* It waits while the slot is in use, and succeeds if there is no such slot. A NULL slot is a
 * temporary one, which goes by itself. ctx is NULL if the pool has closed. */
pgev_call *drop_slot(context *ctx, pgev_loop *loop, const char *slot, bool on_primary,
                     const pgev_options *options);

#endif
