/* One entry of plugins.instances. Its Lua states may be on any threads, and each has a pool. */
#ifndef PGEV_SHIELD_INSTANCE_H
#define PGEV_SHIELD_INSTANCE_H

#include <lua.h>
#include <pgev.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "abi.h"

/* What one Lua state has of an instance. It is a userdata there. */
typedef struct member {
    struct instance *instance;
    pgev_pool *pool;
    bool attached; /* to a host's loop, which thread runs */
    pthread_t thread;
    pgev_stats published; /* for other threads, which cannot ask the pool */
    LIST_ENTRY(member) link;
} member;

typedef struct instance {
    shield_plugin_instance_v1 abi;
    const shield_host_api_v1 *host;
    void *context;
    char *id, *config_json;
    atomic_int references; /* the host's, and one for each member */
    atomic_bool stopped, warned_of_blocking;
    pgev_stats unused; /* those of a pool before its first call */

    pthread_mutex_t lock; /* guards the rest, and each member's `published` */
    LIST_HEAD(, member) members;
    pgev_stats departed; /* the counters of closed states */
} instance;

void instance_release(instance *self);
/* A pgev_hooks.log, whose data is the instance. */
void instance_log(void *self, pgev_level level, const char *message);

/* Installs shield.database.postgresql. A lua_CFunction, whose argument is the instance. */
int namespace_register(lua_State *L);

/* A member is counted from when it has a pool until its state closes. */
void stats_join(member *m);
void stats_leave(member *m);
/* in_use and holding are added, for a blocking call that is about to start. True if the
 * pool has a call or a lease in hand. */
bool stats_publish(member *m, int in_use, int holding);
extern const shield_pool_stats_v1 stats_interface;

#endif
