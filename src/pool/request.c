#include "pool/request.h"

#include "base/error.h"
#include "pool/execute.h"
#include "pool/lease.h"
#include "pool/listener.h"
#include "pool/pool.h"

enum {
    PAYLOAD_LIMIT = 8000
};

/* ---- Values ---- */

static bool has_bytes(const pgev_value *value) {
    return value->kind == PGEV_STRING || value->kind == PGEV_NUMBER || value->kind == PGEV_UNFIT;
}

void request_measure(extent *e, const pgev_value *value) {
    for (const pgev_value *end = pgev_value_next(value); value < end; value++) {
        e->values++;
        e->bytes += has_bytes(value) ? value->size : 0;
    }
}

pgev_call *request_new(pgev_pool *pool, const call_kind *kind, const pgev_options *options,
                       size_t count, extent e, storage *room) {
    size_t size = e.values * sizeof(pgev_value) + e.bytes;
    size_t packing = e.packs ? PACKED_BYTES : 0;
    pgev_call *call = pool_call_new(pool, kind, options, count, packing + size);
    if (call) {
        char *extra = (char *)(call->parts + count);
        call->param_bytes = size;
        call->packing_room = e.packs ? (void *)extra : NULL;
        room->values = (void *)(extra + packing);
        room->bytes = (char *)(room->values + e.values);
    }
    return call;
}

const pgev_value *request_copy(storage *room, const pgev_value *value) {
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
        request_copy(room, *found + 1);
    }
    return NULL;
}

static pgev_error *bind_names(part *p, const pgev_value *map, storage *room) {
    const pgev_value **keys = malloc((map->size + 1) * sizeof(pgev_value *));
    pgev_error *error = keys ? bind_sorted(p, map, keys, room) : error_no_memory();
    free(keys);
    return error;
}

static pgev_error *bind(part *p, const pgev_value *params, storage *room) {
    size_t count = p->stmt->scan.count;
    if (!params)
        return count ? error_new(PGEV_E_INVALID_PARAMETER,
                                 "the SQL has %zu placeholder%s, but no parameters were given "
                                 "(a literal ? is written ?\?)",
                                 count, count == 1 ? "" : "s")
                     : NULL;
    if (params->kind == PGEV_MAP)
        return bind_names(p, params, room);
    if (params->kind == PGEV_UNFIT)
        return error_new(PGEV_E_INVALID_PARAMETER, "%.*s", (int)params->size, params->as.bytes);
    if (params->kind != PGEV_LIST)
        return error_new(PGEV_E_MISUSE, "parameters must be a list or a map");
    if (params->size > count)
        return error_new(PGEV_E_INVALID_PARAMETER,
                         "parameter %u is surplus: the SQL has %zu placeholder%s", params->size,
                         count, count == 1 ? "" : "s");
    p->params = request_copy(room, params) + 1;
    p->given = params->size;
    return NULL;
}

/* ---- What may run where ---- */

static const char *why_not_here(const pgev_call *call, const sql_scan *scan) {
    if (scan->flags & SQL_TRANSACTION && call->lease && call->lease->depth > 0)
        return "transaction control is forbidden inside a transaction: return from its body, or "
               "use tx:transaction, tx:commit or tx:rollback";
    if (call->kind->send)
        return NULL;
    if (!call->lease && scan->refusal)
        return scan->refusal;
    if (scan->flags & (SQL_COPY_IN | SQL_COPY_OUT))
        return "COPY with STDIN or STDOUT needs copy_from, copy_to or copy_rows";
    if (scan->flags & SQL_TRANSACTION && call->count > 1)
        return "a batch is one transaction, so transaction control is forbidden in it";
    return NULL;
}

static pgev_error *screen(pgev_call *call, const sql_scan *scan) {
    const char *why = why_not_here(call, scan);
    call->sql_flags |= scan->flags;
    return why ? error_new(PGEV_E_MISUSE, "%s", why) : NULL;
}

