/* Server settings for one call or one transaction, which lie over the pool's. NULL stands for none
 * everywhere. They never change once made. */
#ifndef PGEV_CONFIG_CALL_SETTINGS_H
#define PGEV_CONFIG_CALL_SETTINGS_H

#include <string.h>

#include "pgev.h"

typedef struct call_settings {
    size_t references, count;
    /* Those of them that change what SQL means, such as search_path. It may be the whole. */
    struct call_settings *naming;
    size_t names_size, size;
    unsigned hash;
    /* A bit for each that was laid over outer settings, in order. SQL may have changed those, so
     * these are set even where the two agree. */
    uint64_t overrides;
    /* The names, in lower case and in the order to be set, then the values. Each has a NUL. */
    char bytes[];
} call_settings;

#define EACH_SETTING(name, value, settings)                                              \
    for (const char *name = (settings)->bytes, *value = (name) + (settings)->names_size; \
         (name) < (settings)->bytes + (settings)->names_size;                            \
         (name) += strlen(name) + 1, (value) += strlen(value) + 1)

/* Lays map, which may be NULL, over outer. Returns NULL, or why it cannot. */
pgev_error *call_settings_new(call_settings *outer, const pgev_value *map, call_settings **made);
call_settings *call_settings_retain(call_settings *settings);
void call_settings_release(call_settings *settings);
/* NULL if it has none of that name. */
const char *call_settings_value(const call_settings *settings, const char *name);
/* Whether they differ only in custom settings, such as app.tenant. Then SQL means the same under
 * both, and so does a commit. */
bool call_settings_alike(const call_settings *a, const call_settings *b);

static inline call_settings *call_settings_naming(const call_settings *settings) {
    return settings ? settings->naming : NULL;
}

static inline bool call_settings_equal(const call_settings *a, const call_settings *b) {
    return a == b || (a && b && a->hash == b->hash && a->size == b->size &&
                      memcmp(a->bytes, b->bytes, a->size) == 0);
}

#endif
