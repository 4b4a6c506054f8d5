#include "codec/type.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An oid is its own hash. */
#define HASH_FUNCTION(key, size, hash) ((hash) = *(const uint32_t *)(key))
#include <uthash.h>

enum {
    NAME_SIZE = 256 /* 63 bytes in the server's encoding may be more in UTF-8 */
};

enum {
    DIRECT_SLOTS = 256
};

typedef enum relation {
    STANDS_ALONE,
    DOMAIN_OF,
    ARRAY_OF
} relation;

typedef struct entry {
    type type;
    relation waits_as; /* until it is completed from `inner` */
    uint32_t inner;
    bool visiting;
    UT_hash_handle hh;
    char name[];
} entry;

struct types {
    size_t references, learned;
    decode_rules rules;
    entry *entries;
    entry
        *direct[DIRECT_SLOTS]; /* a short cut: the first one added for each remainder of the oid */
};

static const struct builtin {
    const char *name;
    uint32_t oid, array_oid;
    form form;
} builtins[] = {
    {"bool", 16, 1000, FORM_BOOL},         {"bytea", 17, 1001, FORM_BYTEA},
    {"char", 18, 1002, FORM_OTHER},        {"name", 19, 1003, FORM_TEXT},
    {"int8", 20, 1016, FORM_INT8},         {"int2", 21, 1005, FORM_INT2},
    {"int2vector", 22, 1006, FORM_OTHER},  {"int4", 23, 1007, FORM_INT4},
    {"regproc", 24, 1008, FORM_OTHER},     {"text", 25, 1009, FORM_TEXT},
    {"oid", 26, 1028, FORM_OID},           {"tid", 27, 1010, FORM_OTHER},
    {"xid", 28, 1011, FORM_OTHER},         {"oidvector", 30, 1013, FORM_OTHER},
    {"json", 114, 199, FORM_JSON},         {"xml", 142, 143, FORM_OTHER},
    {"point", 600, 1017, FORM_OTHER},      {"cidr", 650, 651, FORM_OTHER},
    {"float4", 700, 1021, FORM_FLOAT4},    {"float8", 701, 1022, FORM_FLOAT8},
    {"unknown", 705, 0, FORM_OTHER},       {"money", 790, 791, FORM_OTHER},
    {"macaddr", 829, 1040, FORM_OTHER},    {"inet", 869, 1041, FORM_OTHER},
    {"bpchar", 1042, 1014, FORM_TEXT},     {"varchar", 1043, 1015, FORM_TEXT},
    {"date", 1082, 1182, FORM_OTHER},      {"time", 1083, 1183, FORM_OTHER},
    {"timestamp", 1114, 1115, FORM_OTHER}, {"timestamptz", 1184, 1185, FORM_OTHER},
    {"interval", 1186, 1187, FORM_OTHER},  {"timetz", 1266, 1270, FORM_OTHER},
    {"bit", 1560, 1561, FORM_OTHER},       {"varbit", 1562, 1563, FORM_OTHER},
    {"numeric", 1700, 1231, FORM_NUMERIC}, {"regclass", 2205, 2210, FORM_OTHER},
    {"regtype", 2206, 2211, FORM_OTHER},   {"record", 2249, 2287, FORM_OTHER},
    {"void", 2278, 0, FORM_TEXT},          {"uuid", 2950, 2951, FORM_UUID},
    {"pg_lsn", 3220, 3221, FORM_OTHER},    {"tsvector", 3614, 3643, FORM_OTHER},
    {"tsquery", 3615, 3645, FORM_OTHER},   {"jsonb", 3802, 3807, FORM_JSONB},
    {"int4range", 3904, 3905, FORM_OTHER}, {"numrange", 3906, 3907, FORM_OTHER},
    {"tsrange", 3908, 3909, FORM_OTHER},   {"tstzrange", 3910, 3911, FORM_OTHER},
    {"daterange", 3912, 3913, FORM_OTHER}, {"int8range", 3926, 3927, FORM_OTHER},
    {"jsonpath", 4072, 4073, FORM_OTHER},  {"xid8", 5069, 271, FORM_OTHER},
};

