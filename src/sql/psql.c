#include "sql/psql.h"

#include <limits.h>

#include "base/error.h"
#include "sql/placeholder.h"
#include "sql/token.h"

#define BLANKS " \t\r"
#define KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

typedef struct reader {
    const char *text, *copied; /* what is before `copied` is in the script by now */
    psql_script *script;
    bool crlf; /* every line ends so */
} reader;

static size_t count_characters(const char *start, const char *end) {
    size_t count = 0;
    for (; start < end; start++)
        count += (*start & 0xC0) != 0x80;
    return count;
}

static size_t count_line_ends(const char *start, const char *end) {
    size_t count = 0;
    for (; start < end; start++)
        count += *start == '\n';
    return count;
}

static int as_position(size_t characters) {
    return characters < INT_MAX ? (int)characters : 0;
}

static pgev_error *refuse(const reader *r, const char *at, int shown, const char *why) {
    size_t line = count_line_ends(r->text, at) + 1;
    pgev_error *text = error_new(PGEV_E_SYNTAX_ERROR, "line %zu: %.*s%s", line, shown, at, why);
    pgev_error fields = *text;
    fields.position = as_position(count_characters(r->text, at) + 1);
    pgev_error *placed = error_copy(&fields);
    pgev_error_free(text);
    return placed;
}

static void cut(reader *r, const char *start, const char *end, psql_cut piece) {
    buf_append(&r->script->sql, r->copied, (size_t)(start - r->copied));
    piece.at = r->script->sql.size;
    piece.characters = count_characters(start, end);
    piece.line_ends = count_line_ends(start, end);
    buf_append(&r->script->cuts, &piece, sizeof piece);
    r->copied = end;
}

/* ---- Line ends ---- */

/* Whether the file was saved with CRLF. Then a CR in a string is the editor's, not the value's. One
 * line end must be outside the strings, or this could be one line with a CRLF in a value. */
static bool is_crlf(const char *text) {
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        if (at == text || at[-1] != '\r')
            return false;
    token last = {.end = text};
    for (token t = token_read(text);; last = t, t = token_after(&t)) {
        if (memchr(last.end, '\n', (size_t)(t.start - last.end)))
            return true;
        if (t.kind == TOKEN_END)
            return false;
    }
}

static void cut_returns(reader *r, const token *t) {
    for (const char *at = t->start; (at = memchr(at, '\n', (size_t)(t->end - at))); at++)
        cut(r, at - 1, at, (psql_cut){0});
}

static bool ends_line(const char *at) {
    at += strspn(at, BLANKS);
    return *at == '\n' || !*at;
}

/* ---- Backslash commands ---- */

/* \restrict only keeps psql from running other such commands, and none runs here anyway. */
static pgev_error *read_backslash(reader *r, token *t) {
    const char *name = t->end, *key = name + strspn(name, KEY_CHARACTERS);
    size_t size = (size_t)(key - name);
    key += strspn(key, BLANKS);
    const char *end = key + strspn(key, KEY_CHARACTERS);
    bool restricts = (size == strlen("restrict") && strncmp(name, "restrict", size) == 0) ||
                     (size == strlen("unrestrict") && strncmp(name, "unrestrict", size) == 0);
    if (!size && *name > ' ' && *name < 0x7f) /* as in \! */
        size = 1;
    if (!restricts || !ends_line(end))
        return refuse(r, t->start, size < 32 ? (int)size + 1 : 32,
                      " is a command of psql, which a script cannot run; nothing was run");
    cut(r, t->start, end, (psql_cut){0});
    t->end = end;
    return NULL;
}

/* ---- COPY ---- */

static bool copies_from_stdin(token t) {
    for (int depth = 0; t.kind != TOKEN_END && !token_is_mark(&t, ';'); t = token_after(&t)) {
        depth += token_is_mark(&t, '(') - token_is_mark(&t, ')');
        if (depth == 0 && token_in(&t, "from to")) {
            token source = token_after(&t);
            return token_is(&t, "from") && token_is(&source, "stdin");
        }
    }
    return false;
}

static bool ends_data(const char *line) {
    return line[0] == '\\' && line[1] == '.' && ends_line(line + 2);
}

