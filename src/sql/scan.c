#include "sql/scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <uthash.h>

#include "base/buf.h"
#include "base/error.h"
#include "sql/classify.h"
#include "sql/command.h"
#include "sql/placeholder.h"
#include "sql/words.h"

enum {
    SHOWN_SQL = 60
};

typedef struct name {
    const char *text; /* in the SQL */
    size_t size, number;
    UT_hash_handle hh;
} name;

typedef struct rewriter {
    const char *sql;
    sql_style style;
    token last;
    buf brackets; /* the open ( and [ */
    name *names;
    size_t count;
    bool mixed, no_memory;
} rewriter;

/* A piece of the SQL, and what is sent in its place. */
typedef struct edit {
    const char *start, *end;
    char text[32];
} edit;

static rewriter rewriter_new(const char *sql, sql_style style) {
    return (rewriter){.sql = sql, .style = style, .last = {.start = sql, .end = sql}};
}

static void rewriter_free(rewriter *r) {
    name *each = r->names;
    HASH_CLEAR(hh, r->names);
    while (each) {
        name *next = each->hh.next;
        free(each);
        each = next;
    }
    buf_free(&r->brackets);
}

static size_t number_of_name(rewriter *r, const char *text, size_t size) {
    name *found;
    HASH_FIND(hh, r->names, text, (unsigned)size, found);
    if (found)
        return found->number;
    found = malloc(sizeof *found);
    if (found) {
        *found = (name){.text = text, .size = size, .number = r->count + 1};
        HASH_ADD_KEYPTR(hh, r->names, text, (unsigned)size, found);
        if (found->hh.tbl)
            return ++r->count;
    }
    free(found);
    r->no_memory = true;
    return 0;
}

/* Whether a colon here follows an operand, as in a[1:n], and so starts no placeholder. */
static bool colon_separates(const rewriter *r) {
    const token *last = &r->last;
    bool in_subscript = r->brackets.size && r->brackets.data[r->brackets.size - 1] == '[';
    switch (last->kind) {
    case TOKEN_WORD:
        return in_subscript && !token_in(last, OPERATOR_WORDS) && !token_is(last, "zone");
    case TOKEN_MARK:
        return in_subscript && (*last->start == ')' || *last->start == ']');
    case TOKEN_QUOTED:
    case TOKEN_STRING:
    case TOKEN_NUMBER:
    case TOKEN_QUESTION:
        return true;
    default:
        return false;
    }
}

/* If t is the colon of a :name, widens it to that placeholder and gives its number. Else 0. */
static size_t read_named(rewriter *r, token *t) {
    if (t->kind != TOKEN_MARK)
        return 0;
    if (*t->start == '(' || *t->start == '[')
        buf_byte(&r->brackets, *t->start);
    else if ((*t->start == ')' || *t->start == ']') && r->brackets.size)
        r->brackets.size--;
    if (*t->start != ':' || !starts_word(*t->end) || colon_separates(r))
        return 0;
    token word = token_after(t);
    if (word.kind != TOKEN_WORD) /* E'...' */
        return 0;
    t->end = word.end;
    t->kind = TOKEN_QUESTION;
    return number_of_name(r, t->start + 1, (size_t)(t->end - t->start - 1));
}

/* Spaces keep $n from joining its neighbours, as in LIMIT? or ?AND. */
static edit placeholder_edit(const rewriter *r, const token *t, size_t number) {
    edit e = {.start = t->start, .end = t->end};
    bool joins_left = t->start > r->sql && continues_word(t->start[-1]);
    (void)snprintf(e.text, sizeof e.text, "%s$%zu%s", joins_left ? " " : "", number,
                   continues_word(*t->end) ? " " : "");
    return e;
}

static bool next_edit(rewriter *r, edit *e) {
    while (r->count <= PGEV_MAX_PARAMS) {
        token t = token_after(&r->last);
        size_t number = 0;
        if (t.kind == TOKEN_END)
            break;
        if (t.kind == TOKEN_QUESTION && r->style == SQL_NAMED)
            r->mixed = true;
        else if (t.kind == TOKEN_QUESTION)
            number = ++r->count;
        else if (r->style == SQL_NAMED)
            number = read_named(r, &t);
        r->last = t;
        if (number || t.kind == TOKEN_ESCAPED) {
            *e = number ? placeholder_edit(r, &t, number) : (edit){t.start, t.end, "?"};
            return true;
        }
    }
    return false;
}

/* Whether sql has any $n. *highest is the greatest n. */
static bool find_dollars(const char *sql, size_t *highest) {
    bool found = false;
    *highest = 0;
    if (!strchr(sql, '$'))
        return false;
    for (token t = token_read(sql); t.kind != TOKEN_END; t = token_after(&t)) {
        if (t.kind != TOKEN_DOLLAR)
            continue;
        size_t number = strtoul(t.start + 1, NULL, 10);
        *highest = number > *highest ? number : *highest;
        found = true;
    }
    return found;
}

