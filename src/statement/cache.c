#include "statement/cache.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "base/random.h"

enum {
    /* Bounds how long another session's DDL can go unnoticed. */
    ENTRY_LIFETIME_MS = 60000,
    LONGEST_CACHED_SQL = 256 << 10
};

pgev_error *stmt_new_keyed(const char *key, size_t size, sql_style style, stmt **made) {
    stmt *s = malloc(sizeof *s + size + 1);
    if (!s)
        return error_no_memory();
    *s = (stmt){.references = 1, .style = style, .key_size = size};
    list_init(&s->lru);
    memcpy(s->sql, key, size + 1);
    pgev_error *error = sql_scan_text(s->sql, style, &s->scan);
    if (error)
        free(s);
    else
        *made = s;
    return error;
}

pgev_error *stmt_new(const char *sql, sql_style style, stmt **made) {
    return stmt_new_keyed(sql, strlen(sql), style, made);
}

void stmt_release(stmt *s) {
    if (!s || --s->references > 0)
        return;
    sql_scan_free(&s->scan);
    free(s->types);
    free(s->open);
    free(s->search);
    free(s);
}

void stmt_describe(stmt *s, Oid *types, double now) {
    s->types = types;
    s->described = now;
}

void stmt_clear_for_groups(stmt *s, bool cleared) {
    s->cleared = cleared;
    s->group_after = cleared ? 0 : INFINITY;
}

void stmt_keep_from_groups(stmt *s, double until) {
    s->group_after = until;
}

bool cache_init(cache *c, size_t capacity) {
    *c = (cache){.capacity = capacity, .prefix = random_bits()};
    list_init(&c->lru);
    cache_name(c, 0, c->own_name);
    c->places = calloc(capacity, sizeof(stmt *));
    return c->places;
}

uint64_t cache_spare_id(cache *c) {
    return ++c->next_id;
}

void cache_name(const cache *c, uint64_t id, char name[STMT_NAME_SIZE]) {
    (void)snprintf(name, STMT_NAME_SIZE, "pgev_%08" PRIx32 "_%" PRIx64, c->prefix, id);
}

static stmt *find(const cache *c, const char *sql, size_t size, sql_style style) {
    stmt *s;
    HASH_FIND(hh, c->by_text[style], sql, size, s);
    return s;
}

static void evict(cache *c, stmt *s) {
    HASH_DELETE(hh, c->by_text[s->style], s);
    list_remove(&s->lru);
    c->places[s->place] = NULL;
    c->next_place = s->place;
    c->count--;
    c->drops++;
    s->cached = false;
    stmt_release(s);
}

static void insert(cache *c, stmt *s, size_t size, double now) {
    if (c->count == c->capacity)
        evict(c, OWNER(c->lru.next, stmt, lru));
    HASH_ADD_KEYPTR(hh, c->by_text[s->style], s->sql, size, s);
    if (!s->hh.tbl) /* no memory */
        return;
    while (c->places[c->next_place])
        c->next_place = (c->next_place + 1) % c->capacity;
    s->place = c->next_place;
    c->places[s->place] = stmt_retain(s);
    c->count++;
    list_append(&c->lru, &s->lru);
    s->cached = true;
    s->id = ++c->next_id;
    s->expires = now + ENTRY_LIFETIME_MS;
    cache_name(c, s->id, s->name);
}

void cache_drop(cache *c, stmt *s) {
    s->stale = true;
    if (s->cached)
        evict(c, s);
}

pgev_error *cache_get_keyed(cache *c, const char *key, size_t size, sql_style style, double now,
                            stmt **found) {
    if (size > LONGEST_CACHED_SQL)
        return stmt_new_keyed(key, size, style, found);
    stmt *old = find(c, key, size, style);
    if (old && now < old->expires) {
        list_append(&c->lru, &old->lru);
        *found = stmt_retain(old);
        return NULL;
    }
    pgev_error *error = stmt_new_keyed(key, size, style, found);
    if (error)
        return error;
    if (old) {
        (*found)->history = old->history;
        cache_drop(c, old);
    }
    insert(c, *found, size, now);
    return NULL;
}

pgev_error *cache_get(cache *c, const char *sql, sql_style style, double now, stmt **found) {
    return cache_get_keyed(c, sql, strlen(sql), style, now, found);
}

void cache_compare(cache *c, const stmt *described) {
    stmt *s = find(c, described->sql, described->key_size, described->style);
    if (s && s->types && memcmp(s->types, described->types, s->scan.count * sizeof(Oid)) != 0)
        cache_drop(c, s);
}

void cache_flush(cache *c) {
    LIST_EACH (node, &c->lru)
        cache_drop(c, OWNER(node, stmt, lru));
}

void cache_free(cache *c) {
    cache_flush(c);
    free(c->places);
}
