#include "catalog/reach.h"

#include <stdlib.h>

/* The server parses a prepared statement again after any change to a relation or a function that it
 * names. This one is prepared under transform_null_equals, without which it cannot be parsed. So
 * merely describing it fails from then on, and until then takes no lock and almost no time. */
static void write_sentinel(buf *sql, const reach_parts *parts) {
    const oid_set *relations = &parts->sets[PARAM_RELATIONS];
    buf_text(sql, "/* a sentinel of pgev */ "
                  "SELECT WHERE NULL::pg_catalog.txid_snapshot = NULL");
    for (size_t i = 0; i < oid_set_count(relations); i++)
        buf_printf(sql, " AND '%u'::pg_catalog.regclass IS NULL", oid_set_at(relations, i));
    buf_printf(sql, " AND EXISTS (SELECT %s)", parts->references);
}

static void write_text(buf *text, const reach_parts *parts) {
    for (size_t i = 0; i < FULL_PARAMS; i++)
        oid_set_write(&parts->sets[i], i == PARAM_TYPES ? FIRST_USER_OID : 0, text);
    buf_append(text, parts->full_stamp, strlen(parts->full_stamp) + 1);
    buf_append(text, parts->shape_stamp, strlen(parts->shape_stamp) + 1);
    if (parts->references)
        write_sentinel(text, parts);
    buf_byte(text, '\0');
}

static void point_into_text(reach *r) {
    const char *at = r->text.data;
    for (size_t i = 0; i <= FULL_PARAMS; at += strlen(at) + 1)
        r->full[i++] = at;
    memcpy(r->shape, r->full, SHAPE_PARAMS * sizeof *r->shape);
    r->shape[SHAPE_PARAMS] = at;
    at += strlen(at) + 1;
    r->sentinel = *at ? at : NULL;
}

static reach *find(const list *known, const buf *text) {
    LIST_EACH (node, known) {
        reach *r = OWNER(node, reach, link);
        if (r->text.size == text->size && memcmp(r->text.data, text->data, text->size) == 0)
            return r;
    }
    return NULL;
}

reach *reach_get(list *known, const reach_parts *parts, double now) {
    const buf *relations = &parts->sets[PARAM_RELATIONS].items;
    reach *r = calloc(1, sizeof *r);
    if (!r)
        return NULL;
    r->references = 1;
    list_init(&r->link);
    write_text(&r->text, parts);
    buf_append(&r->relations.items, relations->data, relations->size);
    bool whole = !r->text.failed && !r->relations.items.failed;
    reach *same = whole ? find(known, &r->text) : NULL;
    if (same || !whole) {
        reach_release(r);
        return same ? reach_retain(same) : NULL;
    }
    point_into_text(r);
    r->checked = now;
    list_append(known, &r->link);
    return r;
}

reach *reach_retain(reach *r) {
    r->references++;
    return r;
}

void reach_release(reach *r) {
    if (--r->references > 0)
        return;
    list_remove(&r->link);
    buf_free(&r->relations.items);
    buf_free(&r->text);
    free(r);
}

void reach_join(reach *r) {
    r->statements++;
}

void reach_leave(reach *r) {
    r->statements--;
    reach_release(r);
}

void reach_note_checked(reach *r, double now) {
    r->checked = now;
}

void reach_note_trip(reach *r, const list *known, double now) {
    LIST_EACH (node, known) {
        reach *other = OWNER(node, reach, link);
        if (other == r || oid_set_overlap(&other->relations, &r->relations)) {
            other->trips++;
            other->tripped = now;
        }
    }
}

void reach_give_up_sentinel(reach *r) {
    r->sentinel = NULL;
}
