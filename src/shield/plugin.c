/* The entry point of the database.postgresql package, and the life of an instance. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "database.h"
#include "instance.h"
#include "settings.h"

/* The host reads an error after the call returns, and never frees it. */
static int fail(shield_error_v1 *error, const char *id, const char *phase, const char *code,
                const char *message) {
    static _Thread_local char text[1024];
    snprintf(text, sizeof text, "%s", message);
    if (error)
        *error = (shield_error_v1){code, text, NULL, SHIELD_PACKAGE, id, phase};
    return 1;
}

void instance_log(void *data, pgev_level level, const char *message) {
    const instance *self = data;
    if (!self->stopped && self->host && self->host->log)
        self->host->log((int)level, SHIELD_PACKAGE, self->id, message);
    else if (level >= PGEV_WARN)
        fprintf(stderr, "%s %s: %s\n", SHIELD_PACKAGE, self->id, message);
}

void instance_release(instance *self) {
    if (--self->references > 0)
        return;
    pthread_mutex_destroy(&self->lock);
    free(self->id);
    free(self->config_json);
    free(self);
}

static const void *get_interface(shield_plugin_instance_v1 *self, const char *name,
                                 shield_error_v1 *error) {
    if (name && strcmp(name, SHIELD_DATABASE_INTERFACE) == 0)
        return &database_interface;
    if (name && strcmp(name, SHIELD_POOL_STATS_INTERFACE) == 0)
        return &stats_interface;
    fail(error, self->instance_id, "get_interface", "plugin.interface.missing",
         "the interfaces are " SHIELD_DATABASE_INTERFACE " and " SHIELD_POOL_STATS_INTERFACE);
    return NULL;
}

/* Pools are made by the states that ask for them, and connect at their first call. */
static int start(shield_plugin_instance_v1 *self, shield_error_v1 *error) {
    (void)self, (void)error;
    return 0;
}

/* Each pool belongs to its state's thread, so it closes with that state. */
static void shut_down(shield_plugin_instance_v1 *abi) {
    instance *self = (instance *)abi;
    self->stopped = true;
    instance_release(self);
}

/* The library links a Lua only so that a program with none can load it for the C interfaces.
 * Touching a state with any code but its own host's would corrupt it. */
static const char *why_lua_is_unusable(lua_State *L) {
    void *program = dlopen(NULL, RTLD_LAZY);
    bool exported = dlsym(program, "lua_version");
    dlclose(program);
    if (!L)
        return "the host gave no Lua state";
    if (!exported)
        return "the host exports no Lua functions: link it with -rdynamic (in CMake, set its "
               "ENABLE_EXPORTS property), with a Lua that is compiled as C";
    if (lua_version(L) != LUA_VERSION_NUM)
        return "this plugin is for " LUA_VERSION ", and the host has another: build pgev with "
               "-Dlua set to the host's version";
    return lua_checkstack(L, 2) ? NULL : "out of memory";
}

static int register_lua(shield_plugin_instance_v1 *self, lua_State *L, shield_error_v1 *error) {
    static const char phase[] = "register_lua", code[] = "plugin.lua_register.failed";
    const char *problem = why_lua_is_unusable(L);
    if (problem)
        return fail(error, self->instance_id, phase, code, problem);
    lua_pushcfunction(L, namespace_register);
    lua_pushlightuserdata(L, self);
    if (lua_pcall(L, 1, 0, 0) == LUA_OK)
        return 0;
    const char *message = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "failed";
    fail(error, self->instance_id, phase, code, message);
    lua_pop(L, 1);
    return 1;
}

/* A pool that never connects shows whether the config is good. */
static bool check_config(instance *self, settings *s) {
    pgev_loop *loop = pgev_loop_new(NULL);
    settings_for_instance(s, self->id, self->config_json);
    pgev_pool *pool = settings_open(s, loop, &(pgev_hooks){.log = instance_log, .data = self});
    if (pool) {
        pgev_pool_stats(pool, &self->unused);
        pgev_pool_free(pool);
    }
    pgev_loop_free(loop);
    return !s->problem[0];
}

static instance *instance_new(const shield_plugin_create_args_v1 *args) {
    instance *self = malloc(sizeof *self);
    char *id = strdup(args->instance_id);
    char *config_json = strdup(args->config_json ? args->config_json : "");
    if (!self || !id || !config_json) {
        free(self);
        free(id);
        free(config_json);
        return NULL;
    }
    *self = (instance){
        .abi = {sizeof self->abi, id, get_interface, start, shut_down, register_lua},
        .host = args->host_api,
        .context = args->ctx,
        .id = id,
        .config_json = config_json,
        .references = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    return self;
}

static int create(const shield_plugin_create_args_v1 *args, shield_plugin_instance_v1 **out,
                  shield_error_v1 *error) {
    if (!args || !args->instance_id || !out)
        return fail(error, NULL, "create", "plugin.create.failed", "an argument is NULL");
    *out = NULL;
    instance *self = instance_new(args);
    if (!self)
        return fail(error, args->instance_id, "create", "plugin.create.failed", "out of memory");
    settings s;
    if (!check_config(self, &s)) {
        instance_release(self);
        return fail(error, args->instance_id, "create", "plugin.config.invalid", s.problem);
    }
    if (!s.has_query_timeout)
        instance_log(self, PGEV_WARN, SHIELD_NO_TIMEOUT_WARNING);
    *out = &self->abi;
    return 0;
}

const shield_plugin_abi_v1 *shield_plugin_get_v1(void) {
    static const shield_plugin_abi_v1 abi = {
        .abi_version = SHIELD_ABI_VERSION,
        .struct_size = sizeof abi,
        .package_id = SHIELD_PACKAGE,
        .package_version = PGEV_VERSION,
        .create = create,
    };
    return &abi;
}
