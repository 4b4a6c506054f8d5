/* pgev-host: an actor runtime on one thread and one libev loop.
 *
 * C owns the loop, the pools, the Lua states and their mailboxes. What a service does with a
 * message, and when services start and stop, is Lua: see lua/pgev/host. */
#ifndef PGEV_HOST_H
#define PGEV_HOST_H

#include <ev.h>
#include <pgev_lua.h>
#include <sys/queue.h>
#include <uthash.h>

#define SUPERVISOR "pgev-host"

typedef struct message {
    STAILQ_ENTRY(message) link;
    size_t size;
    char values[];
} message;

/* A Lua state with a name and a mailbox. The supervisor is one too. */
typedef struct service {
    struct host *host;
    lua_State *L;
    STAILQ_HEAD(, message) mailbox;
    ev_idle delivery; /* active while there is mail */
    bool refusing;
    lua_Integer requests, unfinished, pending_calls, errors;
    UT_hash_handle hh;
    char name[];
} service;

typedef struct database {
    pgev_pool *pool;
    SLIST_ENTRY(database) link;
    char id[];
} database;

typedef struct host {
    struct ev_loop *ev;
    pgev_loop *loop;
    service *services, *supervisor;
    SLIST_HEAD(, database) databases;
    struct ops *ops;
    int status;
} host;

/* main.c */
void host_log(pgev_level level, const char *source, const char *text);

/* service.c. module returns the table of functions that C calls. NULL has been logged. */
service *service_new(host *h, const char *name, const char *module);
service *service_find(const host *h, const char *name);
/* Calls one of those functions, and gives its text to free, if it returned any. */
char *service_invoke(service *s, const char *function, const char *argument);
/* False when out of memory. */
bool service_post(service *to, const char *values, size_t size);
void service_free(service *s);

/* api.c: opens the module pgev.host.core, for the service that is its upvalue. */
int api_open(lua_State *L);

/* values.c. All may raise. Packing pushes the bytes' owner, and takes the stack from first up. */
void values_load_helpers(lua_State *L);
const char *values_pack(lua_State *L, int first, size_t *size);
int values_unpack(lua_State *L, const char *bytes, size_t size);

/* ops.c. Returns NULL and the port in use, or what went wrong. */
const char *ops_start(host *h, const char *address, const char *port, int *bound_port);
void ops_stop(host *h);

#endif