/* t is the end of the statement that starts at copy. It is made to end where the SQL goes on. */
static pgev_error *read_data(reader *r, const char *copy, token *t) {
    const char *rest = t->end + strspn(t->end, BLANKS), *line = strchr(rest, '\n');
    const char *start = line ? line + 1 : NULL;
    if (!ends_line(rest) && strncmp(rest, "--", 2) != 0)
        line = NULL;
    while (line && !ends_data(line + 1))
        line = strchr(line + 1, '\n');
    if (!line)
        return refuse(r, copy, 0,
                      "this COPY needs its rows on the next lines, and then a line with only \\. "
                      "(is the file cut short?); nothing was run");
    size_t size = (size_t)(line + 1 - start);
    buf_append(&r->script->data, start, size);
    t->end = line + 3;
    cut(r, start, t->end, (psql_cut){.is_data = true, .data_size = size});
    return NULL;
}

/* ---- The script ---- */

static void note_new_setting(const reader *r, const token *first) {
    static const char written[] = "SET transaction_timeout = 0;";
    if (strncmp(first->start, written, strlen(written)) != 0)
        return;
    r->script->new_setting_start = r->script->sql.size + (size_t)(first->start - r->copied);
    r->script->new_setting_end = r->script->new_setting_start + strlen(written);
}

pgev_error *psql_read(const char *text, psql_script *script) {
    reader r = {text, text, script, strchr(text, '\r') && is_crlf(text)};
    *script = (psql_script){0};
    const char *copy = NULL;
    bool starts = true;
    pgev_error *error = NULL;
    for (token t = token_read(text); !error; t = token_after(&t)) {
        if (token_is_mark(&t, '\\')) {
            error = read_backslash(&r, &t);
            continue;
        }
        if (starts) {
            copy = token_is(&t, "copy") && copies_from_stdin(t) ? t.start : NULL;
            note_new_setting(&r, &t);
        }
        starts = t.kind == TOKEN_END || token_is_mark(&t, ';');
        if (starts && copy)
            error = read_data(&r, copy, &t);
        else if (r.crlf && (t.kind == TOKEN_STRING || t.kind == TOKEN_QUOTED))
            cut_returns(&r, &t);
        if (t.kind == TOKEN_END)
            break;
    }
    buf_text(&script->sql, r.copied);
    bool whole = buf_string(&script->sql) && !script->data.failed && !script->cuts.failed;
    return error || whole ? error : error_no_memory();
}

void psql_free(psql_script *script) {
    buf_free(&script->sql);
    buf_free(&script->data);
    buf_free(&script->cuts);
}

const psql_cut *psql_next_data(const psql_script *script, size_t *next) {
    const psql_cut *cuts = (const void *)script->cuts.data;
    while (*next < script->cuts.size / sizeof *cuts)
        if (cuts[(*next)++].is_data)
            return &cuts[*next - 1];
    return NULL;
}

int psql_source_position(const psql_script *script, int position) {
    const psql_cut *cuts = (const void *)script->cuts.data;
    size_t before = 0, counted = 0, source = (size_t)position;
    for (size_t i = 0; i < script->cuts.size / sizeof *cuts; i++) {
        before += count_characters(script->sql.data + counted, script->sql.data + cuts[i].at);
        counted = cuts[i].at;
        if (before >= (size_t)position)
            break;
        source += cuts[i].characters;
    }
    return as_position(source);
}

size_t psql_source_line(const psql_script *script, int position) {
    const psql_cut *cuts = (const void *)script->cuts.data;
    const char *sql = script->sql.data, *at = placeholder_character(sql, position);
    size_t line = count_line_ends(sql, at) + 1;
    for (size_t i = 0; i < script->cuts.size / sizeof *cuts && sql + cuts[i].at <= at; i++)
        line += cuts[i].line_ends;
    return strchr(sql, '\n') ? line : 0;
}

int psql_statement_position(const char *sql, size_t before) {
    size_t depth = 0, blocks = 0; /* a rule's actions, and BEGIN ATOMIC, hold semicolons */
    bool starts = true;
    for (token last = {0}, t = token_read(sql); t.kind != TOKEN_END;
         last = t, t = token_after(&t)) {
        bool ends = token_is_mark(&t, ';') && !depth && !blocks;
        if (starts && !ends && before-- == 0)
            return as_position(count_characters(sql, t.start) + 1);
        starts = ends;
        depth += token_is_mark(&t, '(');
        depth -= depth && token_is_mark(&t, ')');
        blocks +=
            blocks ? token_is(&t, "case") : token_is(&t, "atomic") && token_is(&last, "begin");
        blocks -= blocks && token_is(&t, "end");
    }
    return 0;
}
