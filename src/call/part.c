#include "call/part.h"

#include <stdlib.h>

#include "base/error.h"
#include "statement/explain.h"
#include "statement/literals.h"

/* ---- Values ---- */

static bool has_bytes(const pgev_value *value) {
    return value->kind == PGEV_STRING || value->kind == PGEV_NUMBER || value->kind == PGEV_UNFIT;
}

void extent_add(extent *e, const pgev_value *value) {
    for (const pgev_value *end = pgev_value_next(value); value < end; value++) {
        e->values++;
        e->bytes += has_bytes(value) ? value->size : 0;
    }
}

const pgev_value *storage_copy(storage *room, const pgev_value *value) {
    const pgev_value *first = room->values;
    for (const pgev_value *end = pgev_value_next(value); value < end; value++) {
        pgev_value *kept = room->values++;
        *kept = *value;
        if (has_bytes(value)) {
            kept->as.bytes = room->bytes;
            room->bytes =
                value->size ? mempcpy(room->bytes, value->as.bytes, value->size) : room->bytes;
        }
    }
    return first;
}

/* ---- Parameters ---- */

static int compare_keys(const void *a, const void *b) {
    const pgev_value *x = *(const pgev_value *const *)a, *y = *(const pgev_value *const *)b;
    if (x->size != y->size)
        return x->size < y->size ? -1 : 1;
    return x->size ? memcmp(x->as.bytes, y->as.bytes, x->size) : 0;
}

/* keys has room for all of the map's. */
static pgev_error *bind_sorted(part *p, const pgev_value *map, const pgev_value **keys,
                               storage *room) {
    size_t count = 0;
    const pgev_value *key = map + 1;
    for (uint32_t i = 0; i < map->size; i++, key = pgev_value_next(key + 1))
        if (key->kind == PGEV_STRING)
            keys[count++] = key;
    qsort(keys, count, sizeof(pgev_value *), compare_keys);
    p->params = room->values;
    for (; p->given < p->stmt->scan.count; p->given++) {
        const char *name = p->stmt->scan.names[p->given];
        const pgev_value text = pgev_text(name), *wanted = &text;
        const pgev_value **found =
            bsearch(&wanted, keys, count, sizeof(pgev_value *), compare_keys);
        if (!found)
            return error_new(PGEV_E_INVALID_PARAMETER,
                             "parameter :%s is missing (for NULL, give pg.null)", name);
        storage_copy(room, *found + 1);
    }
    return NULL;
}

static pgev_error *bind_names(part *p, const pgev_value *map, storage *room) {
    const pgev_value **keys = malloc((map->size + 1) * sizeof(pgev_value *));
    pgev_error *error = keys ? bind_sorted(p, map, keys, room) : error_no_memory();
    free(keys);
    return error;
}

pgev_error *part_bind(part *p, const pgev_value *params, storage *room) {
    size_t count = p->stmt->scan.count;
    if (!params)
        return count ? error_new(PGEV_E_INVALID_PARAMETER,
                                 "the SQL has %zu placeholder%s, but no parameters were given "
                                 "(a literal ? is written ?\?)",
                                 count, count == 1 ? "" : "s")
                     : NULL;
    if (p->stmt->scan.sort_key && params->kind != PGEV_UNFIT)
        return explain_sort_key(p->stmt);
    if (params->kind == PGEV_MAP)
        return bind_names(p, params, room);
    if (params->kind == PGEV_UNFIT)
        return error_new(PGEV_E_INVALID_PARAMETER, "%.*s", (int)params->size, params->as.bytes);
    if (params->kind != PGEV_LIST)
        return error_new(PGEV_E_MISUSE, "parameters must be a list or a map");
    if (params->size > count)
        return error_new(
            PGEV_E_INVALID_PARAMETER, "parameter %u is surplus: the SQL has %zu placeholder%s%s",
            params->size, count, count == 1 ? "" : "s",
            sql_quotes_placeholder(p->stmt->sql)
                ? " (a ? between quotes is none: for interval '? days', write ? * interval '1 day')"
                : "");
    p->params = storage_copy(room, params) + 1;
    p->given = params->size;
    return NULL;
}

/* ---- Comparing ---- */

static const pgev_value *end_of_params(const part *p) {
    const pgev_value *end = p->params;
    for (size_t i = 0; i < p->given; i++)
        end = pgev_value_next(end);
    return end;
}

/* What sets it apart from others of its kind and size. */
static const void *content_of(const pgev_value *value, size_t *size) {
    *size = has_bytes(value)                                       ? value->size
            : value->kind == PGEV_INT || value->kind == PGEV_FLOAT ? sizeof value->as.integer
            : value->kind == PGEV_BOOL                             ? sizeof value->as.boolean
                                                                   : 0;
    return has_bytes(value) && *size ? (const void *)value->as.bytes : &value->as;
}

unsigned part_hash(const part *p) {
    unsigned hash = (unsigned)p->stmt->id, one;
    for (const pgev_value *value = p->params, *end = end_of_params(p); value != end; value++) {
        size_t size;
        const void *content = content_of(value, &size);
        HASH_VALUE(content, size, one);
        hash = hash * 31 + one;
    }
    return hash;
}

bool part_equals(const part *a, const part *b) {
    if (a->stmt != b->stmt || a->given != b->given)
        return false;
    for (const pgev_value *x = a->params, *y = b->params, *end = end_of_params(a); x != end;
         x++, y++) {
        size_t size;
        if (x->kind != y->kind || x->size != y->size)
            return false;
        const void *content = content_of(x, &size);
        if (memcmp(content, content_of(y, &size), size) != 0)
            return false;
    }
    return true;
}

/* ---- Its statement ---- */

static void drop_translation(part *p) {
    if (!p->translated)
        return;
    p->params = p->translated->original;
    translation_free(&p->translated->translation);
    free(p->translated);
    p->translated = NULL;
}

void part_set_statement(part *p, stmt *st) {
    drop_translation(p);
    stmt_release(p->stmt);
    p->stmt = st;
}

bool part_needs_variant(const part *p) {
    return p->stmt->open && !p->translated && literals_need_variant(p->stmt, p->params, p->given);
}

pgev_error *part_choose_variant(part *p, cache *c, stmt *neighbour) {
    if (!p->stmt->open || p->translated)
        return NULL;
    return literals_choose(c, &p->stmt, p->params, p->given, neighbour);
}

bool part_keep_translation(part *p, translation *made) {
    translated *kept = made->values.failed ? NULL : malloc(sizeof *kept);
    if (!kept) {
        translation_free(made);
        return false;
    }
    drop_translation(p);
    *kept = (translated){*made, p->params};
    p->translated = kept;
    p->params = translation_values(made);
    return true;
}

void part_free(part *p) {
    result_clear(&p->result);
    part_set_statement(p, NULL);
}
