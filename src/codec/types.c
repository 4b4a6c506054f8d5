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
    ARRAY_OF,
    MADE_OF_FIELDS
} relation;

typedef struct entry {
    type type;
    relation waits_as; /* until it is completed from `inner`, or from its fields */
    uint32_t inner;
    type_field *own_fields; /* a domain only borrows its base's */
    bool visiting;
    UT_hash_handle hh;
    char name[];
} entry;

struct types {
    size_t references, learned;
    bool has_composites;
    double fields_learned; /* no composite was learned before this time */
    type_rules rules;
    entry *entries;
    entry
        *direct[DIRECT_SLOTS]; /* a short cut: the first one added for each remainder of the oid */
};

const type PLAIN_TEXT = {.form = FORM_TEXT, .delimiter = ',', .name = "text"};

static const struct builtin {
    const char *name;
    uint32_t oid, array_oid;
    form form;
} builtins[] = {
    {"bool", 16, 1000, FORM_BOOL},
    {"bytea", 17, 1001, FORM_BYTEA},
    {"char", 18, 1002, FORM_OTHER},
    {"name", 19, 1003, FORM_STRING}, /* in binary, a long one is refused and not cut */
    {"int8", 20, 1016, FORM_INT8},
    {"int2", 21, 1005, FORM_INT2},
    {"int2vector", 22, 1006, FORM_OTHER},
    {"int4", 23, 1007, FORM_INT4},
    {"regproc", 24, 1008, FORM_ID},
    {"text", 25, 1009, FORM_TEXT},
    {"oid", 26, 1028, FORM_OID},
    {"tid", 27, 1010, FORM_OTHER},
    {"xid", 28, 1011, FORM_ID},
    {"cid", 29, 1012, FORM_ID},
    {"oidvector", 30, 1013, FORM_OTHER},
    {"json", 114, 199, FORM_JSON},
    {"xml", 142, 143, FORM_OTHER},
    {"point", 600, 1017, FORM_OTHER},
    {"cidr", 650, 651, FORM_OTHER},
    {"float4", 700, 1021, FORM_FLOAT4},
    {"float8", 701, 1022, FORM_FLOAT8},
    {"unknown", 705, 0, FORM_STRING},
    {"macaddr", 829, 1040, FORM_OTHER},
    {"inet", 869, 1041, FORM_OTHER},
    {"bpchar", 1042, 1014, FORM_TEXT},
    {"varchar", 1043, 1015, FORM_TEXT},
    {"date", 1082, 1182, FORM_OTHER},
    {"time", 1083, 1183, FORM_OTHER},
    {"timestamp", 1114, 1115, FORM_OTHER},
    {"timestamptz", 1184, 1185, FORM_TIMESTAMPTZ},
    {"interval", 1186, 1187, FORM_INTERVAL},
    {"timetz", 1266, 1270, FORM_OTHER},
    {"bit", 1560, 1561, FORM_OTHER},
    {"varbit", 1562, 1563, FORM_OTHER},
    {"numeric", 1700, 1231, FORM_NUMERIC},
    {"regclass", 2205, 2210, FORM_ID},
    {"regtype", 2206, 2211, FORM_ID},
    {"regprocedure", 2202, 2207, FORM_ID},
    {"regoper", 2203, 2208, FORM_ID},
    {"regoperator", 2204, 2209, FORM_ID},
    {"regconfig", 3734, 3735, FORM_ID},
    {"regdictionary", 3769, 3770, FORM_ID},
    {"regnamespace", 4089, 4090, FORM_ID},
    {"regrole", 4096, 4097, FORM_ID},
    {"regcollation", 4191, 4192, FORM_ID},
    {"record", 2249, 2287, FORM_OTHER},
    {"void", 2278, 0, FORM_TEXT},
    {"uuid", 2950, 2951, FORM_UUID},
    {"pg_lsn", 3220, 3221, FORM_OTHER},
    {"tsvector", 3614, 3643, FORM_OTHER},
    {"tsquery", 3615, 3645, FORM_OTHER},
    {"jsonb", 3802, 3807, FORM_JSONB},
    {"int4range", 3904, 3905, FORM_OTHER},
    {"numrange", 3906, 3907, FORM_OTHER},
    {"tsrange", 3908, 3909, FORM_OTHER},
    {"tstzrange", 3910, 3911, FORM_OTHER},
    {"daterange", 3912, 3913, FORM_OTHER},
    {"int8range", 3926, 3927, FORM_OTHER},
    {"jsonpath", 4072, 4073, FORM_OTHER},
    {"xid8", 5069, 271, FORM_ID8},
};

