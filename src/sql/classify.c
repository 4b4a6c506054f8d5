#include "sql/classify.h"

#include "base/buf.h"
#include "sql/command.h"
#include "sql/words.h"

static const char NO_TEMPORARY[] = "temporary tables are forbidden on a pool, whose calls share "
                                   "connections: use db:connection or db:transaction";
static const char NO_SESSION_LOCK[] =
    "session advisory locks are forbidden on a pool, whose calls share connections: use "
    "db:connection, or pg_advisory_xact_lock in db:transaction";
static const char NO_COPY_IN[] =
    "COPY FROM STDIN is forbidden in this call: use db:copy_from or db:copy_rows";
static const char NO_COPY_OUT[] = "COPY TO STDOUT is forbidden in this call: use db:copy_to";

/* What a pair of parentheses holds. */
typedef enum group {
    GROUP_NONE,
    GROUP_PLAIN,
    GROUP_CTE,
    GROUP_DISTINCT_ON,
    GROUP_SET_CONFIG
} group;

typedef struct place {
    token token;
    group closes; /* for a closing parenthesis */
} place;

/* One statement, seen through a window that moves a token at a time. */
typedef struct reader {
    token first, current, next;
    place last, before_last;
    place before_name; /* what precedes the dotted name that current ends */
    buf groups;        /* the open ones, a byte each */
    size_t blocks;     /* BEGIN ATOMIC, and each CASE in it, that have had no END */
    verdict verdict;
} reader;

static void add(reader *r, unsigned flags, const char *refusal) {
    r->verdict.flags = (r->verdict.flags | flags) & ~(unsigned)SQL_SHARING;
    if (!r->verdict.refusal)
        r->verdict.refusal = refusal;
}

/* Whether the name before a parenthesis is that of a table, an alias, a CTE or a type. */
static bool names_no_function(const reader *r) {
    const place *before = &r->before_name;
    if (before->closes)
        return before->closes != GROUP_DISTINCT_ON;
    if (token_is_mark(&r->last.token, ','))
        return r->before_last.closes == GROUP_CTE;
    return before->token.kind == TOKEN_CAST ||
           token_in(&before->token, "as into ordinality recursive with");
}

static bool is_syntax(const reader *r) {
    const token *word = &r->current;
    const token *last = &r->last.token;
    return token_in(word, OPERATOR_WORDS) || token_in(word, SYNTAX_WORDS) ||
           (token_is(word, "by") && token_in(last, "group order partition")) ||
           (token_is(word, "conflict") && token_is(last, "on"));
}

static void read_call(reader *r) {
    const token *name = &r->current;
    /* In DDL the name is most often only mentioned. */
    bool runs = !(r->verdict.flags & SQL_DDL);
    if (token_spells(name, SESSION_LOCK_FUNCTIONS))
        add(r, SQL_SESSION, runs ? NO_SESSION_LOCK : NULL);
    else if (token_spells(name, SESSION_FUNCTIONS))
        add(r, SQL_SESSION, NULL);

    if (!(r->verdict.flags & SQL_SHAREABLE) || names_no_function(r))
        return;
    bool qualified = token_is_mark(&r->last.token, '.');
    if (!qualified && (is_syntax(r) || token_in(name, PURE_FUNCTIONS)))
        return;
    bool harmless = !qualified && token_in(name, HARMLESS_FUNCTIONS);
    r->verdict.flags &= ~(unsigned)(harmless ? SQL_PURE : SQL_SHARING);
}

static void read_set_config(reader *r) {
    token after = token_after(&r->next);
    bool plain_name =
        r->next.kind == TOKEN_STRING && r->next.folded[0] && token_is_mark(&after, ',');
    add(r, plain_name && !token_spells(&r->next, PARSER_SETTINGS) ? 0 : SQL_RENAMES, NULL);
}

static group opened_group(const reader *r) {
    const token *last = &r->last.token;
    if (token_is_name(last) && token_spells(last, "set_config"))
        return GROUP_SET_CONFIG;
    if (token_is(last, "on") && token_is(&r->before_last.token, "distinct"))
        return GROUP_DISTINCT_ON;
    if (token_in(last, "as materialized") &&
        token_in(&r->next, "delete insert merge select table update values with"))
        return GROUP_CTE;
    return GROUP_PLAIN;
}

static void open_group(reader *r) {
    group opened = opened_group(r);
    if (opened == GROUP_SET_CONFIG)
        read_set_config(r);
    buf_byte(&r->groups, (char)opened);
}

static group close_group(reader *r) {
    if (!r->groups.size)
        return GROUP_PLAIN;
    group closed = (group)r->groups.data[--r->groups.size];
    bool local = token_is(&r->last.token, "true") && token_is_mark(&r->before_last.token, ',');
    if (closed == GROUP_SET_CONFIG && !local)
        add(r, SQL_SESSION, NULL);
    return closed;
}

static bool is_select_into(const token *word, const token *before) {
    return token_is(word, "into") && !token_in(before, "as insert merge");
}

