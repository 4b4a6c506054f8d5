#include "catalog/queries.h"

#include "catalog/queries/texts.h"
#include "codec/number.h"
#include "sql/quote.h"

enum {
    BOOL_OID = 16,
    NAME_ARRAY_OID = 1003,
    OID_ARRAY_OID = 1028,
    NUMERIC_OID = 1700,
    CALLS_PER_SELECT = 1000 /* the server allows 1664 columns */
};

const char FACTS_QUERY[] = FACTS_SQL, STAMPS_QUERY[] = STAMPS_SQL;
const char *const CHECK_QUERIES[STAMP_KINDS] = {SHAPE_CHECK_SQL, RULES_CHECK_SQL, NAMES_CHECK_SQL};
const Oid QUERY_TYPES[QUERY_PARAMS] = {OID_ARRAY_OID,  OID_ARRAY_OID, OID_ARRAY_OID, NAME_ARRAY_OID,
                                       NAME_ARRAY_OID, BOOL_OID,      NUMERIC_OID};

/* ---- Parameters ---- */

static void end_array(buf *text, size_t start) {
    buf_text(text, text->size == start ? "{}" : "}");
    buf_byte(text, '\0');
}

/* Not printf, since every segment with a sentinel comes here. */
static void write_integer(buf *text, int64_t integer) {
    char digits[NUMBER_TEXT_MAX];
    buf_append(text, digits, (size_t)(int_write(digits, integer) - digits));
}

static void write_oids(buf *text, const buf *entries, entry_kind kind) {
    size_t start = text->size;
    for (size_t i = 0; i < entries_count(entries); i++) {
        if (entries_at(entries, i)->kind != kind)
            continue;
        buf_byte(text, text->size == start ? '{' : ',');
        write_integer(text, entries_at(entries, i)->oid);
    }
    end_array(text, start);
}

static void write_names(buf *text, const buf *entries, size_t count, bool of_schemas) {
    size_t start = text->size;
    for (size_t i = 0; i < count; i++) {
        const entry *e = entries_at(entries, i);
        buf_text(text, i ? ",\"" : "{\"");
        for (const char *c = of_schemas ? e->schema : e->name; *c; c++) {
            if (*c == '"' || *c == '\\')
                buf_byte(text, '\\');
            buf_byte(text, *c);
        }
        buf_byte(text, '"');
    }
    end_array(text, start);
}

bool queries_write_params(buf *text, const buf *entries, stamp_kind up_to,
                          const char *values[QUERY_PARAMS]) {
    size_t names = up_to == STAMP_NAMES ? entries_count(entries) : 0;
    bool has_database = false;
    int64_t sum = 0;
    for (size_t i = 0; i < entries_count(entries); i++) {
        has_database |= entries_at(entries, i)->kind == ENTRY_DATABASE;
        for (stamp_kind kind = 0; kind <= up_to; kind++)
            sum += entries_at(entries, i)->stamps[kind];
    }
    write_oids(text, entries, ENTRY_RELATION);
    write_oids(text, entries, ENTRY_FUNCTION);
    write_oids(text, entries, ENTRY_TYPE);
    write_names(text, entries, names, true);
    write_names(text, entries, names, false);
    buf_append(text, has_database ? "t" : "f", 2);
    write_integer(text, sum);
    const char *at = entries->failed ? NULL : buf_string(text);
    for (size_t i = 0; at && i < QUERY_PARAMS; at += i < QUERY_PARAMS ? strlen(at) + 1 : 0)
        values[i++] = at;
    return at;
}

/* ---- The sentinel ---- */

/* As a string for format(), which puts each parameter in as a literal. */
static void write_check(buf *sql) {
    const char *at = CHECK_QUERIES[STAMP_RULES];
    buf check = {0};
    for (const char *dollar; (dollar = strchr(at, '$')); at = dollar + 2)
        buf_printf(&check, "%.*s%%%c$L", (int)(dollar - at), at, dollar[1]);
    buf_text(&check, at);
    if (buf_string(&check))
        sql_quote_literal(sql, check.data);
    else
        sql->failed = true;
    buf_free(&check);
}

static void write_references(buf *sql, const buf *entries, bool of_functions) {
    size_t calls = 0;
    buf_text(sql, "EXISTS (SELECT ARRAY[NULL::pg_catalog.regclass");
    for (size_t i = 0; i < entries_count(entries); i++)
        if (entries_at(entries, i)->kind == ENTRY_RELATION)
            buf_printf(sql, ", '%u'", entries_at(entries, i)->oid);
    buf_byte(sql, ']');
    for (size_t i = 0; of_functions && i < entries_count(entries); i++) {
        const entry *e = entries_at(entries, i);
        EACH_FACT (f, e)
            if (f->kind == FACT_REFERENCE)
                buf_printf(sql, ++calls % CALLS_PER_SELECT ? ", %s" : ") OR EXISTS (SELECT %s",
                           entry_text(e, f->text));
    }
    buf_byte(sql, ')');
}

/* Behind query_to_xml, the check is planned only when it runs. It gives no column, so that works on
 * a server without XML. */
void queries_write_sentinel(buf *sql, const mirror *m) {
    buf entries = {0};
    mirror_list_known(m, &entries);
    buf_text(sql, "/* pgev's sentinel */ SELECT 'now'::pg_catalog.timestamptz WHERE CASE"
                  " WHEN 'now'::pg_catalog.timestamptz = $1 THEN false WHEN false THEN ");
    write_references(sql, &entries, m->watching == WATCH_ALL);
    buf_text(sql, " ELSE pg_catalog.query_to_xml(pg_catalog.format(");
    write_check(sql);
    buf_text(sql, ", VARIADIC pg_catalog.string_to_array($2, ' ')), false, false, '')"
                  " IS NOT NULL END");
    entries_free(&entries);
}

const char *queries_write_sentinel_param(buf *text, const buf *entries) {
    const char *values[QUERY_PARAMS];
    if (!queries_write_params(text, entries, STAMP_RULES, values))
        return NULL;
    for (size_t i = 1; i < QUERY_PARAMS; i++)
        text->data[values[i] - text->data - 1] = ' ';
    return text->data;
}
