#include "statement/cache.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "base/random.h"

enum {
    LONGEST_CACHED_SQL = 256 << 10
};

pgev_error *stmt_new_keyed(const char *key, size_t size, sql_style style, stmt **made) {
    stmt *s = malloc(sizeof *s + size + 1);
    if (!s)
        return error_no_memory();
    *s = (stmt){.references = 1, .style = style, .key_size = size};
    list_init(&s->lru);
    proof_init(&s->proof);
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
    proof_free(&s->proof);
    merged_free(&s->merged);
    free(s);
}

void stmt_describe(stmt *s, Oid *types, double asked) {
    s->types = types;
    s->described = s->confirmed = asked;
}

void stmt_confirm(stmt *s, double asked) {
    s->confirmed = fmax(s->confirmed, asked);
}

bool cache_init(cache *c, size_t capacity) {
    *c = (cache){.capacity = capacity};
    list_init(&c->lru);
    list_init(&c->reaches);
    list_init(&c->due);
    (void)snprintf(c->prefix, sizeof c->prefix, "pgev_%08" PRIx32 "_", random_bits());
    c->places = calloc(capacity, sizeof(stmt *));
    return c->places;
}

uint64_t cache_spare_id(cache *c) {
    return ++c->next_id;
}

void cache_name(const cache *c, uint64_t id, bool merged, char name[STMT_NAME_SIZE]) {
    (void)snprintf(name, STMT_NAME_SIZE, "%s%" PRIx64 "%s", c->prefix, id, merged ? "m" : "");
}

static stmt *find(const cache *c, const char *sql, size_t size, sql_style style) {
    stmt *s;
    HASH_FIND(hh, c->by_text[style], sql, size, s);
    return s;
}

static void evict(cache *c, stmt *s) {
    HASH_DELETE(hh, c->by_text[s->style], s);
    list_remove(&s->lru);
    proof_leave_list(&s->proof);
    c->places[s->place] = NULL;
    c->next_place = s->place;
    c->count--;
    c->drops++;
    s->cached = false;
    stmt_release(s);
}

static void insert(cache *c, stmt *s, size_t size) {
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
    cache_name(c, s->id, false, s->names[false]);
    cache_name(c, s->id, true, s->names[true]);
}

static void drop_one(cache *c, stmt *s) {
    s->stale = true;
    if (s->cached)
        evict(c, s);
}

/* A variant was chosen by what is known of its plain statement, so that goes too. */
void cache_drop(cache *c, stmt *s) {
    stmt *plain = s->search && s->cached ? find(c, s->sql, strlen(s->sql), s->style) : NULL;
    drop_one(c, s);
    if (plain)
        drop_one(c, plain);
}

void cache_drop_reach(cache *c, const reach *r) {
    /* Dropping one may drop another, and may free the reach. */
    for (size_t place = 0, left = r->statements; left && place < c->capacity; place++) {
        if (c->places[place] && c->places[place]->proof.reach == r) {
            left--;
            cache_drop(c, c->places[place]);
        }
    }
}

pgev_error *cache_get_keyed(cache *c, const char *key, size_t size, sql_style style, stmt **found) {
    stmt *known = size > LONGEST_CACHED_SQL ? NULL : find(c, key, size, style);
    if (known) {
        list_append(&c->lru, &known->lru);
        *found = stmt_retain(known);
        return NULL;
    }
    pgev_error *error = stmt_new_keyed(key, size, style, found);
    if (!error && size <= LONGEST_CACHED_SQL)
        insert(c, *found, size);
    return error;
}

pgev_error *cache_get(cache *c, const char *sql, sql_style style, stmt **found) {
    return cache_get_keyed(c, sql, strlen(sql), style, found);
}

void cache_note_use(cache *c, stmt *s) {
    /* With neither a plan nor parameters to keep, there is nothing to gain. */
    if (s->cached && (s->scan.flags & SQL_PLANNED || s->scan.count))
        proof_note_use(&s->proof, &c->due);
}

stmt *cache_take_due(cache *c) {
    if (list_empty(&c->due))
        return NULL;
    stmt *s = OWNER(c->due.next, stmt, proof.link);
    proof_leave_list(&s->proof);
    return stmt_retain(s);
}

void cache_compare(cache *c, const stmt *described) {
    stmt *s = find(c, described->sql, described->key_size, described->style);
    if (s && s->types && memcmp(s->types, described->types, s->scan.count * sizeof(Oid)) != 0)
        cache_drop(c, s);
}

void cache_flush(cache *c) {
    LIST_EACH (node, &c->lru)
        drop_one(c, OWNER(node, stmt, lru));
}

void cache_free(cache *c) {
    cache_flush(c);
    LIST_EACH (node, &c->reaches) /* calls may keep their statements, and so these */
        list_remove(node);
    free(c->places);
}
