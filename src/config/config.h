/* A pool's settings, read from text and checked. */
#ifndef PGEV_CONFIG_CONFIG_H
#define PGEV_CONFIG_CONFIG_H

#include "base/buf.h"
#include "codec/types.h"
#include "conn/options.h"

typedef enum config_pooler {
    POOLER_NO,
    POOLER_YES,
    POOLER_AUTO
} config_pooler;

/* X(key, default, least, most). A default out of range is left to config_finish. */
#define CONFIG_NUMBERS(X)                     \
    X(pool_size, 4, 1, 256)                   \
    X(min_size, 0, 0, 256)                    \
    X(slow_query_ms, 0, 0, INT32_MAX)         \
    X(connect_timeout_ms, 0, 100, 60000)      \
    X(query_timeout_ms, 5000, 100, 300000)    \
    X(call_timeout_ms, 0, 0, 300000)          \
    X(acquire_timeout_ms, 0, 0, INT32_MAX)    \
    X(idle_timeout_ms, 300000, 0, INT32_MAX)  \
    X(max_lifetime_ms, 3600000, 0, INT32_MAX) \
    X(statement_cache_size, 2048, 0, 65536)   \
    X(max_pending, 100000, 1, INT32_MAX)      \
    X(max_result_bytes, (int64_t)512 << 20, 1, INT64_MAX)

#define CONFIG_AS_FIELD(key, standard, least, most) int64_t key;
struct pgev_config {
    CONFIG_NUMBERS(CONFIG_AS_FIELD)
    char *name, *url, *listen_url;
    conn_options options, listen_options;
    buf settings; /* name, NUL, value, NUL, and so on */
    type_rules rules;
    pgev_mode mode;
    config_pooler pooler;
    bool pipeline, group_commit;
    bool acquire_timeout_given, query_timeout_given;
};

/* These override the user's, since the codec and the scanner rely on them. */
enum {
    FIXED_SETTING_COUNT = 5
};
extern const char *const FIXED_SETTINGS[FIXED_SETTING_COUNT][2];
bool config_setting_is_fixed(const char *name);
/* Returns NULL, or why no pool or call may have that server setting. */
pgev_error *config_check_setting(const char *name, const char *value);

/* Fills in what depends on other keys. Returns NULL or a misuse error. */
pgev_error *config_finish(pgev_config *config);
/* Its value in `settings`, or NULL. */
const char *config_setting(const pgev_config *config, const char *name);
/* The caller's whole wait, by default. */
int config_call_budget(const pgev_config *config);

#endif
