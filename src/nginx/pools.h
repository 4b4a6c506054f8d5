/* A pool, as a Lua userdata. */
#ifndef PGEV_NGINX_POOLS_H
#define PGEV_NGINX_POOLS_H

#include <lauxlib.h>

#include "pgev.h"

#define POOL_TYPE "pgev.pgmoon.pool"

/* These types arrive as the server's text, since only then can a deserializer have it. */
enum {
    TEXT_NUMERIC = 1,
    TEXT_JSON = 2,
    TEXT_JSONB = 4
};

typedef struct lua_pool {
    pgev_pool *pool;
    pgev_loop *loop;     /* which lasts as long as the pool */
    bool blocks;         /* the loop is its own */
    unsigned to_convert; /* those of the types above that the user has no `decode` key for */
} lua_pool;

/* The constant above for a `decode` key, or 0. */
unsigned pools_text_type(const char *key);
/* core.pool(keys, blocks) gives a pool, or nil and the reason. */
int pools_new(lua_State *L);
extern const luaL_Reg POOL_METHODS[];

#endif
