#include "statement/explain.h"

#include "base/error.h"
#include "sql/placeholder.h"
#include "sql/token.h"

static void write_name(buf *out, const stmt *st, size_t index) {
    if (st->scan.names)
        buf_printf(out, "parameter :%s", st->scan.names[index]);
    else
        buf_printf(out, "parameter %zu", index + 1);
}

/* Also for $n, which is what a fragment's placeholders become. */
static void write_placeholder(buf *out, const stmt *st, size_t index) {
    buf_printf(out, "%s%s", st->scan.names ? ":" : "?",
               st->scan.names ? st->scan.names[index] : "");
}

static void advise_any(buf *out, const stmt *st, size_t index) {
    buf_text(out, "IN takes no list: write = ANY(");
    write_placeholder(out, st, index);
    buf_text(out, ") or, for NOT IN, <> ALL(");
    write_placeholder(out, st, index);
    buf_byte(out, ')');
}

/* Frees message. */
static pgev_error *invalid_parameter(buf *message) {
    pgev_error *error = buf_string(message)
                            ? error_new(PGEV_E_INVALID_PARAMETER, "%s", message->data)
                            : error_no_memory();
    buf_free(message);
    return error;
}

static unsigned char uses_of(const stmt *st, size_t index) {
    unsigned char *uses = calloc(index + 1, 1);
    if (uses)
        placeholder_find_uses(stmt_text(st), uses, index + 1);
    unsigned char found = uses ? uses[index] : 0;
    free(uses);
    return found;
}

static void advise_cast(buf *out, const char *words, const stmt *st, size_t index,
                        const char *type) {
    buf_text(out, words);
    write_placeholder(out, st, index);
    buf_printf(out, "::%s", type);
}

/* As in `level < ?` of 4.5, where a literal would have had a wider type than the column. */
static bool could_be_wider(const stmt *st, size_t index, const pgev_value *value) {
    enum {
        INT8_OID = 20,
        INT2_OID = 21,
        INT4_OID = 23
    };
    Oid type = st->types[index];
    return (value->kind == PGEV_INT || value->kind == PGEV_FLOAT || value->kind == PGEV_NUMBER) &&
           (type == INT8_OID || type == INT2_OID || type == INT4_OID) &&
           !(uses_of(st, index) & USE_TYPED);
}

pgev_error *explain_refused_value(const stmt *st, size_t index, const pgev_value *value,
                                  pgev_error *cause) {
    if (cause->code != PGEV_E_INVALID_PARAMETER)
        return cause;
    buf message = {0};
    write_name(&message, st, index);
    bool is_list = value->kind == PGEV_LIST || value->kind == PGEV_EMPTY;
    if (is_list && uses_of(st, index) & USE_IN) {
        buf_text(&message, ": ");
        advise_any(&message, st, index);
    } else {
        buf_text(&message, cause->message);
        if (could_be_wider(st, index, value))
            advise_cast(&message, "; to compare or compute with it, write ", st, index, "numeric");
    }
    pgev_error_free(cause);
    return invalid_parameter(&message);
}

pgev_error *explain_sort_key(const stmt *st) {
    buf message = {0};
    write_name(&message, st, st->scan.sort_key - 1);
    buf_text(&message,
             ": ORDER BY a value sorts nothing: to name a column, give pg.sql(pg.ident(name))");
    return invalid_parameter(&message);
}

static void explain_misplaced(buf *out, const stmt *st, size_t index, const token *before) {
    buf_text(out, "syntax error at ");
    write_name(out, st, index);
    buf_text(out, ": ");
    if (token_is(before, "in")) {
        advise_any(out, st, index);
    } else if (token_in(before, "date interval json jsonb time timestamp timestamptz uuid")) {
        advise_cast(out, "a type's name cannot come before a placeholder: write ", st, index,
                    before->folded);
    } else if (token_is(before, "is")) {
        buf_text(out, "IS takes no placeholder: write IS NOT DISTINCT FROM ");
        write_placeholder(out, st, index);
    } else {
        buf_text(out, "a placeholder cannot stand here. For a name use pg.ident, for a setting "
                      "set_config, and write the operator ? as ?\?");
    }
}

