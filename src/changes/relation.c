#include "changes/relation.h"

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

bool relation_make_row(const relation *r, pgoutput_list cells, pgev_result *result) {
    PGresult *rows = PQcopyResult(r->shape, PG_COPYRES_ATTRS);
    bool copied = rows;
    size_t bytes = 0;
    for (int column = 0; copied && cells.count; column++) {
        pgoutput_cell next = pgoutput_next_cell(&cells);
        copied = PQsetvalue(rows, 0, column, (char *)next.text, next.text ? (int)next.size : -1);
        bytes += next.size;
    }
    if (!copied) {
        PQclear(rows);
        return false;
    }
    result_keep(result, &rows, bytes, false, NULL);
    pgev_error *error = NULL;
    bool resolved = result_resolve(result, r->known, false, &error);
    pgev_error_free(error);
    return resolved;
}
