#include "changes/type_lookup.h"

#include "base/error.h"
#include "base/random.h"
#include "server/connector.h"

enum {
    /* A commit is streamed a moment before queries can see it, so a type that seems to have been
     * dropped may be a new one. */
    TRIES_FOR_A_MISSING_TYPE = 5,
    NAME_COLUMN = 1
};

static void try_later(type_lookup *l) {
    loop_timer_start(l->logger->loop, &l->retry,
                     pgev_now() + connector_backoff_ms(l->tries, random_between(0, 1)));
}

static bool lacks_a_type(const pgev_result *result) {
    for (size_t row = 0; row < pgev_result_rows(result); row++)
        if (strcmp(pgev_result_text(result, row, NAME_COLUMN), "unknown") == 0)
            return true;
    return false;
}

static void learn(types *known, const pgev_result *result) {
    for (size_t row = 0; row < pgev_result_rows(result); row++) {
        const char *cells[TYPES_QUERY_COLUMNS];
        for (size_t column = 0; column < TYPES_QUERY_COLUMNS; column++)
            cells[column] = pgev_result_text(result, row, column);
        if (!types_learn(known, cells))
            return;
    }
}

static void on_answer(pgev_call *call, void *data) {
    type_lookup *l = data;
    const pgev_result *result = pgev_call_result(call, 0);
    if (!result)
        log_warn(l->logger, LOG_CONNECT, "a change stream waits to learn the types of \"%s\": %s",
                 l->relation->table, pgev_call_error(call)->message);
    else if (l->tries >= TRIES_FOR_A_MISSING_TYPE || !lacks_a_type(result))
        learn(l->relation->known, result);
    pgev_call_free(call);
    l->call = NULL;
    if (!relation_is_typed(l->relation)) {
        try_later(l);
        return;
    }
    l->relation = NULL;
    l->done(l);
}

static void ask(loop_timer *timer) {
    type_lookup *l = OWNER(timer, type_lookup, retry);
    buf oids = {0};
    for (int column = 0; column < PQnfields(l->relation->shape); column++)
        buf_printf(&oids, "%c%u", column ? ',' : '{', PQftype(l->relation->shape, column));
    buf_byte(&oids, '}');
    const pgev_value params[] = {pgev_list(1), {.kind = PGEV_TAGGED}, pgev_text(buf_string(&oids))};
    pgev_options options = {.done = on_answer, .data = l, .flags = PGEV_AS_TEXT | PGEV_UNPREPARED};
    l->tries++;
    l->call = oids.failed ? NULL : pgev_query(l->pool, types_query, params, &options);
    buf_free(&oids);
    if (!l->call)
        try_later(l);
}

void type_lookup_init(type_lookup *l, pgev_pool *pool, logger *log, void (*done)(type_lookup *l)) {
    *l = (type_lookup){.pool = pool, .logger = log, .done = done, .retry.fire = ask};
}

void type_lookup_start(type_lookup *l, const relation *r) {
    if (l->relation)
        return;
    l->relation = r;
    l->tries = 0;
    ask(&l->retry);
}

void type_lookup_stop(type_lookup *l) {
    if (!l->relation)
        return;
    loop_timer_stop(l->logger->loop, &l->retry);
    pgev_call_free(l->call);
    l->call = NULL;
    l->relation = NULL;
}
