#include "config/call_settings.h"

#include <math.h>
#include <stdlib.h>
#include <uthash.h>

#include "base/error.h"
#include "codec/number.h"
#include "config/config.h"
#include "sql/token.h"
#include "sql/words.h"

typedef struct setting {
    const char *name, *value;
    bool overrides;
} setting;

typedef struct setting_list {
    size_t count;
    setting items[PGEV_MAX_SETTINGS];
} setting_list;

/* The role is set last, since it may not have the right to set the others. */
static int compare_names(const char *a, const char *b) {
    int a_is_role = strcmp(a, "role") == 0, b_is_role = strcmp(b, "role") == 0;
    return a_is_role != b_is_role ? a_is_role - b_is_role : strcmp(a, b);
}

/* False if the list is full. */
static bool put(setting_list *all, setting one) {
    setting *at = all->items, *end = at + all->count;
    while (at < end && compare_names(at->name, one.name) < 0)
        at++;
    if (at == end || strcmp(at->name, one.name) != 0) {
        if (all->count++ == PGEV_MAX_SETTINGS)
            return false;
        memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
    }
    *at = one;
    return true;
}

static call_settings *pack(const setting_list *all) {
    size_t names_size = 0, size = 0;
    for (size_t i = 0; i < all->count; i++) {
        names_size += strlen(all->items[i].name) + 1;
        size += strlen(all->items[i].name) + strlen(all->items[i].value) + 2;
    }
    call_settings *made = malloc(sizeof *made + size);
    if (!made)
        return NULL;
    *made = (call_settings){
        .references = 1, .count = all->count, .names_size = names_size, .size = size};
    char *name = made->bytes, *value = name + names_size;
    for (size_t i = 0; i < all->count; i++) {
        name = stpcpy(name, all->items[i].name) + 1;
        value = stpcpy(value, all->items[i].value) + 1;
        made->overrides |= (uint64_t)all->items[i].overrides << i;
    }
    HASH_VALUE(made->bytes, size, made->hash);
    return made;
}

static call_settings *pack_with_naming(const setting_list *all) {
    setting_list naming;
    naming.count = 0;
    for (size_t i = 0; i < all->count; i++) {
        token word = token_read(all->items[i].name);
        if (!*word.end && token_in(&word, PARSER_SETTINGS))
            naming.items[naming.count++] = all->items[i];
    }
    call_settings *made = pack(all);
    if (made && naming.count &&
        !(made->naming = naming.count < all->count ? pack(&naming) : made)) {
        free(made);
        return NULL;
    }
    return made;
}

/* ---- From values ---- */

/* False if it is of no kind that a setting can have, or has a NUL. */
static bool write_text(buf *text, const pgev_value *value) {
    char digits[NUMBER_TEXT_MAX];
    int64_t whole = value->as.integer;
    if (value->kind == PGEV_INT ||
        (value->kind == PGEV_FLOAT && float_to_int(value->as.real, &whole)))
        buf_append(text, digits, (size_t)(int_write(digits, whole) - digits));
    else if (value->kind == PGEV_FLOAT && isfinite(value->as.real))
        buf_append(text, digits, (size_t)(float_write(digits, value->as.real) - digits));
    else if (value->kind == PGEV_BOOL)
        buf_text(text, value->as.boolean ? "true" : "false");
    else if ((value->kind == PGEV_STRING || value->kind == PGEV_NUMBER) &&
             (!value->size || !memchr(value->as.bytes, '\0', value->size)))
        buf_append(text, value->as.bytes, value->size);
    else
        return false;
    buf_byte(text, '\0');
    return true;
}

static pgev_error *write_pairs(buf *text, const pgev_value *map) {
    const pgev_value *key = map + 1;
    for (uint32_t i = 0; i < map->size; i++, key += 2) {
        size_t start = text->size;
        if (key->kind != PGEV_STRING || !key->size || !write_text(text, key))
            return error_new(PGEV_E_MISUSE, "option 'settings' must have names as its keys");
        for (char *c = text->data + start; !text->failed && *c; c++)
            *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
        if (!write_text(text, key + 1))
            return error_new(
                PGEV_E_INVALID_PARAMETER,
                "the setting '%.*s' must be a finite number, a boolean or a string with no "
                "NUL byte",
                (int)key->size, key->as.bytes);
    }
    return text->failed ? error_no_memory() : NULL;
}

static bool is_transaction_mode(const char *name) {
    name += strncmp(name, "default_", strlen("default_")) == 0 ? strlen("default_") : 0;
    return strcmp(name, "transaction_isolation") == 0 ||
           strcmp(name, "transaction_read_only") == 0 ||
           strcmp(name, "transaction_deferrable") == 0;
}

static pgev_error *add_pairs(setting_list *all, const buf *text, bool overrides) {
    for (const char *name = text->data, *value; name < text->data + text->size;
         name = value + strlen(value) + 1) {
        value = name + strlen(name) + 1;
        pgev_error *refusal = config_check_setting(name, value);
        if (refusal)
            return refusal;
        if (is_transaction_mode(name))
            return error_new(PGEV_E_MISUSE,
                             "the setting '%s' comes too late for a call's own transaction: give a "
                             "transaction the option isolation, read_only or deferrable",
                             name);
        if (!config_setting_is_fixed(name) && !put(all, (setting){name, value, overrides}))
            return error_new(PGEV_E_MISUSE, "a call takes at most %d settings", PGEV_MAX_SETTINGS);
    }
    return NULL;
}

pgev_error *call_settings_new(call_settings *outer, const pgev_value *map, call_settings **made) {
    *made = NULL;
    if (map && map->kind != PGEV_MAP && map->kind != PGEV_EMPTY)
        return error_new(PGEV_E_MISUSE, "option 'settings' must be a map from names to values");
    if (!map || map->kind == PGEV_EMPTY || !map->size) {
        *made = call_settings_retain(outer);
        return NULL;
    }
    setting_list all;
    all.count = 0;
    if (outer)
        EACH_SETTING (name, value, outer)
            all.items[all.count++] = (setting){name, value, false};
    buf text = {0};
    pgev_error *error = write_pairs(&text, map);
    error = error ? error : add_pairs(&all, &text, outer);
    if (!error && all.count && !(*made = pack_with_naming(&all)))
        error = error_no_memory();
    buf_free(&text);
    return error;
}

call_settings *call_settings_retain(call_settings *settings) {
    if (settings)
        settings->references++;
    return settings;
}

void call_settings_release(call_settings *settings) {
    if (!settings || --settings->references > 0)
        return;
    if (settings->naming != settings)
        call_settings_release(settings->naming);
    free(settings);
}

/* ---- Comparing ---- */

const char *call_settings_value(const call_settings *settings, const char *name) {
    if (settings)
        EACH_SETTING (each, value, settings)
            if (strcmp(each, name) == 0)
                return value;
    return NULL;
}

static bool has_built_ins_of(const call_settings *a, const call_settings *b) {
    if (b)
        EACH_SETTING (name, value, b) {
            const char *own = strchr(name, '.') ? value : call_settings_value(a, name);
            if (!own || strcmp(own, value) != 0)
                return false;
        }
    return true;
}

bool call_settings_alike(const call_settings *a, const call_settings *b) {
    return call_settings_equal(a, b) || (has_built_ins_of(a, b) && has_built_ins_of(b, a));
}
