/* Version 1 of the C interfaces between Shield and its plugins. The layouts are fixed. */
#ifndef PGEV_SHIELD_ABI_H
#define PGEV_SHIELD_ABI_H

#include <stdint.h>

#define SHIELD_ABI_VERSION 1
#define SHIELD_DATABASE_INTERFACE "shield.database.v1"
#define SHIELD_POOL_STATS_INTERFACE "shield.pool.stats.v1"

struct lua_State;
typedef struct shield_plugin_instance_v1 shield_plugin_instance_v1;
typedef struct shield_db_conn shield_db_conn;

typedef struct shield_error_v1 {
    const char *code, *message, *hint, *package_id, *instance_id, *phase;
} shield_error_v1;

/* Any entry may be NULL. Hosts differ in what follows the last, so this is never copied whole. */
typedef struct shield_host_api_v1 {
    void (*log)(int level, const char *package, const char *instance, const char *message);
    void (*report_error)(const shield_error_v1 *error);
    const char *(*config_get)(void *ctx, const char *path);
    const void *(*dependency)(void *ctx, const char *name, const char *interface);
    struct lua_State *(*lua_state)(void *ctx);
    int (*lua_add_path)(void *ctx, const char *path, int is_c_path);
    const char *(*binding_instance_id)(void *ctx, const char *binding);
} shield_host_api_v1;

typedef struct shield_plugin_create_args_v1 {
    const shield_host_api_v1 *host_api;
    void *ctx;
    const char *instance_id;
    const char *config_json; /* valid only during create */
} shield_plugin_create_args_v1;

struct shield_plugin_instance_v1 {
    uint32_t struct_size;
    const char *instance_id;
    const void *(*get_interface)(shield_plugin_instance_v1 *self, const char *name,
                                 shield_error_v1 *error);
    int (*start)(shield_plugin_instance_v1 *self, shield_error_v1 *error);
    void (*shutdown)(shield_plugin_instance_v1 *self);
    int (*register_lua)(shield_plugin_instance_v1 *self, struct lua_State *L,
                        shield_error_v1 *error);
};

typedef struct shield_plugin_abi_v1 {
    uint32_t abi_version, struct_size;
    const char *package_id, *package_version;
    int (*create)(const shield_plugin_create_args_v1 *args, shield_plugin_instance_v1 **out,
                  shield_error_v1 *error);
} shield_plugin_abi_v1;

__attribute__((visibility("default"))) const shield_plugin_abi_v1 *shield_plugin_get_v1(void);

/* ---- shield.database.v1 ---- */

typedef struct shield_db_connect_args {
    const char *host;
    int port;
    const char *user, *password, *database;
    const char *extra_json; /* NULL, or an object of further keywords */
    int connect_timeout_ms, query_timeout_ms;
} shield_db_connect_args;

typedef struct shield_db_result {
    int success;
    const char *error_msg, *error_code;
    int64_t affected_rows, last_insert_id;
    int row_count, col_count;
    const char **cells; /* row by row; NULL is SQL NULL */
} shield_db_result;

/* Those that fill a result return non-zero only when the connection is unusable. */
typedef struct shield_database_v1 {
    uint32_t struct_size;
    const char *interface_name, *name, *version;
    shield_db_conn *(*connect)(const shield_db_connect_args *args, char *message, int size);
    void (*disconnect)(shield_db_conn *conn);
    int (*ping)(shield_db_conn *conn);
    int (*query)(shield_db_conn *conn, const char *sql, const char *const *params, int count,
                 shield_db_result *result);
    int (*execute)(shield_db_conn *conn, const char *sql, const char *const *params, int count,
                   shield_db_result *result);
    int (*begin)(shield_db_conn *conn, shield_db_result *result);
    int (*commit)(shield_db_conn *conn, shield_db_result *result);
    int (*rollback)(shield_db_conn *conn, shield_db_result *result);
    void (*free_result)(shield_db_result *result);
} shield_database_v1;

/* ---- shield.pool.stats.v1 ---- */

typedef struct shield_pool_stats {
    uint32_t struct_size;
    int32_t max_size, size, idle, in_use, waiters;
    int64_t acquire_timeout_total, acquire_total, create_total, destroy_total, eviction_total;
    int64_t health_check_failures_total, last_error_epoch_ms;
    int32_t pending_async, holding;
} shield_pool_stats;

typedef struct shield_pool_stats_v1 {
    uint32_t struct_size;
    int (*get_stats)(shield_plugin_instance_v1 *self, shield_pool_stats *stats);
} shield_pool_stats_v1;

#endif
