#include "sql/scan.h"

#include "laws.h"
#include "sql/effects.h"
#include "sql/merge.h"
#include "sql/placeholder.h"
#include "sql/quote.h"
#include "sql/token.h"

static void require_consistent(unsigned flags, const char *refusal) {
    REQUIRE(!(flags & SQL_OUTSIDE) || (flags & SQL_COMMITS));
    REQUIRE(!(flags & SQL_DDL) || (flags & SQL_RENAMES));
    REQUIRE(!(flags & (SQL_TRANSACTION | SQL_COPY_IN | SQL_COPY_OUT)) || refusal);
}

static size_t count_tokens(const char *sql, token_kind kind) {
    size_t count = 0;
    for (token t = token_read(sql); t.kind != TOKEN_END; t = token_after(&t))
        count += t.kind == kind;
    return count;
}

/* Rewriting makes no string or name, and each placeholder becomes one $n. */
static void require_same_tokens(const char *sql, sql_style style, const sql_scan *scan) {
    if (count_tokens(sql, TOKEN_DOLLAR)) {
        REQUIRE(strcmp(sql, scan->text) == 0);
        return;
    }
    size_t dollars = count_tokens(scan->text, TOKEN_DOLLAR);
    REQUIRE(style == SQL_NAMED ? dollars >= scan->count : dollars == scan->count);
    REQUIRE(count_tokens(sql, TOKEN_STRING) == count_tokens(scan->text, TOKEN_STRING));
    REQUIRE(count_tokens(sql, TOKEN_QUOTED) == count_tokens(scan->text, TOKEN_QUOTED));
    for (size_t i = 0; style == SQL_NAMED && i < scan->count; i++)
        REQUIRE(strstr(sql, scan->names[i]));
}

/* What is blamed for an error is a placeholder that was asked about. */
static void require_placeholders(const sql_scan *scan, int position) {
    unsigned char *uses = calloc(scan->count + 1, 1);
    REQUIRE(uses);
    placeholder_find_uses(scan->text, uses, scan->count);
    size_t nearest = placeholder_nearest(scan->text, position, uses, USE_FREE, scan->count);
    REQUIRE(!uses[scan->count] && (nearest == scan->count || uses[nearest] == USE_FREE));
    REQUIRE((nearest < scan->count) == !!memchr(uses, USE_FREE, scan->count));
    free(uses);
}

static void scan_in_style(const char *sql, sql_style style) {
    sql_scan scan;
    pgev_error *error = sql_scan_text(sql, style, &scan);
    REQUIRE(!error || (error->code == PGEV_E_INVALID_PARAMETER && !scan.text));
    require_consistent(scan.flags, scan.refusal);
    if (scan.text) {
        require_same_tokens(sql, style, &scan);
        int position = (int)strlen(scan.text) / 2 + 1;
        require_placeholders(&scan, position);
        int source = sql_source_position(sql, style, position);
        REQUIRE(source >= 1 && source <= sql_source_position(sql, style, position + 1));
    }
    pgev_error_free(error);
    sql_scan_free(&scan);
}

static void require_one_token(void (*quote)(buf *, const char *), const char *text) {
    buf out = {0};
    quote(&out, text);
    size_t size = out.size;
    buf_text(&out, " ?");
    REQUIRE(token_read(buf_string(&out)).end == out.data + size);
    buf_free(&out);
}

static void require_name(void *data, const sql_name *name) {
    (void)data;
    REQUIRE(strlen(name->name) < NAME_SIZE && strlen(name->qualifier) < NAME_SIZE);
}

static void require_run(void *data, const char *run) {
    (void)data;
    REQUIRE(*run && strlen(run) < NAME_SIZE);
}

static void require_cause(void *data, unsigned effects, const char *cause) {
    (void)data;
    REQUIRE(effects && *cause);
}

/* Whatever is merged has no parameters left but the arrays. */
static void require_merged_whole(const char *sql) {
    buf out = {0};
    bool by_equality;
    size_t parameters = 0;
    if (sql_write_merged(&out, sql, 1, &by_equality)) {
        for (token t = token_read(buf_string(&out)); t.kind != TOKEN_END; t = token_after(&t))
            parameters += t.kind == TOKEN_DOLLAR;
        REQUIRE(parameters == 1);
    }
    buf_free(&out);
}

int scan_laws(const uint8_t *data, size_t size) {
    char *sql = strndup((const char *)data, size);
    REQUIRE(sql);
    scan_in_style(sql, SQL_POSITIONAL);
    scan_in_style(sql, SQL_NAMED);
    scan_in_style(sql, SQL_VERBATIM);
    sql_visit_effects(sql, SQL_BODY,
                      &(effects_visitor){require_name, require_run, require_cause, NULL});
    require_merged_whole(sql);
    require_one_token(sql_quote_identifier, sql);
    require_one_token(sql_quote_literal, sql);
    free(sql);
    return 0;
}
