#include "pool/decode_keys.h"

#include "pool/pool.h"
#include "sql/quote.h"

static void read_unknown(slot *s, const step *asked, PGresult **result) {
    (void)asked;
    pgev_pool *pool = s->lane->pool;
    if (!*result || pool->decode_keys_checked)
        return;
    pool->decode_keys_checked = true;
    if (!PQgetisnull(*result, 0, 0))
        log_warn(s->lane, LOG_CONNECT,
                 "these `decode` keys name no type in this database: %s. Give pg_type's name, with "
                 "no schema; for a domain, its base type's",
                 PQgetvalue(*result, 0, 0));
}

void decode_keys_check(slot *s) {
    const pgev_pool *pool = s->lane->pool;
    const decode_rules *rules = &pool->config->decode;
    buf sql = {0};
    const char *before = "SELECT pg_catalog.string_agg(key, ', ' ORDER BY key) FROM (VALUES (";
    for (size_t i = 0; !pool->decode_keys_checked && i < rules->as_text_count; i++) {
        if (types_has_name(pool->known, rules->as_text[i]))
            continue;
        buf_text(&sql, before);
        sql_quote_literal(&sql, rules->as_text[i]);
        before = "), (";
    }
    if (!sql.size && !sql.failed)
        return;
    buf_text(&sql, ")) keys (key) WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_type"
                   " WHERE typtype <> 'd' AND key IN (typname, typname || '[]'))");
    wire_command_from(s, &sql, read_unknown);
    wire_sync(s, NULL, 0);
}
