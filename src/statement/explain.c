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

static bool fills_in_list(const stmt *st, size_t index) {
    unsigned char *uses = calloc(index + 1, 1);
    if (uses)
        placeholder_find_uses(stmt_text(st), uses, index + 1);
    bool found = uses && uses[index] & USE_IN;
    free(uses);
    return found;
}

pgev_error *explain_refused_value(const stmt *st, size_t index, const pgev_value *value,
                                  pgev_error *cause) {
    if (cause->code != PGEV_E_INVALID_PARAMETER)
        return cause;
    buf message = {0};
    write_name(&message, st, index);
    bool is_list = value->kind == PGEV_LIST || value->kind == PGEV_EMPTY;
    if (is_list && fills_in_list(st, index)) {
        buf_text(&message, ": ");
        advise_any(&message, st, index);
    } else {
        buf_text(&message, cause->message);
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
        buf_text(out, "a type's name cannot come before a placeholder: write ");
        write_placeholder(out, st, index);
        buf_printf(out, "::%s", before->folded);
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

static void explain_syntax(buf *out, const stmt *st, int position) {
    const char *fault = placeholder_character(st->sql, position);
    token before = {0}, at = token_read(st->sql);
    size_t index = 0;
    for (; at.kind != TOKEN_END && at.start < fault; before = at, at = token_after(&at))
        index += at.kind == TOKEN_QUESTION;
    bool named = token_is_mark(&at, ':') && starts_word(*at.end);
    size_t size = named ? (size_t)(token_after(&at).end - at.end) : 0;
    if (named && !st->scan.names) {
        buf_printf(
            out,
            "syntax error at :%.*s, which is a placeholder only when the parameters are a table with that key",
            (int)size, at.end);
        return;
    }
    index = named                       ? index_of_name(st, at.end, size)
            : at.kind == TOKEN_DOLLAR   ? strtoul(at.start + 1, NULL, 10) - 1
            : at.kind == TOKEN_QUESTION ? index
                                        : SIZE_MAX;
    if (index < st->scan.count)
        explain_misplaced(out, st, index, &before);
}

void explain_server_error(buf *message, const stmt *st, const pgev_error *error) {
    size_t index = placeholder_untyped(error);
    if (index < st->scan.count) {
        buf_text(message, "the server cannot tell the type of ");
        write_name(message, st, index);
        buf_text(message, ": add a cast, as in ");
        write_placeholder(message, st, index);
        buf_text(message, "::text");
    } else if (error_is(error, "42601") && error->position) {
        explain_syntax(message, st, error->position);
    }
}