static const struct {
    const char *sql, *name;
} aliases[] = {
    {"bigint", "int8"},
    {"bit varying", "varbit"},
    {"boolean", "bool"},
    {"char", "bpchar"},
    {"character", "bpchar"},
    {"character varying", "varchar"},
    {"decimal", "numeric"},
    {"double precision", "float8"},
    {"float", "float8"},
    {"int", "int4"},
    {"integer", "int4"},
    {"real", "float4"},
    {"smallint", "int2"},
    {"time with time zone", "timetz"},
    {"time without time zone", "time"},
    {"timestamp with time zone", "timestamptz"},
    {"timestamp without time zone", "timestamp"},
};

/* Columns: oid, name, kind (pg_type's typtype, or a for an array), inner oid, delimiter. */
const char types_query[] =
    "WITH RECURSIVE wanted(id) AS ("
    "SELECT pg_catalog.unnest($1::pg_catalog.oid[]) "
    "UNION SELECT CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END "
    "FROM wanted JOIN pg_catalog.pg_type t ON t.oid = id WHERE typtype = 'd' OR typelem <> 0) "
    "SELECT id, coalesce(typname, 'unknown'), "
    "CASE WHEN typinput = 'pg_catalog.array_in'::pg_catalog.regproc AND typelem <> 0 THEN 'a' "
    "ELSE coalesce(typtype, 'b') END, "
    "coalesce(CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END, 0), "
    "coalesce(typdelim, ',') "
    "FROM wanted LEFT JOIN pg_catalog.pg_type t ON t.oid = id";

static bool spells(const char *text, size_t size, const char *name) {
    return strlen(name) == size && memcmp(text, name, size) == 0;
}

static bool names_type(const char *text, size_t size, const char *name) {
    for (size_t i = 0; i < sizeof aliases / sizeof *aliases; i++)
        if (strcmp(name, aliases[i].name) == 0 && spells(text, size, aliases[i].sql))
            return true;
    return spells(text, size, name);
}

bool type_has_name(const type *t, const char *rule) {
    size_t size = strlen(rule);
    if (t->element && size > 2 && strcmp(rule + size - 2, "[]") == 0)
        return names_type(rule, size - 2, t->element->name);
    return names_type(rule, size, t->name);
}

static void apply_rules(const decode_rules *rules, type *t) {
    t->numeric_as_float = rules->numeric_as_float;
    t->integer_json_keys = rules->integer_json_keys;
    t->as_text = t->element && rules->arrays_as_text;
    for (size_t i = 0; i < rules->as_text_count; i++)
        t->as_text |= type_has_name(t, rules->as_text[i]);
}

static entry *find_entry(const types *known, uint32_t oid) {
    entry *found = known->direct[oid % DIRECT_SLOTS];
    if (found && found->type.oid != oid)
        HASH_FIND(hh, known->entries, &oid, sizeof oid, found);
    return found;
}

static bool add_entry(types *known, type t, relation waits_as, uint32_t inner) {
    size_t name_size = strlen(t.name) + 1;
    entry *added = malloc(sizeof *added + name_size);
    if (!added)
        return false;
    *added = (entry){.type = t, .waits_as = waits_as, .inner = inner};
    added->type.name = memcpy(added->name, t.name, name_size);
    apply_rules(&known->rules, &added->type);
    HASH_ADD(hh, known->entries, type.oid, sizeof t.oid, added);
    if (!added->hh.tbl) {
        free(added);
        return false;
    }
    if (!known->direct[t.oid % DIRECT_SLOTS])
        known->direct[t.oid % DIRECT_SLOTS] = added;
    return true;
}

