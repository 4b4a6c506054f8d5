#include "catalog/facts.h"

#include <stdlib.h>

#include "catalog/built_ins.h"
#include "catalog/node_tree.h"
#include "sql/token.h"

/* facts.sql says what each holds. */
enum {
    CELL_OWNER_KIND,
    CELL_OWNER,
    CELL_FACT,
    CELL_NUMBER,
    CELL_WHEN,
    CELL_ONLY,
    CELL_LABEL,
    CELL_TEXT
};

enum {
    MOST_TEXT_BYTES = 1 << 20
};

/* Fills in one entry from one row. */
typedef struct learner {
    mirror *mirror;
    entry *entry;
    fact conditions; /* those of the row, which all its facts have */
    bool failed;
} learner;

static int64_t number_at(const PGresult *rows, int row, int column) {
    return strtoll(PQgetvalue(rows, row, column), NULL, 10);
}

/* A name's number is its place among the entries, from 1. */
static entry *owner_of(mirror *m, const buf *entries, const PGresult *rows, int row) {
    entry_kind kind = (entry_kind)*PQgetvalue(rows, row, CELL_OWNER_KIND);
    size_t number = (size_t)number_at(rows, row, CELL_OWNER);
    if (kind != ENTRY_NAME)
        return mirror_object(m, kind, (Oid)number);
    return number - 1 < entries_count(entries) ? entries_at(entries, number - 1) : NULL;
}

