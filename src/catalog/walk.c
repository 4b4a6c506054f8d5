#include "catalog/walk.h"

#include <stdio.h>

#include "catalog/built_ins.h"
#include "sql/scan.h"

enum {
    /* Past either of these a statement is opaque. */
    MOST_REACHED = 4000,
    MOST_SEARCHED_SCHEMAS = 16
};

/* A fact may count only with effects that are found later, so a walk makes passes until one adds
 * nothing of that kind. */
typedef struct walker {
    mirror *mirror;
    reach *found;
    buf missing;
    uint64_t walk, pass; /* their marks */
    bool grew;
    buf operators; /* the runs of their characters, each after a space */
    const entry *schemas[MOST_SEARCHED_SCHEMAS];
    size_t schema_count;
} walker;

const char *class_name(stmt_class class) {
    static const char *const names[] = {"unknown", "opaque", "undoable", "plain write",
                                        "plain read"};
    return names[class];
}

/* ---- Effects ---- */

static stmt_class class_of(unsigned effects) {
    if (effects & (EFFECT_OPAQUE | EFFECT_DEFERS))
        return CLASS_OPAQUE;
    if (effects & EFFECT_OWN_TRANSACTION)
        return CLASS_UNDOABLE;
    if (effects & EFFECT_WRITES)
        return CLASS_PLAIN_WRITE;
    return effects & (EFFECT_LOCKS_ROWS | EFFECT_VARIES) ? CLASS_UNDOABLE : CLASS_PLAIN_READ;
}

/* The first cause of the present class is its reason. */
static void add_effects_in(walker *w, unsigned effects, const char *what, const char *cause,
                           const char *place) {
    reach *r = w->found;
    unsigned all = r->effects | effects;
    if (class_of(all) != r->class)
        (void)snprintf(r->reason, sizeof r->reason, "%s%s%s%s", what, cause, *place ? ", in " : "",
                       place);
    w->grew |= (all ^ r->effects) & (EFFECT_WRITES | EFFECT_UPDATES_ANY);
    r->effects = all;
    r->class = class_of(all);
}

static void add_effects(void *data, unsigned effects, const char *cause) {
    add_effects_in(data, effects, "", cause, "");
}

static void overflow(walker *w) {
    w->found->is_whole = false;
    add_effects(w, EFFECT_OPAQUE, "it reaches too much to read");
}

static void add_operators(void *data, const char *run) {
    walker *w = data;
    if (w->operators.size && memmem(w->operators.data, w->operators.size, run, strlen(run)))
        return;
    buf_printf(&w->operators, " %s", run);
    w->grew = true;
}

/* ---- Entries ---- */

/* Whether its facts can be followed. */
static bool reach_entry(walker *w, entry *e) {
    reach *r = w->found;
    if (!e) {
        w->missing.failed = true;
        return false;
    }
    if (e->reached == w->pass)
        return e->known;
    if (entries_count(&r->entries) + entries_count(&w->missing) == MOST_REACHED) {
        overflow(w);
        return false;
    }
    e->reached = w->pass;
    entries_add(e->known ? &r->entries : &w->missing, e);
    return e->known;
}

static bool is_assigned(const walker *w, const char *column) {
    const entry *name = mirror_find_name(w->mirror, column);
    return w->found->effects & EFFECT_UPDATES_ANY || (name && name->assigned == w->walk);
}

static bool counts(const walker *w, const entry *e, const fact *f, unsigned uses) {
    const char *symbol = entry_text(e, f->symbol);
    return (!f->when || f->when & (w->found->effects | uses)) &&
           (!f->column || is_assigned(w, entry_text(e, f->column))) &&
           (!*symbol || (w->operators.size &&
                         memmem(w->operators.data, w->operators.size, symbol, strlen(symbol))));
}

static void judge(walker *w, const entry *e, const fact *f, unsigned arguments) {
    const char *name = entry_text(e, f->text);
    add_effects_in(
        w, built_in_effects(name, f->volatility, f->parallel, f->oid < FIRST_USER_OID, arguments),
        "the function ", name, "");
}

/* A built-in is judged for each call of it, since its arguments may matter. */
static void reach_object(walker *w, entry_kind kind, Oid oid, unsigned arguments) {
    entry *e = mirror_object(w->mirror, kind, oid);
    if (reach_entry(w, e) && kind == ENTRY_FUNCTION)
        EACH_FACT (f, e)
            if (f->kind == FACT_BUILT_IN)
                judge(w, e, f, arguments);
}

static entry *reach_name_in(walker *w, const char *schema, const char *name, unsigned uses,
                            unsigned arguments) {
    entry *e = mirror_name(w->mirror, schema, name);
    if (!reach_entry(w, e))
        return NULL;
    EACH_FACT (f, e) {
        if (f->kind == FACT_OBJECT && counts(w, e, f, uses))
            reach_object(w, f->object, f->oid, arguments);
        else if (f->kind == FACT_BUILT_IN && counts(w, e, f, uses))
            judge(w, e, f, arguments);
    }
    return e;
}

static bool is_schema(const entry *e) {
    if (e)
        EACH_FACT (f, e)
            if (f->kind == FACT_SCHEMA)
                return true;
    return false;
}