static bool add_builtin(types *known, const struct builtin *b) {
    char array_name[32];
    (void)snprintf(array_name, sizeof array_name, "_%s", b->name);
    type scalar = {.oid = b->oid, .form = b->form, .delimiter = ',', .name = b->name};
    type array = {.oid = b->array_oid, .delimiter = ',', .name = array_name};
    return add_entry(known, scalar, STANDS_ALONE, 0) &&
           (!b->array_oid || add_entry(known, array, ARRAY_OF, b->oid));
}

static bool copy_rules(decode_rules *copy, const decode_rules *rules) {
    *copy = *rules;
    copy->as_text_count = 0;
    copy->as_text = calloc(rules->as_text_count + 1, sizeof(char *));
    if (!copy->as_text)
        return false;
    for (size_t i = 0; i < rules->as_text_count; i++, copy->as_text_count++) {
        copy->as_text[i] = strdup(rules->as_text[i]);
        if (!copy->as_text[i])
            return false;
    }
    return true;
}

types *types_new(const decode_rules *rules) {
    types *known = calloc(1, sizeof *known);
    if (!known)
        return NULL;
    known->references = 1;
    bool complete = copy_rules(&known->rules, rules);
    for (size_t i = 0; complete && i < sizeof builtins / sizeof *builtins; i++)
        complete = add_builtin(known, &builtins[i]);
    if (complete)
        return known;
    types_release(known);
    return NULL;
}

types *types_retain(types *known) {
    known->references++;
    return known;
}

void types_release(types *known) {
    if (!known || --known->references)
        return;
    entry *each = known->entries;
    HASH_CLEAR(hh, known->entries);
    while (each) {
        entry *next = each->hh.next;
        free(each);
        each = next;
    }
    for (size_t i = 0; i < known->rules.as_text_count; i++)
        free(known->rules.as_text[i]);
    free(known->rules.as_text);
    free(known);
}

size_t types_learned(const types *known) {
    return known->learned;
}

static void complete_entry(const types *known, entry *e, const type *inner) {
    if (e->waits_as == DOMAIN_OF) {
        uint32_t oid = e->type.oid;
        e->type = *inner;
        e->type.oid = oid;
    } else {
        e->type.form = FORM_ARRAY;
        e->type.element = inner;
        apply_rules(&known->rules, &e->type);
    }
    e->waits_as = STANDS_ALONE;
}

const type *types_find(const types *known, uint32_t oid) {
    entry *found = find_entry(known, oid);
    if (!found || found->visiting)
        return NULL;
    if (found->waits_as != STANDS_ALONE) {
        found->visiting = true;
        const type *inner = types_find(known, found->inner);
        found->visiting = false;
        if (!inner)
            return NULL;
        complete_entry(known, found, inner);
    }
    return &found->type;
}

bool types_has_name(const types *known, const char *rule) {
    for (const entry *each = known->entries; each; each = each->hh.next) {
        const type *t = types_find(known, each->type.oid);
        if (t && type_has_name(t, rule))
            return true;
    }
    return false;
}

bool types_learn(types *known, const char *const row[TYPES_QUERY_COLUMNS]) {
    char kind = row[2][0];
    type t = {.oid = (uint32_t)strtoul(row[0], NULL, 10),
              .name = row[1],
              .form = kind == 'e' ? FORM_TEXT : FORM_OTHER,
              .delimiter = row[4][0]};
    if (find_entry(known, t.oid))
        return true;
    relation waits_as = kind == 'd' ? DOMAIN_OF : kind == 'a' ? ARRAY_OF : STANDS_ALONE;
    if (!add_entry(known, t, waits_as, (uint32_t)strtoul(row[3], NULL, 10)))
        return false;
    known->learned++;
    return true;
}

const char *type_name(const type *t) {
    return t->name;
}

const type *type_element(const type *t) {
    return t->as_text ? NULL : t->element;
}