/* One block: the pointers, a NULL, then the texts. */
static char **copy_names(const rewriter *r) {
    size_t size = (r->count + 1) * sizeof(char *);
    for (const name *each = r->names; each; each = each->hh.next)
        size += each->size + 1;
    char **names = calloc(1, size);
    if (!names)
        return NULL;
    char *end = (char *)(names + r->count + 1);
    for (const name *each = r->names; each; each = each->hh.next) {
        names[each->number - 1] = memcpy(end, each->text, each->size);
        end += each->size + 1;
    }
    return names;
}

static pgev_error *mixed_styles(const char *found) {
    return error_new(PGEV_E_INVALID_PARAMETER,
                     "the parameters have names, but the SQL has %s: write each placeholder as "
                     ":name, or pass a sequence",
                     found);
}

static pgev_error *rewrite(const char *sql, sql_style style, sql_scan *scan) {
    rewriter r = rewriter_new(sql, style);
    buf out = {0};
    const char *copied = sql;
    for (edit e; next_edit(&r, &e); copied = e.end) {
        buf_append(&out, copied, (size_t)(e.start - copied));
        buf_text(&out, e.text);
    }
    buf_text(&out, copied);
    bool no_memory = !buf_string(&out) || r.no_memory || r.brackets.failed;
    scan->text = out.data;
    scan->count = r.count;
    if (r.names) {
        scan->names = copy_names(&r);
        no_memory |= !scan->names;
    }
    rewriter_free(&r);
    if (no_memory)
        return error_no_memory();
    return r.mixed ? mixed_styles("a ? (the operator is written \?\?)") : NULL;
}

static pgev_error *number_placeholders(const char *sql, sql_style style, sql_scan *scan) {
    if (!find_dollars(sql, &scan->count))
        return rewrite(sql, style, scan);
    if (style == SQL_NAMED)
        return mixed_styles("a $n");
    token first = token_read(sql);
    if (command_defines_parameters(&first))
        scan->count = 0;
    scan->text = strdup(sql);
    return scan->text ? NULL : error_no_memory();
}

static pgev_error *find_sort_key(sql_scan *scan) {
    if (!scan->count || !strcasestr(scan->text, "order"))
        return NULL;
    unsigned char *uses = calloc(scan->count, 1);
    if (!uses)
        return error_no_memory();
    placeholder_find_uses(scan->text, uses, scan->count);
    for (size_t i = 0; i < scan->count && !scan->sort_key; i++)
        scan->sort_key = uses[i] & USE_SORT_KEY ? i + 1 : 0;
    free(uses);
    return NULL;
}

pgev_error *sql_scan_text(const char *sql, sql_style style, sql_scan *scan) {
    *scan = (sql_scan){0};
    pgev_error *error = style == SQL_VERBATIM ? NULL : number_placeholders(sql, style, scan);
    if (!error && scan->count > PGEV_MAX_PARAMS)
        error = error_new(PGEV_E_INVALID_PARAMETER,
                          "a statement takes at most %d parameters: pass an array, as in = ANY(?)",
                          PGEV_MAX_PARAMS);
    if (!error)
        error = find_sort_key(scan);
    /* After rewriting, a :name is no longer taken for a keyword. */
    if (!error && !sql_classify(scan->text ? scan->text : sql, scan))
        error = error_no_memory();
    if (error)
        sql_scan_free(scan);
    return error;
}

void sql_scan_free(sql_scan *scan) {
    free(scan->text);
    free(scan->names);
    *scan = (sql_scan){0};
}

static int count_characters(const char *start, const char *end) {
    int count = 0;
    for (; start < end; start++)
        count += (*start & 0xC0) != 0x80;
    return count;
}

int sql_source_position(const char *sql, sql_style style, int position) {
    size_t highest;
    if (style == SQL_VERBATIM || find_dollars(sql, &highest))
        return position;
    rewriter r = rewriter_new(sql, style);
    const char *counted = sql;
    int before = 0; /* the characters of sql up to `counted` */
    for (edit e; next_edit(&r, &e); counted = e.end) {
        before += count_characters(counted, e.start);
        int sent = (int)strlen(e.text);
        if (position <= before + sent) {
            position = position <= before ? position : before + 1;
            break;
        }
        int written = count_characters(e.start, e.end);
        position += written - sent;
        before += written;
    }
    rewriter_free(&r);
    return position;
}

void sql_write_start(buf *out, const char *sql) {
    token t = token_read(sql);
    for (const char *end = t.start; t.kind != TOKEN_END && out->size < SHOWN_SQL && !out->failed;
         end = t.end, t = token_after(&t)) {
        buf_text(out, t.start > end ? " " : "");
        if (t.kind == TOKEN_STRING)
            buf_text(out, "'...'");
        else if (t.end - t.start > 2 * SHOWN_SQL)
            break;
        else
            buf_append(out, t.start, (size_t)(t.end - t.start));
    }
    buf_text(out, t.kind == TOKEN_END ? "" : " ...");
}

bool sql_quotes_placeholder(const char *sql) {
    for (token t = token_read(sql); t.kind != TOKEN_END; t = token_after(&t))
        if (t.kind == TOKEN_STRING && memchr(t.start, '?', (size_t)(t.end - t.start)))
            return true;
    return false;
}

bool sql_asks_commit(const char *sql) {
    token first = token_read(sql);
    while (token_is_mark(&first, ';'))
        first = token_after(&first);
    return token_in(&first, "commit end prepare");
}
