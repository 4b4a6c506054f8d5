#include "sql/classify.h"

#include "base/buf.h"
#include "sql/command.h"
#include "sql/present.h"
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
    GROUP_PLAIN,
    GROUP_SET_CONFIG
} group;

/* One statement, seen through a window that moves a token at a time. */
typedef struct reader {
    token first, current, next;
    token last, before_last;
    token before_name; /* what precedes the dotted name that current ends */
    buf groups;        /* the open ones, a byte each */
    size_t blocks;     /* BEGIN ATOMIC, and each CASE in it, that have had no END */
    sql_traits traits;
} reader;

static void add(reader *r, unsigned flags, const char *refusal) {
    r->traits.flags |= flags;
    if (!r->traits.refusal)
        r->traits.refusal = refusal;
}

static void read_call(reader *r) {
    const token *name = &r->current;
    /* In DDL the name is most often only mentioned. */
    bool runs = !(r->traits.flags & SQL_DDL);
    if (token_spells(name, SESSION_LOCK_FUNCTIONS))
        add(r, SQL_SESSION, runs ? NO_SESSION_LOCK : NULL);
    else if (token_spells(name, SESSION_FUNCTIONS))
        add(r, SQL_SESSION, NULL);
}

static void read_set_config(reader *r) {
    token after = token_after(&r->next);
    bool plain_name =
        r->next.kind == TOKEN_STRING && r->next.folded[0] && token_is_mark(&after, ',');
    add(r, plain_name && !token_spells(&r->next, PARSER_SETTINGS) ? 0 : SQL_RENAMES, NULL);
}

static void open_group(reader *r) {
    bool is_set_config = token_is_name(&r->last) && token_spells(&r->last, "set_config");
    if (is_set_config)
        read_set_config(r);
    buf_byte(&r->groups, is_set_config ? GROUP_SET_CONFIG : GROUP_PLAIN);
}

static void close_group(reader *r) {
    if (!r->groups.size)
        return;
    group closed = (group)r->groups.data[--r->groups.size];
    bool local = token_is(&r->last, "true") && token_is_mark(&r->before_last, ',');
    if (closed == GROUP_SET_CONFIG && !local)
        add(r, SQL_SESSION, NULL);
}

static bool is_select_into(const token *word, const token *before) {
    return token_is(word, "into") && !token_in(before, "as insert merge");
}

static bool makes_temporary(const reader *r) {
    const token *last = &r->last;
    const token *before = &r->before_last;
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
                       : token_is(word, "atomic") && token_is(&r->last, "begin"))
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
    if (makes_temporary(r)) {
        r->traits.flags &= ~(unsigned)(SQL_PLANNED | SQL_DDL);
        add(r, SQL_SESSION | SQL_RENAMES, NO_TEMPORARY);
    } else if (is_select_into(word, &r->last)) {
        r->traits.flags &= ~(unsigned)SQL_PLANNED;
        add(r, SQL_DDL | SQL_RENAMES, NULL);
    } else if (token_is(&r->first, "copy")) {
        read_copy_word(r);
    } else if (token_is(&r->first, "declare")) {
        if (token_is(word, "hold") && token_is(&r->last, "with"))
            add(r, SQL_SESSION, NULL);
    } else if (token_is(&r->first, "create") || token_is(&r->first, "alter") ||
               token_is(&r->first, "drop")) {
        read_ddl_word(r);
    }
}

static void read_name(reader *r) {
    const token *name = &r->current;
    bool qualified = token_is_mark(&r->last, '.');
    if (!qualified)
        r->before_name = r->last;
    if (!qualified && name->kind == TOKEN_WORD)
        read_keyword(r);

    if (token_is_mark(&r->next, '('))
        read_call(r);
    else if (token_is_mark(&r->next, '.') && token_spells(name, "pg_temp"))
        add(r, SQL_SESSION | SQL_RENAMES, NO_TEMPORARY);
    else if (token_is(&r->before_name, "update") && token_spells(name, "pg_settings"))
        add(r, SQL_SESSION | SQL_RENAMES, NULL);
}

static void read_string(reader *r) {
    if (r->traits.flags & SQL_PLANNED && string_names_the_present(&r->current, &r->last, &r->next))
        r->traits.flags |= SQL_PRESENT;
}

static void advance(reader *r) {
    r->before_last = r->last;
    r->last = r->current;
    r->current = r->next;
    r->next = token_after(&r->current);
}

static bool at_statement_end(const reader *r) {
    return r->current.kind == TOKEN_END ||
           (token_is_mark(&r->current, ';') && !r->groups.size && !r->blocks);
}

static sql_traits read_statement(reader *r) {
    r->first = r->current;
    while (token_is_mark(&r->first, '('))
        r->first = token_after(&r->first);
    r->traits = command_traits(&r->first);
    while (!at_statement_end(r)) {
        if (token_is_name(&r->current))
            read_name(r);
        else if (r->current.kind == TOKEN_STRING)
            read_string(r);
        else if (token_is_mark(&r->current, '('))
            open_group(r);
        else if (token_is_mark(&r->current, ')'))
            close_group(r);
        advance(r);
    }
    return r->traits;
}

bool sql_classify(const char *sql, sql_scan *scan) {
    reader r = {.next = token_read(sql)};
    size_t statements = 0;
    for (advance(&r); r.current.kind != TOKEN_END; advance(&r)) {
        if (at_statement_end(&r))
            continue;
        sql_traits found = read_statement(&r);
        scan->flags |= found.flags;
        if (!scan->refusal)
            scan->refusal = found.refusal;
        if (++statements > 1)
            scan->flags &= ~(unsigned)SQL_PLANNED;
    }
    bool complete = !r.groups.failed;
    buf_free(&r.groups);
    return complete;
}

const char *sql_next_transaction(const char *sql) {
    reader r = {.next = token_read(sql)};
    bool ended = false;
    for (advance(&r); r.current.kind != TOKEN_END; advance(&r)) {
        if (at_statement_end(&r))
            continue;
        if (ended)
            break;
        ended = read_statement(&r).flags & SQL_TRANSACTION && !token_in(&r.first, "begin start");
    }
    buf_free(&r.groups);
    return r.current.start;
}
