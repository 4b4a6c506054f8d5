#include "statement/cache.h"

#include "base/error.h"

enum {
    LONGEST_CACHED_SQL = 256 << 10,
    MOST_TEXT_BYTES = 16 << 20,
    MOST_VARIANTS = 16,
    FEW_SCOPES = 16
};

uint64_t cache_spare_id(cache *c) {
    return ++c->next_id;
}

bool cache_init(cache *c, size_t capacity) {
    *c = (cache){.capacity = capacity};
    list_init(&c->regulars);
    list_init(&c->probation);
    list_init(&c->due);
    c->own = scope_new(NULL, cache_spare_id(c));
    return c->own;
}

/* ---- Scopes ---- */

static void drop_unused_scopes(cache *c) {
    scope *each, *next;
    HASH_ITER(hh, c->by_settings, each, next) {
        if (each->references > 1)
            continue;
        HASH_DELETE(hh, c->by_settings, each);
        list_remove(&each->link);
        scope_release(each);
    }
    c->scopes_in_use = HASH_COUNT(c->by_settings);
}

scope *cache_scope(cache *c, const call_settings *settings) {
    call_settings *naming = call_settings_naming(settings);
    scope *found;
    if (!naming)
        return c->own;
    HASH_FIND(hh, c->by_settings, naming->bytes, naming->size, found);
    if (found)
        return found;
    if (HASH_COUNT(c->by_settings) > 2 * c->scopes_in_use + FEW_SCOPES)
        drop_unused_scopes(c);
    if (!(found = scope_new(naming, cache_spare_id(c))))
        return NULL;
    HASH_ADD_KEYPTR(hh, c->by_settings, naming->bytes, naming->size, found);
    if (found->hh.tbl)
        return found;
    scope_release(found);
    return NULL;
}

/* ---- Leaving ---- */

static stmt *oldest(const list *statements) {
    return OWNER(statements->next, stmt, link);
}

static void let_go(stmt *s, bool stale) {
    list_remove(&s->link);
    s->cached = false;
    s->stale |= stale;
    s->plain = NULL;
    stmt_release(s);
}

static void evict(cache *c, stmt *s, bool stale) {
    LIST_EACH (node, &s->variants)
        let_go(OWNER(node, stmt, link), stale);
    HASH_DELETE(hh, s->scope->by_text[s->style], s);
    *(s->on_probation ? &c->probation_count : &c->regular_count) -= 1;
    c->text_bytes -= s->key_size;
    let_go(s, stale);
}

/* A variant was chosen by what is known of its plain statement, so that goes too. */
void cache_drop(cache *c, stmt *s) {
    s->stale = true;
    if (s->cached)
        evict(c, s->plain ? s->plain : s, true);
}

void cache_flush(cache *c) {
    LIST_EACH (node, &c->regulars)
        evict(c, OWNER(node, stmt, link), true);
    LIST_EACH (node, &c->probation)
        evict(c, OWNER(node, stmt, link), true);
    LIST_EACH (node, &c->due)
        list_remove(node);
    stmt_release(cache_take_trial(c));
    if (c->own)
        scope_forget_catalog(c->own);
    for (scope *each = c->by_settings; each; each = each->hh.next)
        scope_forget_catalog(each);
    c->flushes++;
}

void cache_suspect(cache *c, double now) {
    c->suspected = now;
}

void cache_free(cache *c) {
    cache_flush(c);
    scope *each = c->by_settings;
    HASH_CLEAR(hh, c->by_settings);
    for (scope *next; each; each = next) {
        next = each->hh.next;
        scope_release(each);
    }
    scope_release(c->own);
}

/* ---- Finding ---- */

static stmt *find(const scope *where, const char *sql, size_t size, sql_style style) {
    stmt *s = NULL;
    if (size <= LONGEST_CACHED_SQL)
        HASH_FIND(hh, where->by_text[style], sql, size, s);
    return s;
}

static void take_in(cache *c, stmt *s, list *among) {
    list_append(among, &stmt_retain(s)->link);
    s->cached = true;
    s->id = cache_spare_id(c);
    s->first_used = s->last_used = c->uses;
}

static void insert(cache *c, stmt *s) {
    while (c->probation_count == c->capacity || c->text_bytes + s->key_size > MOST_TEXT_BYTES)
        evict(c, oldest(c->probation_count ? &c->probation : &c->regulars), false);
    HASH_ADD_KEYPTR(hh, s->scope->by_text[s->style], s->sql, s->key_size, s);
    if (!s->hh.tbl) /* no memory */
        return;
    s->on_probation = c->regular_count == c->capacity;
    *(s->on_probation ? &c->probation_count : &c->regular_count) += 1;
    c->text_bytes += s->key_size;
    take_in(c, s, s->on_probation ? &c->probation : &c->regulars);
}