pgev_call *request_plain(pgev_pool *pool, const call_kind *kind, const char *sql,
                         const pgev_options *options, pgev_error **refusal) {
    pgev_call *call = pool_call_new(pool, kind, options, 0, 0);
    if (!call)
        return NULL;
    sql_scan scan;
    buf_text(&call->bytes, sql);
    *refusal =
        buf_string(&call->bytes) ? sql_scan_text(sql, SQL_VERBATIM, &scan) : error_no_memory();
    if (!*refusal) {
        *refusal = screen(call, &scan);
        sql_scan_free(&scan);
    }
    return call;
}

/* ---- Statements ---- */

static pgev_error *add_part(pgev_call *call, const pgev_statement *all, size_t index,
                            storage *room) {
    const pgev_statement *given = &all[index];
    part *p = &call->parts[index];
    sql_style style = given->params && given->params->kind == PGEV_MAP ? SQL_NAMED : SQL_POSITIONAL;
    if (index > 0 && given->sql == given[-1].sql && style == p[-1].stmt->style) {
        p->stmt = stmt_retain(p[-1].stmt);
        return bind(p, given->params, room);
    }
    pgev_error *error =
        cache_get(&call->lane->pool->cache, given->sql, style, call->submitted, &p->stmt);
    if (!error)
        error = screen(call, &p->stmt->scan);
    return error ? error : bind(p, given->params, room);
}

/* Returns the number of the first statement that is too large, or 0. */
static size_t measure_all(extent *e, const pgev_statement *statements, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t before = e->bytes;
        if (statements[i].params)
            request_measure(e, statements[i].params);
        if (e->bytes - before > MOST_STATEMENT_BYTES) {
            *e = (extent){0};
            return i + 1;
        }
    }
    return 0;
}

static pgev_call *submit(pgev_pool *pool, const pgev_statement *statements, size_t count,
                         bool numbered, const pgev_options *options) {
    static const call_kind statement_kind = {.start = solo_start, .resume = solo_resume};
    extent e = {.packs = count == 1 && !(options && options->flags & PGEV_NO_ROWS)};
    storage room;
    size_t number = measure_all(&e, statements, count);
    pgev_call *call = request_new(pool, &statement_kind, options, count, e, &room);
    if (!call)
        return NULL;
    call->numbered = numbered;
    pgev_error *refusal = number ? execute_too_much() : NULL;
    while (!refusal && number < count)
        refusal = add_part(call, statements, number++, &room);
    if (refusal && numbered)
        refusal = error_place(refusal, number, false);
    return pool_submit(call, options_timeout(options), refusal);
}

pgev_call *pgev_query(pgev_pool *pool, const char *sql, const pgev_value *params,
                      const pgev_options *options) {
    return submit(pool, &(pgev_statement){sql, params}, 1, false, options);
}

pgev_call *pgev_batch(pgev_pool *pool, const pgev_statement *statements, size_t count,
                      const pgev_options *options) {
    return submit(pool, statements, count, true, options);
}

pgev_call *pgev_notify(pgev_pool *pool, const char *name, const char *payload,
                       const pgev_options *options) {
    static const char too_long[] = "a notification's payload must be shorter than 8000 bytes";
    const char *why =
        payload && strlen(payload) >= PAYLOAD_LIMIT ? too_long : listener_channel_fault(name);
    pgev_value params[] = {pgev_list(2), pgev_text(name), pgev_text(payload)};
    if (why) {
        params[0] = pgev_text(why);
        params[0].kind = PGEV_UNFIT;
    }
    return pgev_query(pool, "SELECT pg_notify($1, $2)", params, options);
}

const char *const *pgev_pool_names(pgev_pool *pool, const char *sql, size_t *count) {
    stmt_release(pool->named);
    pool->named = NULL;
    pgev_error_free(cache_get(&pool->cache, sql, SQL_NAMED, pgev_now(), &pool->named));
    *count = pool->named ? pool->named->scan.count : 0;
    return *count ? (const char *const *)pool->named->scan.names : NULL;
}