static int stamp_named(const char *name) {
    static const char *const names[STAMP_KINDS] = {"shape", "rules", "names"};
    for (int i = 0; i < STAMP_KINDS; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    return -1;
}

static unsigned effects_named(const char *words) {
#define AS_NAMED(constant, name) {name, EFFECT_##constant},
    static const struct {
        const char *name;
        unsigned bit;
    } all[] = {EFFECTS(AS_NAMED){"called", NAME_CALLED}, {"attribute", NAME_ATTRIBUTE}};
    unsigned bits = 0;
    for (token t = token_read(words); t.kind != TOKEN_END; t = token_after(&t))
        for (size_t i = 0; i < sizeof all / sizeof *all; i++)
            bits |= token_is(&t, all[i].name) ? all[i].bit : 0;
    return bits;
}

/* ---- Adding facts ---- */

static uint32_t keep_text(const learner *l, const char *text) {
    buf *texts = &l->entry->texts;
    if (!*text)
        return 0;
    if (!texts->size)
        buf_byte(texts, '\0');
    size_t offset = texts->size;
    buf_append(texts, text, strlen(text) + 1);
    return (uint32_t)offset;
}

static void add(const learner *l, fact f) {
    f.when = l->conditions.when;
    f.column = l->conditions.column;
    f.symbol = l->conditions.symbol;
    f.place = l->conditions.place;
    buf_append(&l->entry->facts, &f, sizeof f);
}

/* What a fact leads to is read with it, whether or not this statement needs it. */
static void want(learner *l, const entry *e) {
    l->failed |= !e;
}

static void add_object(void *data, entry_kind kind, Oid oid, const call_arguments *arguments) {
    learner *l = data;
    if (oid == 0 || (kind == ENTRY_TYPE && oid < FIRST_USER_OID))
        return;
    add(l, (fact){.kind = FACT_OBJECT,
                  .object = kind,
                  .oid = oid,
                  .arguments = built_in_arguments(arguments)});
    want(l, mirror_object(l->mirror, kind, oid));
}

static void add_effects(void *data, unsigned effects, const char *cause) {
    add(data, (fact){.kind = FACT_EFFECTS, .bits = effects, .text = keep_text(data, cause)});
}

static void add_name(void *data, const sql_name *name) {
    learner *l = data;
    add(l, (fact){.kind = FACT_NAME,
                  .bits = name->uses,
                  .arguments = built_in_arguments(&name->arguments),
                  .text = keep_text(l, name->name),
                  .qualifier = keep_text(l, name->qualifier)});
    want(l, mirror_name(l->mirror, "", name->name));
}

static void add_operators(void *data, const char *run) {
    add(data, (fact){.kind = FACT_OPERATORS, .text = keep_text(data, run)});
}

static void add_searched(void *data, const sql_name *name) {
    add(data, (fact){.kind = FACT_SEARCHES, .text = keep_text(data, name->name)});
    want(data, mirror_name(((learner *)data)->mirror, "", name->name));
}

static void skip_operators(void *data, const char *run) {
    (void)data, (void)run;
}

static void skip_effects(void *data, unsigned effects, const char *cause) {
    (void)data, (void)effects, (void)cause;
}

/* ---- Rows ---- */

static bool is(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static void read_code(learner *l, const char *kind, const char *text, int server_version) {
    if (strlen(text) > MOST_TEXT_BYTES)
        add_effects(l, EFFECT_OPAQUE, "too much to read");
    else if (!is(kind, "tree"))
        sql_visit_effects(text, is(kind, "sql") ? SQL_BODY : SQL_PLPGSQL_BODY,
                          &(effects_visitor){add_name, add_operators, add_effects, l});
    else if (server_version <= NEWEST_KNOWN_SERVER)
        node_tree_visit(text, &(node_tree_visitor){add_object, add_effects, l});
    else if (*text)
        add_effects(l, EFFECT_OPAQUE, "an expression of a newer server than pgev knows");
}

static void read_fact(learner *l, const char *kind, Oid number, const char *label,
                      const char *text) {
    if (is(kind, "relation") || is(kind, "function") || is(kind, "type"))
        add_object(l, (entry_kind)*kind, number, &(call_arguments){0});
    else if (is(kind, "effects"))
        add_effects(l, effects_named(text), label);
    else if (is(kind, "built_in") && strlen(text) == 2)
        add(l, (fact){.kind = FACT_BUILT_IN,
                      .oid = number,
                      .text = keep_text(l, label),
                      .volatility = text[0],
                      .parallel = text[1]});
    else if (is(kind, "schema"))
        add(l, (fact){.kind = FACT_SCHEMA});
    else if (is(kind, "searches"))
        sql_visit_effects(text, SQL_STATEMENT,
                          &(effects_visitor){add_searched, skip_operators, skip_effects, l});
    else if (is(kind, "reference"))
        add(l, (fact){.kind = FACT_REFERENCE, .text = keep_text(l, text)});
    else if (is(kind, "array_type"))
        add(l,
            (fact){.kind = FACT_ARRAY_TYPE, .oid = number, .bits = (Oid)strtoul(text, NULL, 10)});
}

static void read_row(learner *l, const PGresult *rows, int row, int server_version) {
    const char *kind = PQgetvalue(rows, row, CELL_FACT), *text = PQgetvalue(rows, row, CELL_TEXT);
    const char *label = PQgetvalue(rows, row, CELL_LABEL), *only = PQgetvalue(rows, row, CELL_ONLY);
    int64_t number = number_at(rows, row, CELL_NUMBER);
    if (stamp_named(kind) >= 0) {
        l->entry->stamps[stamp_named(kind)] += number;
        return;
    }
    bool is_code = is(kind, "tree") || is(kind, "sql") || is(kind, "plpgsql");
    l->conditions = (fact){.when = effects_named(PQgetvalue(rows, row, CELL_WHEN)),
                           .place = is_code ? keep_text(l, label) : 0};
    *(l->conditions.when ? &l->conditions.column : &l->conditions.symbol) = keep_text(l, only);
    if (is_code)
        read_code(l, kind, text, server_version);
    else
        read_fact(l, kind, (Oid)number, label, text);
}

/* Another connection may have read an entry meanwhile, or found it changed. */
static bool is_unread(const entry *e) {
    return !e->known && !e->changed;
}

static uint64_t mark_all(mirror *m, const buf *entries) {
    m->marks++;
    for (size_t i = 0; i < entries_count(entries); i++)
        entries_at(entries, i)->reached = m->marks;
    return m->marks;
}

bool facts_learn(mirror *m, const buf *entries, const PGresult *rows, int server_version,
                 double now) {
    learner l = {.mirror = m};
    uint64_t asked = mark_all(m, entries);
    for (int row = 0; row < PQntuples(rows) && !l.failed; row++) {
        l.entry = owner_of(m, entries, rows, row);
        l.failed = !l.entry;
        if (l.entry && l.entry->reached == asked && is_unread(l.entry))
            read_row(&l, rows, row, server_version);
    }
    for (size_t i = 0; i < entries_count(entries); i++) {
        entry *e = entries_at(entries, i);
        l.failed |= e->facts.failed || e->texts.failed;
        if (is_unread(e) && l.failed)
            mirror_note_changed(m, e);
        else if (is_unread(e))
            mirror_note_known(m, e, now);
    }
    return !l.failed;
}

bool facts_compare(mirror *m, const buf *entries, const PGresult *rows) {
    size_t count = entries_count(entries);
    int64_t *found = calloc(count + 1, sizeof *found);
    if (!found)
        return false;
    /* Each gets a mark that tells its place. */
    uint64_t first = m->marks + 1;
    for (size_t i = 0; i < count; i++)
        entries_at(entries, i)->reached = ++m->marks;
    for (int row = 0; row < PQntuples(rows); row++) {
        const entry *e = owner_of(m, entries, rows, row);
        if (e && e->reached >= first)
            found[e->reached - first] += number_at(rows, row, CELL_NUMBER);
    }
    for (size_t i = 0; i < count; i++) {
        entry *e = entries_at(entries, i);
        if (found[i] == e->stamps[STAMP_SHAPE] + e->stamps[STAMP_RULES] + e->stamps[STAMP_NAMES])
            continue;
        if (e->kind == ENTRY_DATABASE && !e->changed) /* its operators are among types' facts */
            mirror_clear(m);
        mirror_note_changed(m, e);
    }
    free(found);
    return true;
}
