/* All that knows nginx: the worker's loop, the end of a request, and waking a suspended one. */
#ifndef PGEV_NGINX_WORKER_H
#define PGEV_NGINX_WORKER_H

#include <lua.h>

#include "pgev.h"

/* Something that belongs to one request. */
typedef struct tenant {
    struct request *request;
    struct tenant *prev, *next;
    struct waker *waker;
    void (*evict)(struct tenant *t); /* the request has ended; it must call tenant_leave */
} tenant;

/* The loop that nginx runs in this worker. NULL if that cannot be had. */
pgev_loop *worker_loop(void);
/* For lua_close, after which ngx_lua wants its semaphores back. */
void worker_free_spares(void);

/* Joins the request that L serves. False when memory ran out. */
bool tenant_join(tenant *t, lua_State *L);
void tenant_leave(tenant *t);
bool tenant_is_current(const tenant *t, lua_State *L);
/* Has nginx resume L after tenant_wake; the caller must then yield. False if L may not yield. */
bool tenant_suspend(tenant *t);
void tenant_wake(tenant *t);

#endif
