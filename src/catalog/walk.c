#include "catalog/walk.h"

#include <stdio.h>
#include <stdlib.h>
#include <uthash.h>

#include "catalog/built_ins.h"
#include "catalog/node_tree.h"
#include "sql/scan.h"

/* Past any of these a statement is opaque. */
enum {
    MOST_STEPS = 24,
    MOST_NAMES = 4000,
    MOST_OBJECTS = 4000,
    MOST_TEXT_BYTES = 1 << 20
};

typedef struct name {
    UT_hash_handle hh;
    char key[]; /* its use, then its text */
} name;

struct walk {
    oid_set sets[FULL_PARAMS];
    name *names;
    buf lists[NAME_USES]; /* the items of an array literal, each after a comma */
    unsigned effects, steps;
    bool grew, overflowed, no_memory;
    char reason[REASON_SIZE];
    const char *place; /* what is being read; NULL for the statement itself */
    buf params;

    /* From the latest step. */
    char stamps[2][48];
    buf references, array_types;
    bool lacks_reference, has_domain;
    size_t text_bytes;
};

/* ---- What it has found ---- */

static stmt_class class_of(unsigned effects) {
    if (effects & EFFECT_OPAQUE)
        return CLASS_OPAQUE;
    if (effects & EFFECT_OWN_TRANSACTION)
        return CLASS_UNDOABLE;
    if (effects & EFFECT_WRITES)
        return CLASS_PLAIN_WRITE;
    return effects ? CLASS_UNDOABLE : CLASS_PLAIN_READ;
}

/* The first cause of the present class is its reason. */
static void add_effects(void *data, unsigned effects, const char *cause) {
    walk *w = data;
    unsigned all = w->effects | effects, steering = EFFECT_WRITES | EFFECT_UPDATES_ANY;
    if (class_of(all) != class_of(w->effects))
        (void)snprintf(w->reason, sizeof w->reason, "%s%s%s", cause, w->place ? ", in " : "",
                       w->place ? w->place : "");
    w->grew |= (all & steering) != (w->effects & steering);
    w->effects = all;
}

static void overflow(walk *w) {
    w->place = NULL;
    w->overflowed = true;
    add_effects(w, EFFECT_OPAQUE, "it reaches too much to read");
}

static void add_name(void *data, name_use use, const char *text) {
    walk *w = data;
    char key[1 + NAME_SIZE] = {(char)use};
    size_t size = (size_t)(stpcpy(key + 1, text) - key);
    name *found;
    HASH_FIND(hh, w->names, key, size, found);
    if (found)
        return;
    if (HASH_COUNT(w->names) == MOST_NAMES) {
        overflow(w);
        return;
    }
    if ((found = malloc(sizeof *found + size))) {
        memcpy(found->key, key, size);
        HASH_ADD_KEYPTR(hh, w->names, found->key, size, found);
    }
    if (!found || !found->hh.tbl) {
        free(found);
        w->no_memory = true;
        return;
    }
    buf *items = &w->lists[use];
    buf_text(items, ",\"");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            buf_byte(items, '\\');
        buf_byte(items, *text);
    }
    buf_byte(items, '"');
    w->grew = true;
}

static void add_object(void *data, walk_param set, Oid oid) {
    walk *w = data;
    if (oid == 0 || (set == PARAM_TYPES && oid < FIRST_USER_OID))
        return;
    if (oid_set_count(&w->sets[set]) < MOST_OBJECTS)
        w->grew |= oid_set_add(&w->sets[set], oid);
    else
        overflow(w);
}

static void ignore_effects(void *data, unsigned effects, const char *cause) {
    (void)data, (void)effects, (void)cause;
}

/* ---- Lifetime ---- */

walk *walk_new(const char *sql, unsigned sql_flags, const Oid *types, size_t count) {
    walk *w = calloc(1, sizeof *w);
    if (!w)
        return NULL;
    strcpy(w->reason, "it only reads");
    if (sql_flags & (SQL_SESSION | SQL_RENAMES))
        add_effects(w, EFFECT_OPAQUE, "it changes the session or the schema");
    else if (!(sql_flags & SQL_PLANNED))
        add_effects(w, EFFECT_OPAQUE,
                    "it cannot be prepared: a utility command, or a literal such as 'now'");
    sql_visit_effects(sql, false, &(effects_visitor){add_name, add_effects, w});
    for (size_t i = 0; types && i < count; i++)
        oid_set_add(&w->sets[PARAM_TYPES], types[i]);
    return w;
}

void walk_free(walk *w) {
    if (!w)
        return;
    name *each = w->names;
    HASH_CLEAR(hh, w->names);
    for (name *next; each; each = next) {
        next = each->hh.next;
        free(each);
    }
    for (size_t i = 0; i < FULL_PARAMS; i++)
        buf_free(&w->sets[i].items);
    for (size_t i = 0; i < NAME_USES; i++)
        buf_free(&w->lists[i]);
    buf_free(&w->params);
    buf_free(&w->references);
    buf_free(&w->array_types);
    free(w);
}

/* ---- Steps ---- */

static bool ran_out_of_memory(const walk *w) {
    bool failed = w->no_memory || w->params.failed || w->references.failed || w->array_types.failed;
    for (size_t i = 0; i < FULL_PARAMS; i++)
        failed |= w->sets[i].items.failed;
    for (size_t i = 0; i < NAME_USES; i++)
        failed |= w->lists[i].failed;
    return failed;
}

