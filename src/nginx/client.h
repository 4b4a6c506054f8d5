/* What one connected pgmoon object has in the engine. It is kept in C, where the end of a request
 * can free it: nginx drops an aborted request's coroutine without unwinding it.
 *
 * A method that makes a call returns when that has ended. client:outcome then tells how. */
#ifndef PGEV_NGINX_CLIENT_H
#define PGEV_NGINX_CLIENT_H

#include "pools.h"
#include "worker.h"

#define CLIENT_METATABLE lua_upvalueindex(2)

typedef struct client {
    tenant tenant;
    lua_pool home; /* its pool is NULL once the client has been released */
    int timeout_ms, idle_ms;
    pgev_call *call;
    bool waiting;
    const pgev_error *failure; /* a constant, in place of the call's outcome */
    /* Outermost first: the session if it has one, the transaction, the savepoints. */
    pgev_lease **leases;
    size_t depth;
    bool wants_session, has_session, expired;
    pgev_call *idle_timer;
    struct channel *channels;
    void (*release_channels)(struct client *c);
} client;

/* The client at index 1. */
client *check_client(lua_State *L);
/* The same, made ready for a new call. */
client *client_for_call(lua_State *L, pgev_options *options);
/* Suspends or blocks until the call has ended. A method returns what this does. */
int client_await(lua_State *L, client *c, pgev_call *call);

/* core.client(pool, idle_ms) */
int client_new(lua_State *L);
extern const luaL_Reg CLIENT_METHODS[];

#endif
