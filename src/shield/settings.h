/* Shield's JSON config, as a pool. The plugin and pgev-host share it. */
#ifndef PGEV_SHIELD_SETTINGS_H
#define PGEV_SHIELD_SETTINGS_H

#include <pgev.h>

#define SHIELD_PACKAGE "database.postgresql"
#define SHIELD_NO_TIMEOUT_WARNING \
    "query_timeout_ms is not set, so the server stops statements after 5000 ms"

/* A config being built. After the first problem, later steps do nothing. */
typedef struct settings {
    pgev_config *config;
    bool has_database, has_user, has_address, has_query_timeout, never_async;
    unsigned as_text, as_table; /* what `decode` said of the types that default to text */
    char problem[512];          /* empty while all is well */
} settings;

void settings_init(settings *s);
/* A NULL value is skipped. */
void settings_set(settings *s, const char *key, const char *value);
/* Sets every key of a JSON object. NULL is skipped. */
void settings_merge(settings *s, const char *json);
/* settings_init, then a plugin instance's config, with Shield's defaults and required keys. */
void settings_for_instance(settings *s, const char *id, const char *json);
/* Uses up s. NULL means that s->problem says why. loop is NULL if there was no memory for one. */
pgev_pool *settings_open(settings *s, pgev_loop *loop, const pgev_hooks *hooks);

#endif
