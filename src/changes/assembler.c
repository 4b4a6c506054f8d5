#include "changes/assembler.h"

#include <math.h>

#include "base/error.h"

static pgev_error *out_of_order(void) {
    return error_new(PGEV_E_CONNECTION_LOST, "the server sent a change that is out of place");
}

void change_free(change *c) {
    if (!c)
        return;
    result_clear(&c->row);
    result_clear(&c->old);
    types_release(c->known);
    relation_release(c->relation);
    free(c);
}

/* ---- Relations ---- */

static relation *find_relation(const assembler *a, uint32_t oid) {
    relation *found;
    HASH_FIND(hh, a->relations, &oid, sizeof oid, found);
    return found;
}

static pgev_error *describe(assembler *a, const pgoutput_message *m) {
    relation *before = find_relation(a, m->relation), *r = relation_new(m, a->known);
    if (!r)
        return error_no_memory();
    if (before) {
        HASH_DELETE(hh, a->relations, before);
        relation_release(before);
    }
    HASH_ADD(hh, a->relations, oid, sizeof r->oid, r);
    if (!r->hh.tbl) {
        relation_release(r);
        return error_no_memory();
    }
    return NULL;
}

/* ---- Changes ---- */

static size_t list_unchanged(const relation *r, pgoutput_list cells, pgoutput_list old,
                             const char **names) {
    size_t count = 0;
    for (int column = 0; cells.count; column++)
        if (pgoutput_next_filled_cell(&cells, &old).unchanged)
            names[count++] = PQfname(r->shape, column);
    return count;
}

static change *change_new(const assembler *a, pgev_op op, relation *r, const pgoutput_message *m) {
    change *c = malloc(sizeof *c + m->row.count * sizeof *c->unchanged);
    if (!c)
        return NULL;
    *c = (change){.relation = relation_retain(r), .known = types_retain(r->known)};
    list_init(&c->link);
    c->view = (pgev_row_change){.op = op,
                                .schema = r->schema,
                                .table = r->table,
                                .row = m->row.at ? &c->row : NULL,
                                .old = m->old.at ? &c->old : NULL,
                                .unchanged = c->unchanged,
                                .lsn = a->lsn,
                                .xid = a->xid,
                                .committed_at = a->committed_ms / 1000};
    c->view.unchanged_count = list_unchanged(r, m->row, m->old, c->unchanged);
    if ((m->row.at && !relation_make_row(r, m->row, m->old, &c->row)) ||
        (m->old.at && !relation_make_row(r, m->old, (pgoutput_list){0}, &c->old))) {
        change_free(c);
        return NULL;
    }
    return c;
}

static bool fits(pgoutput_list cells, const relation *r) {
    return !cells.at || cells.count == relation_columns(r);
}

static pgev_error *add_change(assembler *a, pgev_op op, uint32_t oid, const pgoutput_message *m) {
    relation *r = find_relation(a, oid);
    if (!a->lsn || !r || !fits(m->row, r) || !fits(m->old, r))
        return out_of_order();
    bool lacks_types = false;
    if (op != PGEV_TRUNCATE &&
        !relation_prepare(r, a->rules, a->committed_ms, m->sent_ms, &lacks_types))
        return error_no_memory();
    if (lacks_types) {
        a->untyped = r;
        a->held = *m;
        return NULL;
    }
    if (a->arrived++ < a->partial_count && a->lsn == a->partial_lsn)
        return NULL;
    change *c = change_new(a, op, r, m);
    if (!c)
        return error_no_memory();
    list_append(&a->changes, &c->link);
    return NULL;
}

static pgev_error *add_truncates(assembler *a, const pgoutput_message *m) {
    pgev_error *error = NULL;
    for (pgoutput_list oids = m->truncated; oids.count && !error;)
        error = add_change(a, PGEV_TRUNCATE, pgoutput_next_oid(&oids), m);
    return error;
}

/* ---- Transactions ---- */

