#include "server/prepared.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "catalog/queries.h"
#include "server/server.h"

/* Plain SQL has no RAISE. The setting's name is what the server's log shows. */
#define FAIL_IF(condition, why)                                                        \
    "SELECT WHERE CASE WHEN " condition " THEN pg_catalog.current_setting('pgev: " why \
    "') IS NULL END"
#define LATE "a pipeline is late, so its other calls are sent again"

/* The keys of the driver's own have this bit. Others are twice an id, plus 1 for a merged form. */
#define OWN_KEY ((uint64_t)1 << 63)

static const char *own_text(own_statement which) {
    static const char *const texts[OWN_CHECK] = {
        [OWN_BEGIN] = "BEGIN",
        [OWN_COMMIT] = "COMMIT",
        [OWN_COMMIT_AND_CHAIN] = "COMMIT AND CHAIN",
        [OWN_DEADLINE] = FAIL_IF("pg_catalog.statement_timestamp() > $1", LATE),
        [OWN_FENCE] = FAIL_IF("pg_catalog.clock_timestamp() NOT BETWEEN $2 AND $3"
                              " OR NOT pg_catalog.pg_try_advisory_xact_lock($1::pg_catalog.int8)",
                              LATE),
        [OWN_NO_WRITE] = FAIL_IF("pg_catalog.txid_current_if_assigned() IS NOT NULL",
                                 "a shared read has written, so its calls are sent again"),
        /* Inside a transaction, a backend learns of others' DDL only when it takes a new lock. This
         * takes one on a catalog that nothing else uses, and drops it at once. */
        [OWN_CATCH_UP] = "SELECT WHERE pg_catalog.pg_relation_is_updatable("
                         "'pg_catalog.pg_transform', false) IS NULL",
        [OWN_SAVEPOINT] = "SAVEPOINT pgev_check",
        [OWN_RELEASE] = "RELEASE SAVEPOINT pgev_check",
        [OWN_FACTS] = FACTS_QUERY,
        [OWN_STAMPS] = STAMPS_QUERY,
    };
    return which < OWN_CHECK ? texts[which] : CHECK_QUERIES[which - OWN_CHECK];
}

void prepared_init(server *s) {
    s->prepared = (prepared_table){0};
    list_init(&s->prepared.by_use);
    list_init(&s->prepared.unwanted);
    list_init(&s->prepared.discarded);
}

bool prepared_are_possible(const server *s) {
    return server_may(s, MAY_PREPARE) && !s->session.renamed;
}

/* The prefix makes names unlike any other client's, should a pooler go unnoticed. */
void prepared_new_name(server *s, char name[PREPARED_NAME_SIZE]) {
    prepared_table *table = &s->prepared;
    table->prefix = table->names ? table->prefix : random_bits();
    (void)snprintf(name, PREPARED_NAME_SIZE, "pgev_%08" PRIx32 "_%" PRIx32, table->prefix,
                   ++table->names);
}

size_t prepared_total(const server *s) {
    return HASH_COUNT(s->prepared.by_key);
}

/* ---- Dropping ---- */

static void take_out(prepared_table *table, prepared *p, list *to) {
    HASH_DELETE(hh, table->by_key, p);
    for (size_t i = 0; i < OWN_STATEMENTS; i++)
        table->own[i] = table->own[i] == p ? NULL : table->own[i];
    table->count -= !list_empty(&p->link);
    list_append(to, &p->link);
}

/* One that was skipped is sent again. One that failed was gone already. */
static void read_deallocation(server *s, const step *asked, PGresult **result) {
    prepared *p = asked->subject;
    if (!*result && s->pending.failure.subject != p)
        list_append(&s->prepared.unwanted, &p->link);
}

static void send_deallocations(server *s) {
    LIST_EACH (node, &s->prepared.unwanted) {
        prepared *p = OWNER(node, prepared, link);
        char sql[sizeof "DEALLOCATE " + PREPARED_NAME_SIZE];
        stpcpy(stpcpy(sql, "DEALLOCATE "), p->name);
        conn_query(&s->conn, sql, NULL);
        pending_push(s, (step){.read = read_deallocation, .subject = p});
        list_append(&s->prepared.discarded, node);
    }
}

bool prepared_sweep_is_due(const server *s) {
    return s->prepared.flushes != s->context->cache.flushes && s->prepared.count;
}

void prepared_sweep(server *s) {
    prepared_table *table = &s->prepared;
    if (!table->count)
        table->flushes = s->context->cache.flushes;
    if (!prepared_sweep_is_due(s) || !prepared_are_possible(s) || s->pending.count)
        return;
    table->flushes = s->context->cache.flushes;
    LIST_EACH (node, &table->by_use)
        take_out(table, OWNER(node, prepared, link), &table->unwanted);
    send_deallocations(s);
    pending_sync(s, close_on_error, 0);
}

static void free_all(list *entries) {
    while (!list_empty(entries))
        free(OWNER(list_pop(entries), prepared, link));
}

void prepared_note_quiet(server *s) {
    free_all(&s->prepared.discarded);
}

