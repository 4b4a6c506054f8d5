#include "server/decode_keys.h"

#include "sql/quote.h"

static void read_unknown(server *s, const step *asked, PGresult **result) {
    (void)asked;
    context *ctx = s->context;
    if (!*result || ctx->decode_keys_checked)
        return;
    context_note_decode_keys_checked(ctx);
    if (!PQgetisnull(*result, 0, 0))
        log_warn(
            &s->set->logger, LOG_CONNECT,
            "these `decode` or `encode` keys name no type in this database: %s. Give pg_type's name, with "
            "no schema; for a domain, its base type's; for \"table\", hstore or a composite type's",
            PQgetvalue(*result, 0, 0));
}

void decode_keys_check(server *s) {
    const context *ctx = s->context;
    const type_rules *rules = &ctx->config->rules;
    buf sql = {0};
    const char *before = "SELECT pg_catalog.string_agg(key, ', ' ORDER BY key) FROM (VALUES (";
    for (const char *key = NULL; !ctx->decode_keys_checked && (key = rules_next(rules, key));) {
        if (types_fit_rule(ctx->known, key))
            continue;
        buf_text(&sql, before);
        sql_quote_literal(&sql, key);
        buf_text(&sql, rule_kind_of(key) == RULE_TABLE ? ", true" : ", false");
        before = "), (";
    }
    if (!sql.size && !sql.failed)
        return;
    buf_text(&sql, ")) keys (key, as_table) WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_type WHERE"
                   " CASE WHEN as_table THEN key = typname AND (typtype = 'c' OR key = 'hstore')"
                   " ELSE typtype <> 'd' AND key IN (typname, typname || '[]') END)");
    pending_command_from(s, &sql, read_unknown);
    pending_sync(s, NULL, 0);
}
