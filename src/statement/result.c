#include "statement/result.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "codec/decode.h"
#include "codec/decode_simple.h"
#include "codec/type.h"

enum {
    LENGTH_BYTES = 4,
    CELL_OVERHEAD = 13, /* of a PGresult over the wire format */
    COUNTED_BYTES = 32 << 10
};

/* The count ends the tag. PQcmdTuples finds it more slowly, and complains of a tag it lacks. */
int64_t result_affected(PGresult *rows) {
    const char *tag = PQcmdStatus(rows);
    const char *digit = tag ? strrchr(tag, ' ') : NULL;
    int64_t count = 0;
    while (digit && *++digit >= '0' && *digit <= '9')
        count = count * 10 + (*digit - '0');
    return count;
}

size_t result_bytes(const PGresult *rows) {
    size_t bytes = 0, memory = PQresultMemorySize(rows);
    int columns = PQnfields(rows);
    if (memory > COUNTED_BYTES)
        return memory - (size_t)PQntuples(rows) * (size_t)columns * CELL_OVERHEAD;
    for (int row = PQntuples(rows) - 1; row >= 0; row--)
        for (int column = 0; column < columns; column++)
            bytes += LENGTH_BYTES + (size_t)PQgetlength(rows, row, column);
    return bytes;
}

int64_t result_keep_count(pgev_result *result, PGresult *rows) {
    return result->affected = result_affected(rows);
}

shared_rows *shared_rows_new(PGresult **rows, int columns, size_t bytes, types *known) {
    int count = PQntuples(*rows);
    shared_rows *shared = malloc(sizeof *shared + (size_t)columns * sizeof(type *));
    for (int i = 0; shared && i < columns; i++) {
        if (!(shared->types[i] = types_find(known, PQftype(*rows, i)))) {
            free(shared);
            return NULL;
        }
    }
    if (!shared)
        return NULL;
    *shared = (shared_rows){.references = 1,
                            .bytes_each = count ? bytes / (size_t)count : 0,
                            .rows = *rows,
                            .known = types_retain(known),
                            .columns = columns,
                            .binary = PQbinaryTuples(*rows)};
    *rows = NULL;
    return shared;
}

void shared_rows_release(shared_rows *shared) {
    if (!shared || --shared->references > 0)
        return;
    PQclear(shared->rows);
    types_release(shared->known);
    free(shared);
}

void result_share(pgev_result *result, shared_rows *shared, int first, int count, bool keeps_rows) {
    shared->references++;
    *result = (pgev_result){.shared = shared, .affected = count};
    if (!keeps_rows)
        return;
    result->rows = shared->rows;
    result->types = shared->types;
    result->first_row = first;
    result->row_count = count;
    result->columns = shared->columns;
    result->bytes = shared->bytes_each * (size_t)count;
    result->binary = shared->binary;
}

void result_clear(pgev_result *result) {
    if (result->shared)
        shared_rows_release(result->shared);
    else if (result->rows)
        PQclear(result->rows);
    else
        free(result->small);
    *result = (pgev_result){0};
}

void result_keep(pgev_result *result, PGresult **rows, size_t bytes, bool as_text) {
    result->bytes = bytes;
    result->as_text = as_text;
    result->binary = PQbinaryTuples(*rows);
    result->row_count = PQntuples(*rows);
    result->columns = PQnfields(*rows);
    result->rows = *rows;
    *rows = NULL;
}

void result_shrink(pgev_result *result) {
    if (!(result->small = pack(result->rows, result->bytes)))
        return;
    result->types = result->small->types;
    PQclear(result->rows);
    result->rows = NULL;
}

Oid result_oid(const pgev_result *result, size_t column) {
    return result->small ? result->small->oids[column] : PQftype(result->rows, (int)column);
}

bool result_allows_binary(const PGresult *rows, const types *known) {
    for (int column = PQnfields(rows) - 1; column >= 0; column--) {
        const type *t = types_find(known, PQftype(rows, column));
        if (!t || !decode_has_binary(t))
            return false;
    }
    return true;
}

bool result_resolve(pgev_result *result, const types *known, bool maybe_applied,
                    pgev_error **error) {
    result->maybe_applied = maybe_applied;
    size_t columns = pgev_result_columns(result);
    if (columns && !result->types)
        result->types = PQresultAlloc(result->rows, columns * sizeof(type *));
    if (columns && !result->types) {
        *error = error_no_memory();
        return false;
    }
    for (size_t i = 0; i < columns; i++) {
        result->types[i] = result->as_text ? &PLAIN_TEXT : types_find(known, result_oid(result, i));
        if (!result->types[i])
            return false;
    }
    return true;
}

int64_t pgev_result_affected(const pgev_result *result) {
    return result->affected;
}

size_t pgev_result_rows(const pgev_result *result) {
    return (size_t)result->row_count;
}

size_t pgev_result_columns(const pgev_result *result) {
    return (size_t)result->columns;
}

size_t pgev_result_bytes(const pgev_result *result) {
    return result->bytes;
}

const char *pgev_result_name(const pgev_result *result, size_t column) {
    if (column >= pgev_result_columns(result))
        return NULL;
    return result->small ? packed_cell(result->small, -1, (int)column).bytes
                         : PQfname(result->rows, (int)column);
}

const char *pgev_result_type(const pgev_result *result, size_t column, const char **element) {
    const type *t = column < pgev_result_columns(result) ? result->types[column] : NULL;
    if (element)
        *element = t && type_element(t) ? type_name(type_element(t)) : NULL;
    return t ? type_name(t) : NULL;
}

bool pgev_result_has_type(const pgev_result *result, size_t column, const char *name,
                          bool of_elements) {
    if (column >= pgev_result_columns(result))
        return false;
    const type *t = of_elements ? type_element(result->types[column]) : result->types[column];
    return t && type_has_name(t, name);
}

static inline cell cell_at(const pgev_result *result, int row, int column) {
    return result->small ? packed_cell(result->small, row, column)
                         : unpacked_cell(result->rows, result->first_row + row, column);
}

const char *pgev_result_text(const pgev_result *result, size_t row, size_t column) {
    bool exists = row < pgev_result_rows(result) && column < pgev_result_columns(result);
    return exists ? cell_at(result, (int)row, (int)column).bytes : NULL;
}

bool pgev_result_is_json(const pgev_result *result, size_t column, bool of_elements) {
    const type *t = column < pgev_result_columns(result) ? result->types[column] : NULL;
    t = t && of_elements ? type_element(t) : t;
    return t && type_is_json(t) && !t->as_text;
}

static pgev_error *blame_column(const pgev_result *result, size_t column, pgev_error *cause) {
    pgev_error *error = error_new(cause->code, "column \"%s\": %s",
                                  pgev_result_name(result, column), cause->message);
    pgev_error_free(cause);
    return error_place(error, 0, result->maybe_applied);
}

pgev_error *pgev_result_row(const pgev_result *result, size_t row, pgev_scratch *scratch,
                            const pgev_value **values) {
    if (row >= pgev_result_rows(result))
        return error_new(PGEV_E_MISUSE, "the result has no row %zu", row);
    decode_begin(scratch);
    const bool binary = result->binary;
    for (size_t i = 0, columns = pgev_result_columns(result); i < columns; i++) {
        const type *t = result->types[i];
        cell from = cell_at(result, (int)row, (int)i);
        if (binary && from.bytes && push_simple(scratch, t, from.bytes, from.size))
            continue;
        pgev_error *error = decode_cell(scratch, t, from, binary);
        if (error)
            return blame_column(result, i, error);
    }
    *values = decode_values(scratch);
    return NULL;
}
