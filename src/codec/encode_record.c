/* Tables with keys, as hstores and composites. */
#include "codec/text_writers.h"

static const pgev_value *write_pair(writer *w, const pgev_value *key) {
    const pgev_value *value = key + 1;
    if (key->kind != PGEV_STRING && key->kind != PGEV_INT)
        return refuse(w, "an hstore's key must be a string or an integer");
    if (!write_element(w, &PLAIN_TEXT, key))
        return refused_at_key(w, key);
    buf_text(w->out, "=>");
    bool nested = value->kind >= PGEV_LIST && value->kind <= PGEV_EMPTY;
    const pgev_value *next = nested ? refuse(w, "an hstore holds text, not a table: use jsonb")
                                    : write_element(w, &PLAIN_TEXT, value);
    return next ? next : refused_at_key(w, key);
}

const pgev_value *write_hstore(writer *w, const pgev_value *map) {
    const pgev_value *next = map + 1;
    bool has_integers = false;
    for (uint32_t i = 0; next && i < map->size; i++) {
        has_integers |= next->kind == PGEV_INT;
        buf_text(w->out, i ? ", " : "");
        next = write_pair(w, next);
    }
    return next && has_integers && !keys_are_distinct(w, map) ? NULL : next;
}

/* The map's key for that field, or NULL. */
static const pgev_value *find_key(const pgev_value *map, const type_field *field) {
    const pgev_value *key = map + 1;
    for (uint32_t i = 0; i < map->size; i++, key = pgev_value_next(key + 1))
        if (field_has_key(field, key))
            return key;
    return NULL;
}

static const pgev_value *refuse_surplus(writer *w, const type *t, const pgev_value *map) {
    const pgev_value *key = map + 1;
    for (uint32_t i = 0; i < map->size; i++, key = pgev_value_next(key + 1)) {
        if (key->kind != PGEV_STRING && key->kind != PGEV_INT)
            break;
        if (!type_field_for(t, key)) {
            refuse(w, "%s has no such field", t->name);
            return refused_at_key(w, key);
        }
    }
    return refuse(w, "each key must name one field of %s, once", t->name);
}

const pgev_value *write_composite(writer *w, const type *t, const pgev_value *map) {
    uint32_t used = 0;
    buf_byte(w->out, '(');
    for (size_t i = 0; i < t->field_count; i++) {
        const pgev_value *key = find_key(map, &t->fields[i]);
        used += key != NULL;
        if (i)
            buf_byte(w->out, ',');
        if (key && key[1].kind != PGEV_NULL && !write_element(w, t->fields[i].type, key + 1))
            return refused_at_key(w, key);
    }
    buf_byte(w->out, ')');
    return used == map->size ? pgev_value_next(map) : refuse_surplus(w, t, map);
}