static bool makes_temporary(const reader *r) {
    const token *last = &r->last.token;
    const token *before = &r->before_last.token;
    if (!token_in(&r->current, "temp temporary") || !token_is_name(&r->next))
        return false;
    if (token_is(last, "create"))
        return true;
    if (token_in(last, "global local replace"))
        return token_in(before, "create into or replace");
    return is_select_into(last, before) && !token_is(&r->next, "from");
}

static void read_ddl_word(reader *r) {
    const token *word = &r->current;
    if (token_is(word, "concurrently"))
        add(r, SQL_OUTSIDE | SQL_COMMITS, NULL);
    else if (r->blocks ? token_is(word, "case")
                       : token_is(word, "atomic") && token_is(&r->last.token, "begin"))
        r->blocks++;
    else if (r->blocks && token_is(word, "end"))
        r->blocks--;
}

static void read_copy_word(reader *r) {
    /* The server takes either word for the client, whichever the direction. */
    if (r->groups.size || !token_in(&r->next, "stdin stdout"))
        return;
    if (token_is(&r->current, "from"))
        add(r, SQL_COPY_IN, NO_COPY_IN);
    else if (token_is(&r->current, "to"))
        add(r, SQL_COPY_OUT, NO_COPY_OUT);
}

static void read_keyword(reader *r) {
    const token *word = &r->current;
    if ((r->verdict.flags & SQL_PURE) && token_in(word, IMPURE_WORDS))
        r->verdict.flags &= ~(unsigned)SQL_PURE;

    if (makes_temporary(r)) {
        r->verdict.flags &= ~(unsigned)(SQL_PLANNED | SQL_DDL);
        add(r, SQL_SESSION | SQL_RENAMES, NO_TEMPORARY);
    } else if (is_select_into(word, &r->last.token)) {
        r->verdict.flags &= ~(unsigned)SQL_PLANNED;
        add(r, SQL_DDL | SQL_RENAMES, NULL);
    } else if (token_is(&r->first, "copy")) {
        read_copy_word(r);
    } else if (token_is(&r->first, "declare")) {
        if (token_is(word, "hold") && token_is(&r->last.token, "with"))
            add(r, SQL_SESSION, NULL);
    } else if (token_is(&r->first, "create") || token_is(&r->first, "alter") ||
               token_is(&r->first, "drop")) {
        read_ddl_word(r);
    }
}

static void read_name(reader *r) {
    const token *name = &r->current;
    bool qualified = token_is_mark(&r->last.token, '.');
    if (!qualified)
        r->before_name = r->last;
    if (!qualified && name->kind == TOKEN_WORD)
        read_keyword(r);

    if (token_is_mark(&r->next, '('))
        read_call(r);
    else if (token_is_mark(&r->next, '.') && token_spells(name, "pg_temp"))
        add(r, SQL_SESSION | SQL_RENAMES, NO_TEMPORARY);
    else if (token_is(&r->before_name.token, "update") && token_spells(name, "pg_settings"))
        add(r, SQL_SESSION | SQL_RENAMES, NULL);
}

/* A literal such as 'now' is evaluated at Parse, so a prepared statement would freeze it. */
static void read_string(reader *r) {
    for (token t = token_read(r->current.folded); t.kind != TOKEN_END; t = token_after(&t))
        if (token_in(&t, "now today tomorrow yesterday"))
            r->verdict.flags &= ~(unsigned)(SQL_PLANNED | SQL_SHARING);
}

static void advance(reader *r, group closes) {
    r->before_last = r->last;
    r->last = (place){r->current, closes};
    r->current = r->next;
    r->next = token_after(&r->current);
}

static bool at_statement_end(const reader *r) {
    return r->current.kind == TOKEN_END ||
           (token_is_mark(&r->current, ';') && !r->groups.size && !r->blocks);
}

static verdict read_statement(reader *r) {
    r->first = r->current;
    while (token_is_mark(&r->first, '('))
        r->first = token_after(&r->first);
    r->verdict = command_verdict(&r->first);
    while (!at_statement_end(r)) {
        group closes = GROUP_NONE;
        if (token_is_name(&r->current))
            read_name(r);
        else if (r->current.kind == TOKEN_STRING)
            read_string(r);
        else if (token_is_mark(&r->current, '('))
            open_group(r);
        else if (token_is_mark(&r->current, ')'))
            closes = close_group(r);
        advance(r, closes);
    }
    return r->verdict;
}

bool sql_classify(const char *sql, sql_scan *scan) {
    reader r = {.next = token_read(sql)};
    size_t statements = 0;
    for (advance(&r, GROUP_NONE); r.current.kind != TOKEN_END; advance(&r, GROUP_NONE)) {
        if (at_statement_end(&r))
            continue;
        verdict found = read_statement(&r);
        scan->flags |= found.flags;
        if (!scan->refusal)
            scan->refusal = found.refusal;
        if (++statements > 1)
            scan->flags &= ~(unsigned)(SQL_PLANNED | SQL_SHARING);
    }
    bool complete = !r.groups.failed;
    buf_free(&r.groups);
    return complete;
}
