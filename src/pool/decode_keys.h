/* A `decode` key that names no type would do nothing, and only the server knows the types. */
#ifndef PGEV_POOL_DECODE_KEYS_H
#define PGEV_POOL_DECODE_KEYS_H

#include "pool/slot.h"

/* Warns of such keys, once for each pool. It sends nothing if all name built-in types. */
void decode_keys_check(slot *s);

#endif
