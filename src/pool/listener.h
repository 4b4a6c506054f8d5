/* The one connection on which a pool listens, and the channels that it keeps active there. */
#ifndef PGEV_POOL_LISTENER_H
#define PGEV_POOL_LISTENER_H

#include "pool/subscription.h"

typedef struct listener listener;

/* Why no such channel can exist, or NULL. */
const char *listener_channel_fault(const char *name);
/* Returns NULL once sub is on its channel. */
pgev_error *listener_add(pgev_pool *pool, pgev_subscription *sub, const char *name);
void listener_remove(pgev_subscription *sub);
/* Why it is not connected, or NULL. */
const pgev_error *listener_failure(const pgev_subscription *sub);
/* Ends all subscriptions. */
void listener_close(pgev_pool *pool);
void listener_free(listener *l);

#endif