bool walk_next_step(walk *w, const char *params[WALK_PARAMS]) {
    buf *out = &w->params;
    out->size = 0;
    for (size_t i = 0; i < FULL_PARAMS; i++)
        oid_set_write(&w->sets[i], 0, out);
    for (const buf *items = w->lists; items < w->lists + NAME_USES; items++) {
        buf_byte(out, '{');
        if (items->size)
            buf_append(out, items->data + 1, items->size - 1);
        buf_append(out, "}", 2);
    }
    buf_printf(out, "%u", w->effects);
    const char *at = buf_string(out);
    if (ran_out_of_memory(w))
        return false;
    for (size_t i = 0; i < WALK_PARAMS; at += strlen(at) + 1)
        params[i++] = at;
    return true;
}

static void read_built_in(walk *w, Oid oid, const char *label, const char *traits) {
    char cause[sizeof "the function " + NAME_SIZE];
    (void)snprintf(cause, sizeof cause, "the function %s", label);
    add_effects(w, built_in_effects(label, traits[0], traits[1], oid < FIRST_USER_OID), cause);
}

static void read_text(walk *w, walk_row kind, const char *label, const char *text) {
    if ((w->text_bytes += strlen(text)) > MOST_TEXT_BYTES) {
        overflow(w);
        return;
    }
    w->place = label;
    if (kind == ROW_TREE)
        node_tree_visit(text, &(node_tree_visitor){add_object, add_effects, w});
    else
        sql_visit_effects(
            text, true,
            &(effects_visitor){add_name, kind == ROW_BODY ? add_effects : ignore_effects, w});
    w->place = NULL;
}

/* What leads to more. */
static void follow(walk *w, walk_row kind, Oid oid, const char *label, const char *text) {
    switch (kind) {
    case ROW_RELATION:
    case ROW_COMPOSITE:
        add_object(w, PARAM_RELATIONS, oid);
        if (w->steps == 0 || kind == ROW_COMPOSITE)
            add_object(w, PARAM_NAMED_RELATIONS, oid);
        break;
    case ROW_FUNCTION:
        add_object(w, PARAM_FUNCTIONS, oid);
        break;
    case ROW_TYPE:
        add_object(w, PARAM_TYPES, oid);
        break;
    case ROW_EFFECTS:
        add_effects(w, oid, label);
        break;
    case ROW_BUILT_IN:
        read_built_in(w, oid, label, text);
        break;
    case ROW_TREE:
    case ROW_BODY:
    case ROW_SCHEMAS:
        read_text(w, kind, label, text);
        break;
    default:
        break;
    }
}

/* What goes into the outcome, should this step be the last. */
static void keep(walk *w, walk_row kind, Oid oid, const char *label, const char *text) {
    if (kind == ROW_STAMPS) {
        (void)snprintf(w->stamps[0], sizeof w->stamps[0], "%s", label);
        (void)snprintf(w->stamps[1], sizeof w->stamps[1], "%s", text);
    } else if (kind == ROW_REFERENCE) {
        w->lacks_reference |= !*text;
        buf_printf(&w->references, w->references.size ? ", %s" : "%s", text);
    } else if (kind == ROW_ARRAY_TYPE) {
        Oid pair[] = {oid, (Oid)strtoul(text, NULL, 10)};
        buf_append(&w->array_types, pair, sizeof pair);
    }
    w->has_domain |= kind == ROW_DOMAIN;
}

void walk_read(walk *w, const PGresult *rows) {
    /* Past a bound it follows nothing more, and one last step gives
     * the stamps of what it has. */
    bool follows = w->steps == 0 || !w->overflowed;
    w->grew = w->lacks_reference = false;
    w->references.size = w->array_types.size = w->text_bytes = 0;
    for (int row = 0; row < PQntuples(rows); row++) {
        walk_row kind = (walk_row)*PQgetvalue(rows, row, 0);
        Oid oid = (Oid)strtoul(PQgetvalue(rows, row, 1), NULL, 10);
        const char *label = PQgetvalue(rows, row, 2), *text = PQgetvalue(rows, row, 3);
        keep(w, kind, oid, label, text);
        if (follows)
            follow(w, kind, oid, label, text);
    }
    if (++w->steps == MOST_STEPS && w->grew)
        overflow(w);
}

bool walk_is_done(const walk *w) {
    return w->steps > 0 && !w->grew && !ran_out_of_memory(w);
}

/* ---- The outcome ---- */

classification walk_class(const walk *w) {
    classification found = {.class = class_of(w->effects),
                            .changes_session = w->effects & EFFECT_SESSION};
    memcpy(found.reason, w->reason, sizeof found.reason);
    return found;
}

reach *walk_reach(walk *w, list *known, double now) {
    /* The server does not parse a sentinel again when a domain gains a constraint. */
    bool blind = w->lacks_reference || (w->has_domain && w->effects & EFFECT_WRITES);
    return reach_get(known,
                     &(reach_parts){w->sets, w->stamps[0], w->stamps[1],
                                    blind ? NULL : buf_string(&w->references)},
                     now);
}

Oid walk_array_type(const walk *w, Oid type) {
    const Oid *pairs = (const void *)w->array_types.data;
    for (size_t i = 0; i < w->array_types.size / sizeof(Oid); i += 2)
        if (pairs[i] == type)
            return pairs[i + 1];
    return 0;
}
