#include "server/prepared.h"

#include <stdio.h>

#include "server/server.h"

static const char *const own_texts[OWN_STATEMENTS] = {
    [OWN_BEGIN] = "BEGIN",
    [OWN_COMMIT] = "COMMIT",
    [OWN_COMMIT_AND_CHAIN] = "COMMIT AND CHAIN",
    /* Plain SQL has no RAISE. The setting's name is what the server's log shows. */
    [OWN_DEADLINE] =
        ("SELECT CASE WHEN pg_catalog.statement_timestamp() > $1 THEN pg_catalog.current_setting("
         "'pgev: a pipeline is late, so its other calls are sent again') END"),
    [OWN_SHAPE_CHECK] = SHAPE_CHECK,
    [OWN_FULL_CHECK] = FULL_CHECK,
    [OWN_WALK] = WALK_QUERY,
    /* Inside a transaction, a backend learns of others' DDL only when it takes a new lock. This
     * takes one on a catalog that nothing else uses, and drops it at once. */
    [OWN_CATCH_UP] = "SELECT pg_catalog.pg_relation_is_updatable('pg_catalog.pg_transform', false)",
    [OWN_SAVEPOINT] = "SAVEPOINT pgev_check",
    [OWN_RELEASE] = "RELEASE SAVEPOINT pgev_check",
};

static size_t entry_of(const stmt *st, bool merged) {
    return OWN_STATEMENTS + 2 * st->place + merged;
}

bool prepared_are_possible(const server *s) {
    return !s->backend.behind_pooler && !s->session.renamed &&
           s->context->config->statement_cache_size;
}

/* An entry is not swept until its Parse has been answered, so it is still the same one. */
static void read_parse(server *s, const step *asked, PGresult **result) {
    prepared *p = &s->prepared.entries[asked->tag];
    if (*result)
        p->confirmed = true;
    else
        *p = (prepared){0};
}

/* NULL if it cannot be used now. Else *is_new tells the caller to send its Parse. */
static const prepared *claim(server *s, size_t entry, uint64_t id, bool *is_new) {
    prepared_table *table = &s->prepared;
    if (!prepared_are_possible(s))
        return NULL;
    if (!table->entries &&
        !(table->entries =
              calloc(OWN_STATEMENTS + 2 * s->context->cache.capacity, sizeof(prepared))))
        return NULL;
    prepared *p = &table->entries[entry];
    *is_new = !p->id;
    if (*is_new)
        *p = (prepared){.id = id, .segment = s->pending.synced};
    /* If its Parse fails, a later segment would still run, and not find it. */
    return p->id == id && (p->confirmed || p->segment == s->pending.synced) ? p : NULL;
}

const prepared *prepared_get(server *s, const stmt *st, bool merged, step parse) {
    bool is_new;
    /* One that was prepared before its proof might have other result types than the proof covers.
     */
    if (!st->cached || !(st->scan.flags & SQL_PLANNED) || !stmt_is_proven(st))
        return NULL;
    const prepared *p = claim(s, entry_of(st, merged), st->id, &is_new);
    if (p && is_new) {
        conn_prepare(&s->conn, st->names[merged], merged ? st->merged.text : stmt_text(st),
                     (int)st->scan.count, merged ? st->merged.types : st->types);
        parse.read = read_parse;
        parse.tag = entry_of(st, merged);
        pending_push(s, parse);
    }
    return p;
}

void prepared_note_format(server *s, const stmt *st, bool merged, bool binary) {
    prepared *p = &s->prepared.entries[entry_of(st, merged)];
    if (p->id == st->id) /* else its place has since gone to another statement */
        p->format = binary ? FORMAT_BINARY : FORMAT_TEXT;
}

void prepared_send_own(server *s, own_statement which, const conn_params *params) {
    bool is_new;
    if (!claim(s, which, 1, &is_new)) {
        conn_query(&s->conn, own_texts[which], params);
        return;
    }
    /* The names of the user's statements have no capital letters. */
    char name[STMT_NAME_SIZE];
    char *end = stpcpy(name, s->context->cache.prefix);
    end[0] = (char)('A' + which);
    end[1] = '\0';
    if (is_new) {
        conn_prepare(&s->conn, name, own_texts[which], 0, NULL);
        pending_push(s, (step){.read = read_parse, .tag = which});
    }
    conn_execute(&s->conn, name, params, false);
}

void prepared_command(server *s, own_statement which) {
    prepared_send_own(s, which, NULL);
    pending_expect(s, NULL, NULL, 0);
}

/* ---- Dropping ---- */

void prepared_deallocate(server *s, const char *name) {
    char sql[sizeof "DEALLOCATE " + STMT_NAME_SIZE];
    stpcpy(stpcpy(sql, "DEALLOCATE "), name);
    pending_command(s, sql);
}

bool prepared_sweep_is_due(const server *s) {
    return s->prepared.swept != s->context->cache.drops;
}

void prepared_sweep(server *s) {
    const cache *c = &s->context->cache;
    prepared_table *table = &s->prepared;
    bool any = false;
    table->swept = c->drops;
    for (size_t i = 0; table->entries && i < 2 * c->capacity; i++) {
        prepared *p = &table->entries[OWN_STATEMENTS + i];
        if (!p->id || (c->places[i / 2] && c->places[i / 2]->id == p->id))
            continue;
        if (!p->confirmed) {
            table->swept--; /* try again next time */
            continue;
        }
        char name[STMT_NAME_SIZE];
        cache_name(c, p->id, i % 2, name);
        prepared_deallocate(s, name);
        *p = (prepared){0};
        any = true;
    }
    if (any)
        pending_sync(s, close_on_error, 0);
}

void prepared_forget(server *s) {
    free(s->prepared.entries);
    s->prepared = (prepared_table){0};
}