/* Columns: oid, name, kind, what it is built on, delimiter. The kind is pg_type's typtype or, for a
 * base type, a for an array, h for hstore, $ for money where lc_monetary has no decimal point, and
 * else its category (a capital). A domain or an array is built on an oid, and a composite on a JSON
 * object of its fields' oids. */
const char types_query[] =
    "WITH RECURSIVE wanted(id) AS ("
    "SELECT pg_catalog.unnest($1::pg_catalog.oid[]) "
    "UNION SELECT part FROM wanted JOIN pg_catalog.pg_type t ON t.oid = id, LATERAL ("
    "VALUES (typbasetype), (typelem) UNION ALL SELECT atttypid FROM pg_catalog.pg_attribute "
    "WHERE attrelid = typrelid AND attnum > 0) parts(part) WHERE part <> 0) "
    "SELECT id, coalesce(typname, 'unknown'), "
    "CASE WHEN typtype <> 'b' THEN typtype "
    "WHEN typinput = 'pg_catalog.array_in'::pg_catalog.regproc AND typelem <> 0 THEN 'a' "
    "WHEN id = 790 AND 1000.5::pg_catalog.money::pg_catalog.text NOT LIKE '%0.5%' THEN '$' "
    "WHEN typname = 'hstore' THEN 'h' ELSE coalesce(typcategory, 'X') END, "
    "CASE typtype WHEN 'c' THEN (SELECT coalesce(pg_catalog.json_object_agg("
    "attname, atttypid::pg_catalog.int8 ORDER BY attnum), '{}') FROM pg_catalog.pg_attribute "
    "WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped)::pg_catalog.text "
    "WHEN 'd' THEN typbasetype::pg_catalog.text ELSE coalesce(typelem, 0)::pg_catalog.text END, "
    "coalesce(typdelim, ',') "
    "FROM wanted LEFT JOIN pg_catalog.pg_type t ON t.oid = id";

bool type_has_name(const type *t, const char *rule) {
    size_t size = strlen(rule);
    if (t->element && size > 2 && strcmp(rule + size - 2, "[]") == 0)
        return rule_names_type(rule, size - 2, t->element->name);
    return rule_names_type(rule, size, t->name);
}

static void apply_rules(const type_rules *rules, type *t) {
    t->numeric_as_float = rules->numeric_as_float;
    t->integer_json_keys = rules->integer_json_keys;
    t->as_epoch = t->form == FORM_TIMESTAMPTZ && rules->timestamptz_as_epoch;
    for (const char *key = NULL; (key = rules_next(rules, key));) {
        if (!type_has_name(t, key))
            continue;
        if (rule_kind_of(key) == RULE_TEXT)
            t->text_key = key;
        else if (rule_kind_of(key) == RULE_ENCODE)
            t->encode_key = key;
        else
            t->as_table = type_takes_keys(t);
    }
    t->as_text = t->text_key || (t->element && rules->arrays_as_text);
    t->has_encode_key = t->encode_key;
    t->has_fields = t->form == FORM_COMPOSITE;
    t->reads_fields = t->has_fields && t->as_table;
}

static void note_inner(type *t, const type *inner) {
    t->has_encode_key |= inner->has_encode_key;
    t->has_fields |= inner->has_fields;
    t->reads_fields |= t->element && inner->reads_fields;
}

static entry *find_entry(const types *known, uint32_t oid) {
    entry *found = known->direct[oid % DIRECT_SLOTS];
    if (found && found->type.oid != oid)
        HASH_FIND(hh, known->entries, &oid, sizeof oid, found);
    return found;
}

static void free_entry(entry *e) {
    free(e->own_fields);
    free(e);
}