pgev_error *cache_get(cache *c, scope *where, const char *sql, sql_style style, stmt **found) {
    size_t size = strlen(sql);
    stmt *known = find(where, sql, size, style);
    if (known && !stmt_is_stale(known)) {
        list_append(known->on_probation ? &c->probation : &c->regulars, &known->link);
        *found = stmt_retain(known);
        return NULL;
    }
    pgev_error *error = stmt_new_with_key(where, sql, size, style, found);
    if (error || size > LONGEST_CACHED_SQL)
        return error;
    if (known) {
        (*found)->tally = known->tally;
        cache_drop(c, known);
    }
    insert(c, *found);
    return NULL;
}

/* A variant in regular use goes last, so that a stream of rare ones only replace each other. */
static stmt *least_used_variant(const stmt *plain) {
    LIST_EACH (node, &plain->variants)
        if (OWNER(node, stmt, link)->uses < USES_OF_A_REGULAR)
            return OWNER(node, stmt, link);
    return oldest(&plain->variants);
}

pgev_error *cache_get_variant(cache *c, stmt *plain, const char *key, size_t size, stmt **found) {
    size_t count = 0;
    LIST_EACH (node, &plain->variants) {
        stmt *variant = OWNER(node, stmt, link);
        count++;
        if (memcmp(variant->sql + plain->key_size, key + plain->key_size, size - plain->key_size))
            continue;
        list_append(&plain->variants, node);
        variant->uses++;
        *found = stmt_retain(variant);
        return NULL;
    }
    pgev_error *error = stmt_new_with_key(plain->scope, key, size, plain->style, found);
    if (error || !plain->cached)
        return error;
    if (count == MOST_VARIANTS)
        let_go(least_used_variant(plain), false);
    (*found)->plain = plain;
    (*found)->uses = 1;
    take_in(c, *found, &plain->variants);
    return NULL;
}

void cache_compare(cache *c, const stmt *described) {
    stmt *s = find(described->scope, described->sql, strlen(described->sql), described->style);
    stmt *same = described->search ? NULL : s;
    if (s && described->search)
        LIST_EACH (node, &s->variants)
            if (memcmp(OWNER(node, stmt, link)->sql, described->sql, described->key_size) == 0)
                same = OWNER(node, stmt, link);
    if (same && same->types &&
        memcmp(same->types, described->types, same->scan.count * sizeof(Oid)) != 0)
        cache_drop(c, same);
}

/* ---- Use ---- */

/* It has had a few uses on probation. It is admitted if the oldest regular had none meanwhile. */
static void review_probation(cache *c, stmt *s) {
    if (c->regular_count == c->capacity && oldest(&c->regulars)->last_used >= s->first_used) {
        s->first_used = c->uses;
        return;
    }
    if (c->regular_count == c->capacity)
        evict(c, oldest(&c->regulars), false);
    list_append(&c->regulars, &s->link);
    s->on_probation = false;
    c->probation_count--;
    c->regular_count++;
}

bool cache_note_use(cache *c, stmt *s) {
    s->last_used = ++c->uses;
    if (++s->uses % USES_OF_A_REGULAR == 0 && s->on_probation && s->cached)
        review_probation(c, s);
    return s->uses == 1;
}

tally *cache_tally(stmt *s) {
    stmt *plain = s->plain    ? s->plain
                  : s->cached ? s
                              : find(s->scope, s->sql, strlen(s->sql), s->style);
    return plain ? &plain->tally : NULL;
}

/* ---- Proofs ---- */

static void note_due(cache *c, scope *where) {
    if (list_empty(&c->due))
        c->due_since = c->uses;
    if (list_empty(&where->link) && !where->unreadable)
        list_append(&c->due, &where->link);
}

void cache_prove(cache *c, stmt *s, bool wanted) {
    mirror *m = &s->scope->mirror;
    if (wanted && m->doubted)
        note_due(c, s->scope);
    /* With neither a plan nor parameters to keep, there is nothing to gain. */
    if (s->proof || !s->cached || s->scope->unreadable ||
        !(s->scan.flags & SQL_PLANNED || s->scan.count))
        return;
    if (s->plain) {
        cache_prove(c, s->plain, wanted);
        s->proof = proof_retain(s->plain->proof);
    } else if (wanted || s->walked != m->edition) {
        s->walked = m->edition;
        s->proof = proof_new(m, stmt_text(s), s->scan.flags, wanted, pgev_now());
        c->recalls_sequences |= s->proof && s->proof->reach.effects & EFFECT_RECALLS;
    }
    if (m->in_demand)
        note_due(c, s->scope);
}

void cache_want_trial(cache *c, stmt *s) {
    if (c->on_trial || s->had_trial)
        return;
    c->on_trial = stmt_retain(s);
    s->had_trial = true;
}

void cache_doubt(cache *c, scope *where) {
    mirror_doubt(&where->mirror);
    note_due(c, where);
}

scope *cache_take_due(cache *c) {
    return list_empty(&c->due) ? NULL : scope_retain(OWNER(list_pop(&c->due), scope, link));
}

stmt *cache_take_trial(cache *c) {
    stmt *s = c->on_trial;
    c->on_trial = NULL;
    return s;
}
