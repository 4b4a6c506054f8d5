#include "statement/copy_columns.h"

#include <endian.h>

#include "base/error.h"
#include "codec/encode.h"

void copy_columns_init(copy_columns *c, const stmt *insert, types *known, const buf *names) {
    *c = (copy_columns){.count = insert->scan.count, .binary = true, .known = types_retain(known)};
    buf_append(&c->names, names->data, names->size);
    for (size_t i = 0; i < c->count; i++) {
        const type *t = types_find(known, insert->types[i]);
        buf_append(&c->types, &t, sizeof(type *));
        c->binary &= encode_has_binary_field(t);
    }
}

void copy_columns_free(copy_columns *c) {
    buf_free(&c->types);
    buf_free(&c->names);
    if (c->known)
        types_release(c->known);
    *c = (copy_columns){0};
}

bool copy_columns_match(const copy_columns *c, const PGresult *result) {
    const type *const *column_types = (const void *)c->types.data;
    bool same = !c->types.failed;
    for (size_t i = 0; same && i < c->count; i++)
        same = type_base_oid(column_types[i]) == PQftype(result, (int)i);
    return same;
}

bool copy_columns_need_translation(const copy_columns *c) {
    const type *const *column_types = (const void *)c->types.data;
    for (size_t i = 0; i < c->count && !c->types.failed; i++)
        if (type_needs_translation(column_types[i]))
            return true;
    return false;
}

void copy_columns_translate(const copy_columns *c, const pgev_value *rows, size_t count,
                            translation *to) {
    copy_columns own = {.count = c->count, .known = types_retain(c->known)};
    buf_append(&own.types, c->types.data, c->types.size);
    to->values.failed |= own.types.failed;
    for (; count && !to->values.failed; count--)
        rows = translate_row(to, (const void *)own.types.data, own.count, rows);
    copy_columns_free(&own);
}

static pgev_error *blame_column(const copy_columns *c, size_t column, pgev_error *cause) {
    const char *name = c->names.data;
    for (size_t i = 0; i < column; i++)
        name += strlen(name) + 1;
    pgev_error *error =
        error_like(cause, "row %zu, column \"%s\"%s", c->rows, name, cause->message);
    pgev_error_free(cause);
    return error;
}

static pgev_error *encode_row(const copy_columns *c, const pgev_value **at, buf *out) {
    const pgev_value *row = (*at)++, null = pgev_null();
    const type *const *column_types = (const void *)c->types.data;
    size_t columns = c->count;
    if (row->kind == PGEV_UNFIT)
        return error_new(PGEV_E_INVALID_PARAMETER, "row %zu: %.*s", c->rows, (int)row->size,
                         row->as.bytes);
    if (row->kind != PGEV_LIST || row->size > columns)
        return error_new(PGEV_E_INVALID_PARAMETER,
                         "row %zu must be a list with no more values than there are columns (%zu)",
                         c->rows, columns);
    if (c->binary)
        buf_append(out, &(uint16_t){htobe16((uint16_t)columns)}, sizeof(uint16_t));
    for (size_t i = 0; i < columns; i++) {
        const pgev_value *value = i < row->size ? *at : &null;
        pgev_error *error =
            (c->binary ? encode_binary_field : encode_copy_field)(column_types[i], value, out);
        if (error)
            return blame_column(c, i, error);
        if (i < row->size)
            *at = value->kind < PGEV_LIST ? value + 1 : pgev_value_next(value);
        if (!c->binary)
            buf_byte(out, i + 1 < columns ? '\t' : '\n');
    }
    return out->failed ? error_no_memory() : NULL;
}

pgev_error *copy_columns_encode(copy_columns *c, const pgev_value **at, buf *out) {
    if (c->types.failed || c->names.failed)
        return error_no_memory();
    c->rows++;
    pgev_error *error = encode_row(c, at, out);
    return error ? error_place(error, c->rows, false) : NULL;
}
