#include "server/prepared.h"

#include "server/server.h"

/* NULL if its place has since gone to another statement. */
static prepared *find(const server *s, const stmt *st) {
    prepared *p = &s->prepared.places[st->place];
    return p->id == st->id ? p : NULL;
}

static void read_parse(server *s, const step *asked, PGresult **result) {
    prepared *p = find(s, asked->call->parts[asked->index].stmt);
    if (p && *result)
        p->confirmed = true;
    else if (p)
        *p = (prepared){0};
}

const prepared *prepared_for_part(server *s, pgev_call *call, size_t index) {
    const stmt *st = call->parts[index].stmt;
    prepared_table *table = &s->prepared;
    if (!st->cached || !(st->scan.flags & SQL_PLANNED) || call->flags & PGEV_UNPREPARED ||
        s->session.behind_pooler || s->session.renamed || !s->context->config->statement_cache_size)
        return NULL;
    if (!table->places && !(table->places = calloc(s->context->cache.capacity, sizeof(prepared))))
        return NULL;
    prepared *p = &table->places[st->place];
    if (!p->id) {
        *p = (prepared){.id = st->id, .segment = s->pending.synced};
        conn_prepare(&s->conn, st->name, stmt_text(st), (int)st->scan.count, st->types);
        pending_expect(s, read_parse, call, index);
    }
    /* If its Parse fails, a later segment would still run, and not find it. */
    return p->id == st->id && (p->confirmed || p->segment == s->pending.synced) ? p : NULL;
}

void prepared_note_form(server *s, const stmt *st, bool binary) {
    prepared *p = find(s, st);
    if (p)
        p->form = binary ? FORM_BINARY : FORM_TEXT;
}

void prepared_send_read_only(server *s) {
    static const char sql[] = "SELECT pg_catalog.set_config('transaction_read_only','on',true)";
    const char *name = s->context->cache.own_name;
    if (!s->context->config->statement_cache_size) {
        pending_command(s, sql);
        return;
    }
    if (!s->prepared.has_read_only) {
        conn_prepare(&s->conn, name, sql, 0, NULL);
        pending_expect(s, NULL, NULL, 0);
        s->prepared.has_read_only = true;
    }
    conn_execute(&s->conn, name, NULL, false);
    pending_expect(s, NULL, NULL, 0);
}

void prepared_sweep(server *s) {
    const cache *c = &s->context->cache;
    prepared_table *table = &s->prepared;
    if (table->swept == c->drops)
        return;
    bool any = false;
    table->swept = c->drops;
    for (size_t place = 0; table->places && place < c->capacity; place++) {
        prepared *p = &table->places[place];
        if (!p->id || (c->places[place] && c->places[place]->id == p->id))
            continue;
        if (!p->confirmed) {
            table->swept--; /* try again next time */
            continue;
        }
        char sql[sizeof "DEALLOCATE " + STMT_NAME_SIZE];
        cache_name(c, p->id, stpcpy(sql, "DEALLOCATE "));
        pending_command(s, sql);
        *p = (prepared){0};
        any = true;
    }
    if (any)
        pending_sync(s, close_on_error, 0);
}

void prepared_forget(server *s) {
    free(s->prepared.places);
    s->prepared = (prepared_table){0};
}