static size_t index_of_name(const stmt *st, const char *name, size_t size) {
    size_t index = 0;
    while (index < st->scan.count && (strlen(st->scan.names[index]) != size ||
                                      memcmp(st->scan.names[index], name, size) != 0))
        index++;
    return index;
}

/* Of the placeholder that starts there in st->sql. At least the count of them if none does. */
static size_t index_at(const stmt *st, const char *start) {
    token at = token_read(st->sql);
    size_t earlier = 0;
    for (; at.kind != TOKEN_END && at.start < start; at = token_after(&at))
        earlier += at.kind == TOKEN_QUESTION;
    if (token_is_mark(&at, ':') && starts_word(*at.end) && st->scan.names)
        return index_of_name(st, at.end, (size_t)(token_after(&at).end - at.end));
    return at.kind == TOKEN_DOLLAR     ? strtoul(at.start + 1, NULL, 10) - 1
           : at.kind == TOKEN_QUESTION ? earlier
                                       : SIZE_MAX;
}

static void explain_syntax(buf *out, const stmt *st, int position) {
    const char *fault = placeholder_character(st->sql, position);
    token before = {0}, at = token_read(st->sql);
    for (; at.kind != TOKEN_END && at.start < fault; at = token_after(&at))
        before = at;
    size_t index = index_at(st, at.start);
    if (token_is_mark(&at, ':') && starts_word(*at.end) && !st->scan.names)
        buf_printf(
            out,
            "syntax error at :%.*s, which is a placeholder only when the parameters are a table with that key",
            (int)(token_after(&at).end - at.end), at.end);
    else if (index < st->scan.count)
        explain_misplaced(out, st, index, &before);
}

static void explain_subtraction(buf *out, const stmt *st, const pgev_error *error) {
    token after = token_read(placeholder_character(st->sql, error->position));
    if (!token_is_mark(&after, '-') ||
        !(strstr(error->message, "time") || strstr(error->message, "interval")))
        return;
    do
        after = token_after(&after);
    while (token_is_mark(&after, '('));
    size_t index = index_at(st, after.start);
    if (index >= st->scan.count)
        return;
    buf_text(out, error->message);
    advise_cast(out, ": for a number of seconds write ", st, index, "interval");
    advise_cast(out, ", and for a Unix time ", st, index, "timestamptz");
}

/* Whether a placeholder that has no name stands in GROUP BY or ORDER BY. */
static bool has_bound_key(const stmt *st) {
    bool in_keys = false;
    token t = token_read(st->scan.names || st->scan.count < 2 ? "" : stmt_text(st));
    for (; t.kind != TOKEN_END && !(in_keys && t.kind == TOKEN_DOLLAR); t = token_after(&t))
        in_keys =
            token_is(&t, "by") || (in_keys && !token_in(&t, "fetch having limit offset select"));
    return t.kind != TOKEN_END;
}

void explain_server_error(buf *message, const stmt *st, const pgev_error *error) {
    size_t index = placeholder_untyped(error);
    if (index < st->scan.count) {
        buf_text(message, "the server cannot tell the type of ");
        write_name(message, st, index);
        advise_cast(message, ": add a cast, as in ", st, index, "text");
    } else if (error_is(error, "42601") && error->position) {
        explain_syntax(message, st, error->position);
    } else if (error_is(error, "42883") && error->position) {
        explain_subtraction(message, st, error);
    } else if ((error_is(error, "42803") || error_is(error, "42P10")) && has_bound_key(st)) {
        buf_printf(
            message,
            "%s (each ? is a parameter of its own, so two expressions with one are never the "
            "same: write a :name in both places, and give the value or fragment once)",
            error->message);
    }
}