/* Takes t.fields. */
static bool add_entry(types *known, type t, relation waits_as, uint32_t inner) {
    size_t name_size = strlen(t.name) + 1;
    entry *added = malloc(sizeof *added + name_size);
    if (!added) {
        free(t.fields);
        return false;
    }
    *added = (entry){.type = t, .waits_as = waits_as, .inner = inner, .own_fields = t.fields};
    added->type.base_oid = t.oid;
    added->type.name = memcpy(added->name, t.name, name_size);
    apply_rules(&known->rules, &added->type);
    HASH_ADD(hh, known->entries, type.oid, sizeof t.oid, added);
    if (!added->hh.tbl) {
        free_entry(added);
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

types *types_new(const type_rules *rules) {
    types *known = calloc(1, sizeof *known);
    if (!known)
        return NULL;
    known->references = 1;
    known->rules = *rules;
    known->rules.named = (buf){0};
    buf_append(&known->rules.named, rules->named.data, rules->named.size);
    bool complete = !known->rules.named.failed;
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
        free_entry(each);
        each = next;
    }
    rules_free(&known->rules);
    free(known);
}

size_t types_learned(const types *known) {
    return known->learned;
}

static bool complete_fields(const types *known, type *t) {
    for (type_field *field = t->fields; field < t->fields + t->field_count; field++) {
        if (!(field->type = types_find(known, field->oid)))
            return false;
        note_inner(t, field->type);
    }
    return true;
}

/* False while something that it is built on is unknown. */
static bool complete_entry(const types *known, entry *e) {
    if (e->waits_as == MADE_OF_FIELDS)
        return complete_fields(known, &e->type);
    const type *inner = types_find(known, e->inner);
    if (inner && e->waits_as == DOMAIN_OF) {
        uint32_t oid = e->type.oid;
        e->type = *inner;
        e->type.oid = oid;
    } else if (inner) {
        e->type.form = FORM_ARRAY;
        e->type.element = inner;
        apply_rules(&known->rules, &e->type);
        note_inner(&e->type, inner);
    }
    return inner;
}

const type *types_find(const types *known, uint32_t oid) {
    entry *found = find_entry(known, oid);
    if (!found || found->visiting)
        return NULL;
    if (found->waits_as != STANDS_ALONE) {
        found->visiting = true;
        bool complete = complete_entry(known, found);
        found->visiting = false;
        if (!complete)
            return NULL;
        found->waits_as = STANDS_ALONE;
    }
    return &found->type;
}

bool types_have_composites(const types *known) {
    return known->has_composites;
}

void types_note_time(types *known, double now) {
    if (!known->has_composites)
        known->fields_learned = now;
}

bool types_predate(const types *known, uint32_t oid, bool for_reading, double time) {
    const type *t = known->fields_learned < time ? types_find(known, oid) : NULL;
    return t && (for_reading ? t->reads_fields : t->has_fields);
}

bool types_fit_rule(const types *known, const char *key) {
    for (const entry *each = known->entries; each; each = each->hh.next) {
        const type *t = types_find(known, each->type.oid);
        if (t && type_has_name(t, key) && (rule_kind_of(key) != RULE_TABLE || t->as_table))
            return true;
    }
    return false;
}

/* One block: the fields, then their names, which take less room than they did in the JSON. */
static bool read_fields(type *t, const char *json) {
    pgev_scratch *scratch = pgev_scratch_new();
    const pgev_value *map = NULL;
    pgev_error *error = scratch ? pgev_json_decode(json, strlen(json), scratch, &map) : NULL;
    if (scratch && !error && map->kind == PGEV_MAP)
        t->fields = malloc(map->size * sizeof *t->fields + strlen(json));
    if (t->fields) {
        char *name = (char *)(t->fields + map->size);
        for (const pgev_value *key = map + 1; t->field_count < map->size; key += 2) {
            t->fields[t->field_count++] = (type_field){
                .name = name, .name_size = key->size, .oid = (uint32_t)key[1].as.integer};
            name = mempcpy(name, key->as.bytes, key->size);
        }
    }
    pgev_error_free(error);
    pgev_scratch_free(scratch);
    return t->fields;
}

static form form_of_kind(char kind) {
    switch (kind) {
    case 'c':
        return FORM_COMPOSITE;
    case 'e':
        return FORM_TEXT;
    case 'h':
        return FORM_HSTORE;
    case '$':
        return FORM_MONEY;
    case 'N':
        return FORM_QUANTITY;
    case 'S':
        return FORM_STRING;
    default:
        return FORM_OTHER;
    }
}

bool types_learn(types *known, const char *const row[TYPES_QUERY_COLUMNS]) {
    char kind = row[2][0];
    type t = {.oid = (uint32_t)strtoul(row[0], NULL, 10),
              .name = row[1],
              .form = form_of_kind(kind),
              .delimiter = row[4][0]};
    if (find_entry(known, t.oid))
        return true;
    if (kind == 'c' && !read_fields(&t, row[3]))
        return false;
    relation waits_as = kind == 'd'   ? DOMAIN_OF
                        : kind == 'a' ? ARRAY_OF
                        : kind == 'c' ? MADE_OF_FIELDS
                                      : STANDS_ALONE;
    if (!add_entry(known, t, waits_as, (uint32_t)strtoul(row[3], NULL, 10)))
        return false;
    known->learned++;
    known->has_composites |= kind == 'c';
    return true;
}

const type_field *type_field_for(const type *t, const pgev_value *key) {
    for (size_t i = 0; i < t->field_count; i++)
        if (field_has_key(&t->fields[i], key))
            return &t->fields[i];
    return NULL;
}

uint32_t type_base_oid(const type *t) {
    return t->base_oid;
}

const char *type_name(const type *t) {
    return t->name;
}

const type *type_element(const type *t) {
    return t->as_text ? NULL : t->element;
}