static void reach_name(walker *w, const char *qualifier, const char *name, unsigned uses,
                       unsigned arguments) {
    entry *e = reach_name_in(w, "", name, uses, arguments);
    if (e && uses & NAME_ASSIGNED) {
        w->grew |= e->assigned != w->walk;
        e->assigned = w->walk;
    }
    if (*qualifier && is_schema(mirror_find_name(w->mirror, qualifier)))
        reach_name_in(w, qualifier, name, uses, arguments);
    for (size_t i = 0; i < w->schema_count; i++)
        reach_name_in(w, w->schemas[i]->name, name, uses, arguments);
}

static void add_name(void *data, const sql_name *name) {
    reach *r = ((walker *)data)->found;
    unsigned hash;
    HASH_VALUE(name->name, strlen(name->name), hash);
    r->wording = r->wording * 31 + hash + name->uses;
    reach_name(data, name->qualifier, name->name, name->uses, built_in_arguments(&name->arguments));
}

/* The functions that such a function calls have its path too, so all names are looked up there. */
static void search_also(walker *w, const char *schema) {
    const entry *e = reach_name_in(w, "", schema, 0, 0);
    for (size_t i = 0; i < w->schema_count; i++)
        e = w->schemas[i] == e ? NULL : e;
    if (!is_schema(e))
        return;
    if (w->schema_count == MOST_SEARCHED_SCHEMAS) {
        overflow(w);
        return;
    }
    w->schemas[w->schema_count++] = e;
    w->grew = true;
}

static void follow(walker *w, const entry *e, const fact *f) {
    const char *text = entry_text(e, f->text);
    if (f->kind == FACT_OBJECT)
        reach_object(w, f->object, f->oid, f->arguments);
    else if (f->kind == FACT_NAME)
        reach_name(w, entry_text(e, f->qualifier), text, f->bits, f->arguments);
    else if (f->kind == FACT_OPERATORS)
        add_operators(w, text);
    else if (f->kind == FACT_EFFECTS)
        add_effects_in(w, f->bits, "", text, entry_text(e, f->place));
    else if (f->kind == FACT_SEARCHES)
        search_also(w, text);
}

/* ---- Passes ---- */

static void make_pass(walker *w, const char *sql) {
    buf *entries = &w->found->entries;
    bool failed = entries->failed || w->missing.failed;
    entries_free(entries);
    entries_free(&w->missing);
    w->missing.failed = failed;
    w->pass = ++w->mirror->marks;
    w->found->wording = 1;
    reach_object(w, ENTRY_DATABASE, 0, 0);
    sql_visit_effects(sql, SQL_STATEMENT,
                      &(effects_visitor){add_name, add_operators, add_effects, w});
    w->grew = false; /* only objects' facts have conditions, and none has been followed yet */
    for (size_t i = 0; i < entries_count(entries); i++) {
        const entry *e = entries_at(entries, i);
        if (e->kind != ENTRY_NAME)
            EACH_FACT (f, e)
                if (f->kind != FACT_ARRAY_TYPE && counts(w, e, f, 0))
                    follow(w, e, f);
    }
}

static void sum_up(reach *r) {
    for (size_t i = 0; i < entries_count(&r->entries); i++) {
        const entry *e = entries_at(&r->entries, i);
        r->edition = e->edition > r->edition ? e->edition : r->edition;
        r->read = e->read > r->read ? e->read : r->read;
        r->has_functions |= e->kind == ENTRY_FUNCTION && e->oid >= FIRST_USER_OID;
    }
}

bool walk(mirror *m, const char *sql, unsigned sql_flags, unsigned misses, reach *found) {
    *found = (reach){.class = CLASS_PLAIN_READ, .is_whole = true, .reason = "it only reads"};
    walker w = {.mirror = m, .found = found, .walk = ++m->marks};
    if (sql_flags & (SQL_SESSION | SQL_RENAMES))
        add_effects(&w, EFFECT_OPAQUE, "it changes the session or the schema");
    else if (!(sql_flags & SQL_PLANNED))
        add_effects(&w, EFFECT_OPAQUE, "it is a utility command");
    do
        make_pass(&w, sql);
    while (w.grew && found->is_whole);

    bool failed = found->entries.failed || w.missing.failed || w.operators.failed;
    bool complete = !failed && (!w.missing.size || !found->is_whole);
    for (size_t i = 0; i < entries_count(&w.missing); i++)
        if (!entries_at(&w.missing, i)->changed)
            mirror_note_miss(m, entries_at(&w.missing, i), found->is_whole ? misses : 0);
    entries_free(&w.missing);
    buf_free(&w.operators);
    sum_up(found);
    if (!complete || !found->is_whole)
        entries_free(&found->entries);
    return complete;
}

bool reach_shares_a_relation(mirror *m, const reach *a, const reach *b) {
    uint64_t mark = ++m->marks;
    for (size_t i = 0; i < entries_count(&a->entries); i++)
        entries_at(&a->entries, i)->reached = mark;
    for (size_t i = 0; i < entries_count(&b->entries); i++) {
        const entry *e = entries_at(&b->entries, i);
        if (e->kind == ENTRY_RELATION && e->reached == mark)
            return true;
    }
    return false;
}
