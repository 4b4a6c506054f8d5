#include "server/decode_keys.h"

#include "sql/quote.h"

static void read_unknown(server *s, const step *asked, PGresult **result) {
    (void)asked;
    context *ctx = s->context;
    if (!*result || ctx->decode_keys_checked)
        return;
    context_note_decode_keys_checked(ctx);
    if (!PQgetisnull(*result, 0, 0))
        log_warn(&s->set->logger, LOG_CONNECT,
                 "these `decode` keys name no type in this database: %s. Give pg_type's name, with "
                 "no schema; for a domain, its base type's",
                 PQgetvalue(*result, 0, 0));
}

void decode_keys_check(server *s) {
    const context *ctx = s->context;
    const decode_rules *rules = &ctx->config->decode;
    buf sql = {0};
    const char *before = "SELECT pg_catalog.string_agg(key, ', ' ORDER BY key) FROM (VALUES (";
    for (size_t i = 0; !ctx->decode_keys_checked && i < rules->as_text_count; i++) {
        if (types_has_name(ctx->known, rules->as_text[i]))
            continue;
        buf_text(&sql, before);
        sql_quote_literal(&sql, rules->as_text[i]);
        before = "), (";
    }
    if (!sql.size && !sql.failed)
        return;
    buf_text(&sql, ")) keys (key) WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_type"
                   " WHERE typtype <> 'd' AND key IN (typname, typname || '[]'))");
    pending_command_from(s, &sql, read_unknown);
    pending_sync(s, NULL, 0);
}
