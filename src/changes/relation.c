#include "changes/relation.h"

#include <math.h>

#include "codec/decode.h"
#include "codec/type.h"

static PGresult *make_shape(pgoutput_list columns) {
    int count = (int)columns.count;
    PGresAttDesc *fields = calloc(columns.count + 1, sizeof *fields);
    PGresult *shape = fields ? PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK) : NULL;
    for (int i = 0; shape && i < count; i++) {
        pgoutput_column column = pgoutput_next_column(&columns);
        fields[i] = (PGresAttDesc){.name = (char *)column.name, .typid = column.type};
    }
    if (shape && !PQsetResultAttrs(shape, count, fields)) {
        PQclear(shape);
        shape = NULL;
    }
    free(fields);
    return shape;
}

relation *relation_new(const pgoutput_message *description, types *known) {
    relation *r = malloc(sizeof *r + strlen(description->schema) + strlen(description->table) + 2);
    PGresult *shape = r ? make_shape(description->columns) : NULL;
    if (!shape) {
        free(r);
        return NULL;
    }
    *r = (relation){.oid = description->relation,
                    .references = 1,
                    .asked_ms = -INFINITY,
                    .fits_until_ms = -INFINITY,
                    .known = types_retain(known),
                    .shape = shape};
    char *table = stpcpy(r->schema, description->schema) + 1;
    r->table = memcpy(table, description->table, strlen(description->table) + 1);
    return r;
}

relation *relation_retain(relation *r) {
    r->references++;
    return r;
}

void relation_release(relation *r) {
    if (--r->references > 0)
        return;
    types_release(r->known);
    PQclear(r->shape);
    free(r);
}

bool relation_is_typed(const relation *r) {
    for (int column = 0; column < PQnfields(r->shape); column++)
        if (!types_find(r->known, PQftype(r->shape, column)))
            return false;
    return true;
}

/* ---- Records ---- */

static bool is_record(const type *t) {
    while (t && type_element(t))
        t = type_element(t);
    return t && t->form == FORM_COMPOSITE && t->as_table;
}

static bool has_records(const relation *r) {
    for (int column = 0; column < PQnfields(r->shape); column++)
        if (is_record(types_find(r->known, PQftype(r->shape, column))))
            return true;
    return false;
}

/* The stream does not tell when a composite's fields change, so they are learned again for any
 * commit that came after they were asked for. */
bool relation_prepare(relation *r, const type_rules *rules, double committed_ms, double now_ms,
                      bool *lacks_types) {
    *lacks_types = false;
    if (committed_ms <= r->fits_until_ms)
        return true;
    r->has_records = has_records(r);
    if (r->has_records && committed_ms > r->asked_ms) {
        types *empty = types_new(rules);
        if (!empty)
            return false;
        types_release(r->known);
        r->known = empty;
    }
    *lacks_types = !relation_is_typed(r);
    if (*lacks_types)
        r->asked_ms = fmax(now_ms, committed_ms);
    else
        r->fits_until_ms = r->has_records ? r->asked_ms : INFINITY;
    return true;
}

/* A value from before its type's fields changed would stop the stream at this change for ever. */
static bool keep_misfits_as_text(pgev_result *result) {
    pgev_scratch *scratch = pgev_scratch_new();
    for (int column = 0; scratch && column < PQnfields(result->rows); column++) {
        if (!is_record(result->types[column]))
            continue;
        decode_begin(scratch);
        pgev_error *misfit = decode_cell(scratch, result->types[column],
                                         unpacked_cell(result->rows, 0, column), false);
        if (misfit)
            result->types[column] = &PLAIN_TEXT;
        pgev_error_free(misfit);
    }
    bool had_memory = scratch;
    pgev_scratch_free(scratch);
    return had_memory;
}

/* ---- Rows ---- */

bool relation_make_row(const relation *r, pgoutput_list cells, pgoutput_list old,
                       pgev_result *result) {
    PGresult *rows = PQcopyResult(r->shape, PG_COPYRES_ATTRS);
    bool copied = rows;
    size_t bytes = 0;
    for (int column = 0; copied && cells.count; column++) {
        pgoutput_cell next = pgoutput_next_filled_cell(&cells, &old);
        copied = PQsetvalue(rows, 0, column, (char *)next.text, next.text ? (int)next.size : -1);
        bytes += next.size;
    }
    if (!copied) {
        PQclear(rows);
        return false;
    }
    result_keep(result, &rows, bytes, false);
    pgev_error *error = NULL;
    bool resolved = result_resolve(result, r->known, false, &error);
    pgev_error_free(error);
    return resolved && (!r->has_records || keep_misfits_as_text(result));
}
