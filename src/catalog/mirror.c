#include "catalog/mirror.h"

#include <stdlib.h>

enum {
    /* A reading takes milliseconds, which a name that is used once or twice would not repay. */
    MISSES_BEFORE_READING = 3,
    /* With more entries than this, names that were seen only once are left out. */
    FEW_ENTRIES = 1000,
    /* What a check, and a new sentinel, cost besides their entries, in entries. */
    CHECK_OVERHEAD = 20,
    SENTINEL_OVERHEAD = 300,
    KEY_SIZE = 1 + 2 * NAME_SIZE
};

void mirror_init(mirror *m) {
    *m = (mirror){0};
    list_init(&m->known);
    list_init(&m->wanted);
}

static void begin_edition(mirror *m) {
    m->edition++;
    m->rent = 0;
}

static void remove_entry(mirror *m, entry *e) {
    HASH_DELETE(hh, m->by_key, e);
    list_remove(&e->link);
    *(e->known ? &m->known_count : &m->wanted_count) -= 1;
    e->changed = true;
    entry_release(e);
}

void mirror_note_changed(mirror *m, entry *e) {
    if (e->changed)
        return;
    remove_entry(m, e);
    begin_edition(m);
    m->first_edition = m->edition;
    m->watching = WATCH_ALL;
}

void mirror_clear(mirror *m) {
    while (m->by_key)
        mirror_note_changed(m, m->by_key);
    m->in_demand = m->doubted = false;
}

/* ---- Looking up ---- */

static entry *find(const mirror *m, const char *key, size_t size) {
    entry *e;
    HASH_FIND(hh, m->by_key, key, size, e);
    return e;
}

static entry *add(mirror *m, const char *key, size_t size) {
    entry *e = malloc(sizeof *e + size);
    if (!e)
        return NULL;
    *e = (entry){.references = 1, .kind = (entry_kind)*key, .schema = "", .name = ""};
    memcpy(e->key, key, size);
    HASH_ADD_KEYPTR(hh, m->by_key, e->key, size, e);
    if (!e->hh.tbl) {
        free(e);
        return NULL;
    }
    list_init(&e->link);
    list_append(&m->wanted, &e->link);
    m->wanted_count++;
    return e;
}

static size_t name_key(char key[KEY_SIZE], const char *schema, const char *name) {
    key[0] = ENTRY_NAME;
    return (size_t)(stpcpy(stpcpy(key + 1, schema) + 1, name) + 1 - key);
}

static size_t object_key(char key[KEY_SIZE], entry_kind kind, Oid oid) {
    key[0] = (char)kind;
    memcpy(key + 1, &oid, sizeof oid);
    return 1 + sizeof oid;
}

entry *mirror_name(mirror *m, const char *schema, const char *name) {
    char key[KEY_SIZE];
    size_t size = name_key(key, schema, name);
    entry *e = find(m, key, size);
    if (!e && (e = add(m, key, size))) {
        e->schema = e->key + 1;
        e->name = e->schema + strlen(schema) + 1;
    }
    return e;
}

entry *mirror_object(mirror *m, entry_kind kind, Oid oid) {
    char key[KEY_SIZE];
    size_t size = object_key(key, kind, oid);
    entry *e = find(m, key, size);
    if (!e && (e = add(m, key, size)))
        e->oid = oid;
    return e;
}

entry *mirror_find_name(const mirror *m, const char *name) {
    char key[KEY_SIZE];
    return find(m, key, name_key(key, "", name));
}

Oid mirror_array_type(const mirror *m, Oid type) {
    char key[KEY_SIZE];
    bool is_users = type >= FIRST_USER_OID;
    const entry *e =
        find(m, key, object_key(key, is_users ? ENTRY_TYPE : ENTRY_DATABASE, is_users ? type : 0));
    if (e)
        EACH_FACT (f, e)
            if (f->kind == FACT_ARRAY_TYPE && f->oid == type)
                return f->bits;
    return 0;
}

/* ---- What is wanted ---- */

void mirror_note_miss(mirror *m, entry *e, unsigned times) {
    e->wants += times;
    /* A name is looked for in a schema only after an earlier reading, which it completes. */
    m->in_demand |= e->wants >= MISSES_BEFORE_READING || (times && *e->schema);
    list_append(&m->wanted, &e->link);
    if (m->wanted_count > MOST_ENTRIES / 4) /* one-off texts may each bring new names */
        remove_entry(m, OWNER(m->wanted.next, entry, link));
}

void mirror_list_wanted(mirror *m, buf *entries) {
    if (m->known_count > MOST_ENTRIES)
        mirror_clear(m);
    bool has_few = m->known_count + m->wanted_count < FEW_ENTRIES;
    m->in_demand = false;
    LIST_EACH (node, &m->wanted) {
        entry *e = OWNER(node, entry, link);
        if (has_few || e->wants != 1)
            entries_add(entries, e);
    }
}

void mirror_list_known(const mirror *m, buf *entries) {
    LIST_EACH (node, &m->known)
        entries_add(entries, OWNER(node, entry, link));
}

void mirror_note_known(mirror *m, entry *e, double now) {
    if (!m->known_count)
        m->checked = now;
    begin_edition(m);
    e->known = true;
    e->edition = m->edition;
    e->read = now;
    list_append(&m->known, &e->link);
    m->known_count++;
    m->wanted_count--;
}

/* ---- Checks ---- */

void mirror_doubt(mirror *m) {
    m->doubted = true;
}

void mirror_note_checked(mirror *m, double now) {
    m->doubted = false;
    m->checked = now > m->checked ? now : m->checked;
}

static unsigned as_of_now(const mirror *m, unsigned wording) {
    return (wording ^ (unsigned)m->first_edition << 1) | 1;
}

void mirror_note_wording(mirror *m, unsigned wording, bool is_checked) {
    m->checked_wordings[wording % KEPT_WORDINGS] = is_checked ? as_of_now(m, wording) : 0;
}

bool mirror_has_checked_wording(const mirror *m, unsigned wording) {
    return m->checked_wordings[wording % KEPT_WORDINGS] == as_of_now(m, wording);
}

void mirror_watch_less(mirror *m) {
    m->watching = m->watching == WATCH_ALL ? WATCH_RELATIONS : WATCH_NOTHING;
    begin_edition(m);
    m->first_edition = m->edition;
}

bool mirror_pay_rent(mirror *m, size_t entries) {
    m->rent += (double)(CHECK_OVERHEAD + entries);
    return m->rent > (double)(SENTINEL_OVERHEAD + 2 * m->known_count);
}