void prepared_forget(server *s) {
    prepared_table *table = &s->prepared;
    while (table->by_key)
        take_out(table, table->by_key, &table->discarded);
    free_all(&table->unwanted);
    free_all(&table->discarded);
}

/* ---- Preparing ---- */

static void read_parse(server *s, const step *asked, PGresult **result) {
    prepared *p = asked->subject;
    p->confirmed = *result;
    if (!*result)
        take_out(&s->prepared, p, &s->prepared.discarded);
}

static prepared *look_up(const server *s, uint64_t key) {
    prepared *p;
    HASH_FIND(hh, s->prepared.by_key, &key, sizeof key, p);
    return p;
}

/* If its Parse fails, a later segment would still run, and not find it. */
static prepared *if_usable(server *s, prepared *p) {
    if (!p || !(p->confirmed || p->segment == s->pending.synced))
        return NULL;
    if (!list_empty(&p->link))
        list_append(&s->prepared.by_use, &p->link);
    return p;
}

/* False if the oldest is still on its way. */
static bool make_room(server *s) {
    prepared_table *table = &s->prepared;
    if (table->count < (size_t)s->context->config->statement_cache_size)
        return true;
    prepared *oldest = OWNER(table->by_use.next, prepared, link);
    if (oldest->confirmed)
        take_out(table, oldest, &table->unwanted);
    return oldest->confirmed;
}

static prepared *prepare(server *s, uint64_t key, const char *sql, int count, const Oid *oids,
                         step parse) {
    prepared_table *table = &s->prepared;
    prepared *p = key & OWN_KEY || make_room(s) ? malloc(sizeof *p) : NULL;
    if (!p)
        return NULL;
    *p = (prepared){.key = key, .segment = s->pending.synced};
    list_init(&p->link);
    HASH_ADD(hh, table->by_key, key, sizeof key, p);
    if (!p->hh.tbl) {
        free(p);
        return NULL;
    }
    if (!(key & OWN_KEY)) {
        list_append(&table->by_use, &p->link);
        table->count++;
        send_deallocations(s);
    }
    prepared_new_name(s, p->name);
    conn_prepare(&s->conn, p->name, sql, count, oids);
    parse.read = read_parse;
    parse.subject = p;
    pending_push(s, parse);
    return p;
}

prepared *prepared_find(server *s, uint64_t id) {
    return prepared_are_possible(s) ? if_usable(s, look_up(s, 2 * id)) : NULL;
}

prepared *prepared_get(server *s, stmt *st, bool merged, step parse) {
    const stmt *plain = st->plain ? st->plain : st;
    if (!prepared_are_possible(s) || !st->cached || plain->on_probation ||
        st->uses < USES_OF_A_REGULAR || !(st->scan.flags & SQL_PLANNED))
        return NULL;
    if (st->may_read_the_clock) {
        cache_want_trial(&s->context->cache, st);
        return NULL;
    }
    prepared *p = look_up(s, 2 * st->id + merged);
    return p ? if_usable(s, p)
             : prepare(s, 2 * st->id + merged, merged ? st->merged.text : stmt_text(st),
                       (int)st->scan.count, merged ? st->merged.types : st->types, parse);
}

prepared *prepared_renew_sentinel(server *s, const scope *where, step parse) {
    prepared *old = look_up(s, 2 * where->id);
    if (!prepared_are_possible(s) || (old && !old->confirmed))
        return NULL;
    if (old)
        take_out(&s->prepared, old, &s->prepared.unwanted);
    buf sql = {0};
    queries_write_sentinel(&sql, &where->mirror);
    prepared *p = buf_string(&sql) ? prepare(s, 2 * where->id, sql.data, 0, NULL, parse) : NULL;
    buf_free(&sql);
    if (p)
        p->sentinel.edition = where->mirror.edition;
    return p;
}

void prepared_note_format(prepared *p, bool binary) {
    p->format = binary ? FORMAT_BINARY : FORMAT_TEXT;
}

/* ---- The driver's own ---- */

/* p is the entry for that key, or NULL. Gives the entry that there now is. */
static prepared *send_keyed(server *s, prepared *p, uint64_t key, const char *sql,
                            const conn_params *params) {
    const Oid *oids = params ? params->types : NULL;
    if (!p && prepared_are_possible(s))
        p = prepare(s, OWN_KEY | key, sql, oids ? params->count : 0, oids,
                    (step){.role = STEP_OWN_PARSE});
    if (prepared_are_possible(s) && if_usable(s, p))
        conn_execute(&s->conn, p->name, params, false);
    else
        conn_query(&s->conn, sql, params);
    return p;
}

void prepared_send_own(server *s, own_statement which, const conn_params *params) {
    prepared **p = &s->prepared.own[which];
    *p = send_keyed(s, *p, which, own_text(which), params);
}

void prepared_send_text(server *s, const char *sql, const conn_params *params) {
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (const char *c = sql; *c; c++)
        hash = (hash ^ (unsigned char)*c) * 0x100000001b3;
    send_keyed(s, look_up(s, OWN_KEY | hash), hash, sql, params);
}

void prepared_command(server *s, own_statement which) {
    prepared_send_own(s, which, NULL);
    pending_expect(s, NULL, NULL, 0);
}