/* The server starts to decode from before the position that it was asked for. */
static void advance(assembler *a, uint64_t lsn) {
    if (lsn > a->position)
        a->position = lsn;
}

static pgev_error *begin(assembler *a, const pgoutput_message *m) {
    if (a->lsn)
        return out_of_order();
    a->lsn = m->lsn;
    a->xid = m->xid;
    a->committed_ms = m->committed_ms;
    a->arrived = 0;
    return NULL;
}

static pgev_error *commit(assembler *a, const pgoutput_message *m) {
    if (!a->lsn)
        return out_of_order();
    a->lsn = 0;
    if (list_empty(&a->changes)) {
        advance(a, m->lsn);
        return NULL;
    }
    change *last = OWNER(a->changes.prev, change, link);
    last->view.last = true;
    last->end_lsn = m->lsn;
    return NULL;
}

pgev_error *assembler_feed(assembler *a, const pgoutput_message *m) {
    switch (m->kind) {
    case PGOUTPUT_KEEPALIVE:
        if (!a->lsn)
            advance(a, m->lsn);
        return NULL;
    case PGOUTPUT_BEGIN:
        return begin(a, m);
    case PGOUTPUT_COMMIT:
        return commit(a, m);
    case PGOUTPUT_RELATION:
        return describe(a, m);
    case PGOUTPUT_INSERT:
        return add_change(a, PGEV_INSERT, m->relation, m);
    case PGOUTPUT_UPDATE:
        return add_change(a, PGEV_UPDATE, m->relation, m);
    case PGOUTPUT_DELETE:
        return add_change(a, PGEV_DELETE, m->relation, m);
    case PGOUTPUT_TRUNCATE:
        return add_truncates(a, m);
    default:
        return NULL;
    }
}

pgev_error *assembler_resume(assembler *a) {
    pgoutput_message held = a->held;
    a->untyped = NULL;
    return assembler_feed(a, &held);
}

/* ---- Taking ---- */

change *assembler_peek(const assembler *a) {
    if (list_empty(&a->changes))
        return NULL;
    change *first = OWNER(a->changes.next, change, link);
    return first->view.last || first->link.next != &a->changes ? first : NULL;
}

bool assembler_is_hungry(const assembler *a) {
    return a->known && !a->untyped && !assembler_peek(a);
}

double assembler_oldest_ms(const assembler *a) {
    return a->lsn || !list_empty(&a->changes) ? a->committed_ms : INFINITY;
}

change *assembler_take(assembler *a) {
    change *c = assembler_peek(a);
    if (!c)
        return NULL;
    list_remove(&c->link);
    c->view.first = a->partial_count == 0;
    a->partial_count = c->view.last ? 0 : a->partial_count + 1;
    a->partial_lsn = c->view.lsn;
    if (c->view.last)
        a->completed = c->end_lsn;
    advance(a, c->end_lsn);
    return c;
}

uint64_t assembler_reached(const assembler *a) {
    return a->partial_count ? a->partial_lsn + 1 : a->completed;
}

/* ---- Connections ---- */

void assembler_init(assembler *a) {
    *a = (assembler){0};
    list_init(&a->changes);
}

void assembler_restart(assembler *a, uint64_t lsn) {
    a->position = a->completed = lsn;
    a->partial_count = 0;
}

bool assembler_start(assembler *a, uint64_t position, const type_rules *rules) {
    a->position = position;
    a->rules = rules;
    a->known = types_new(rules);
    return a->known;
}

void assembler_stop(assembler *a) {
    while (!list_empty(&a->changes))
        change_free(OWNER(list_pop(&a->changes), change, link));
    relation *r = a->relations;
    HASH_CLEAR(hh, a->relations);
    for (relation *next; r; r = next) {
        next = r->hh.next;
        relation_release(r);
    }
    types_release(a->known);
    a->known = NULL;
    a->untyped = NULL;
    a->lsn = 0;
}
