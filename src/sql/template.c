/* Finds the placeholders of a piece of SQL, for a binding that splices one piece into another. */
#include <stdlib.h>

#include "base/buf.h"
#include "sql/scan.h"
#include "sql/token.h"

/* What follows the SQL while it is scanned. An unclosed quote or comment swallows it. */
#define PROBE "\n;"

/* Adds a pgev_placeholder for each $n and ? of text, and tells whether its probe was reached. */
static bool find_placeholders(const char *text, bool numbered, buf *found, size_t *size) {
    const char *probe = text + strlen(text) - 1, *last_end = text;
    token t = token_read(text);
    for (; t.kind != TOKEN_END && t.start < probe; t = token_after(&t)) {
        pgev_placeholder each = {(size_t)(t.start - text), (size_t)(t.end - t.start), 0};
        if (t.kind == TOKEN_DOLLAR && numbered)
            each.number = strtoul(t.start + 1, NULL, 10);
        if (each.number || t.kind == TOKEN_QUESTION || t.kind == TOKEN_ESCAPED)
            buf_append(found, &each, sizeof each);
        last_end = t.end;
    }
    /* The new line stays after a -- comment, which would else swallow what is spliced after it. */
    *size = (size_t)(probe - text) - !strstr(last_end, "--");
    return t.kind != TOKEN_END;
}

static char *put(char **at, const char *text, size_t size) {
    char *start = *at;
    memcpy(start, text, size);
    start[size] = '\0';
    *at += size + 1;
    return start;
}

static pgev_template *build(const sql_scan *scan, const char *fault, pgev_allocator *allocate,
                            void *data) {
    buf found = {0};
    size_t text_size = 0, names = scan->names ? scan->count : 0;
    if (!fault && !find_placeholders(scan->text, scan->count > 0, &found, &text_size))
        fault = "a quote or a comment is not closed";
    size_t size = sizeof(pgev_template) + found.size + text_size + 1;
    size += fault ? strlen(fault) + 1 : 0;
    for (size_t i = 0; i < names; i++)
        size += sizeof(char *) + strlen(scan->names[i]) + 1;
    pgev_template *made = found.failed ? NULL : allocate(data, size);
    if (made) {
        const char **name_list = (const char **)(made + 1);
        char *at = (char *)(name_list + names);
        *made = (pgev_template){.parameters = scan->count,
                                .names = names ? name_list : NULL,
                                .count = found.size / sizeof(pgev_placeholder),
                                .placeholders = (void *)at};
        at = found.size ? mempcpy(at, found.data, found.size) : at;
        made->text = put(&at, scan->text ? scan->text : "", text_size);
        made->fault = fault ? put(&at, fault, strlen(fault)) : NULL;
        for (size_t i = 0; i < names; i++)
            name_list[i] = put(&at, scan->names[i], strlen(scan->names[i]));
    }
    buf_free(&found);
    return made;
}

pgev_template *pgev_template_new(const char *sql, bool named, pgev_allocator *allocate,
                                 void *data) {
    buf probed = {0};
    buf_text(&probed, sql);
    buf_text(&probed, PROBE);
    if (!buf_string(&probed)) {
        buf_free(&probed);
        return NULL;
    }
    sql_scan scan;
    pgev_error *error = sql_scan_text(probed.data, named ? SQL_NAMED : SQL_POSITIONAL, &scan);
    bool no_memory = error && error->code != PGEV_E_INVALID_PARAMETER;
    pgev_template *made =
        no_memory ? NULL : build(&scan, error ? error->message : NULL, allocate, data);
    pgev_error_free(error);
    sql_scan_free(&scan);
    buf_free(&probed);
    return made;
}
