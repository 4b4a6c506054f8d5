/* A `decode` key that names no type would do nothing, and only the server knows the types. */
#ifndef PGEV_SERVER_DECODE_KEYS_H
#define PGEV_SERVER_DECODE_KEYS_H

#include "server/server.h"

/* Warns of such keys, once for each pool. It sends nothing if all name built-in types. */
void decode_keys_check(server *s);

#endif
