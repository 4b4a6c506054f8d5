#include "statement/stmt.h"

#include <math.h>

#include "base/error.h"

pgev_error *stmt_new_with_key(scope *where, const char *key, size_t size, sql_style style,
                              stmt **made) {
    stmt *s = malloc(sizeof *s + size + 1);
    if (!s)
        return error_no_memory();
    *s = (stmt){.references = 1, .style = style, .key_size = size};
    list_init(&s->link);
    list_init(&s->variants);
    memcpy(s->sql, key, size + 1);
    pgev_error *error = sql_scan_text(s->sql, style, &s->scan);
    if (error) {
        free(s);
        return error;
    }
    s->scope = scope_retain(where);
    s->may_read_the_clock = s->scan.flags & SQL_PRESENT;
    *made = s;
    return NULL;
}

pgev_error *stmt_new(scope *where, const char *sql, sql_style style, stmt **made) {
    return stmt_new_with_key(where, sql, strlen(sql), style, made);
}

void stmt_release(stmt *s) {
    if (!s || --s->references > 0)
        return;
    sql_scan_free(&s->scan);
    free(s->types);
    free(s->open);
    free(s->search);
    proof_release(s->proof);
    merged_free(&s->merged);
    scope_release(s->scope);
    free(s);
}

void stmt_describe(stmt *s, Oid *types, double asked) {
    s->types = types;
    s->described = s->confirmed = asked;
}

void stmt_confirm(stmt *s, double asked) {
    s->confirmed = fmax(s->confirmed, asked);
}

void stmt_note_timeless(stmt *s) {
    s->may_read_the_clock = false;
}

bool stmt_shares_a_table(const stmt *a, const stmt *b) {
    return a == b ||
           (a->proof && b->proof && a->scope == b->scope &&
            reach_shares_a_relation(&a->scope->mirror, &a->proof->reach, &b->proof->reach));
}

merged_form *stmt_merged_form(stmt *s) {
    if (s->merged.state == MERGE_UNWRITTEN)
        merged_init(&s->merged, stmt_text(s), s->types, s->scan.count, &s->proof->reach,
                    &s->scope->mirror);
    return &s->merged;
}
