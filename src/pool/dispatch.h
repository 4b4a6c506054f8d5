/* Gives waiting calls to connections, as the policy decides. */
#ifndef PGEV_POOL_DISPATCH_H
#define PGEV_POOL_DISPATCH_H

#include "pool/subpool.h"

/* Runs once per turn of the loop, so that calls made in one turn travel together. */
void dispatch(subpool *sub);

#endif
