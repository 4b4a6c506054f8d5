#include "sql/effects.h"

#include "sql/token.h"

static const char OPERATOR_CHARACTERS[] = "+-*/<>=~!@#%^&|`?";

typedef struct reader {
    const effects_visitor *visitor;
    sql_kind kind;
    token last, current, next;
    char qualifier[NAME_SIZE]; /* the latest name that a dot followed */
    int depth;                 /* of parentheses */
    int set_depth;             /* that of the SET clause that is open, or -1 */
} reader;

static void report(const reader *r, unsigned effects, const char *cause) {
    r->visitor->effect(r->visitor->data, effects, cause);
}

/* ---- Names ---- */

/* As the server keeps it: folded or unquoted, and cut to whole characters. */
static void spell(const token *t, char name[NAME_SIZE]) {
    bool quoted = t->kind == TOKEN_QUOTED;
    const char *at = t->start + quoted, *end = t->end - quoted;
    size_t size = 0;
    for (; at < end && size < NAME_SIZE - 1; at += 1 + (quoted && *at == '"'))
        name[size++] = (char)(!quoted && *at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
    for (; at < end && size && (*at & 0xc0) == 0x80; at--)
        size--;
    name[size] = '\0';
}

static bool ends_with_true(const token *first) {
    token last = *first, before_last = last;
    int depth = 1;
    for (token t = last; t.kind != TOKEN_END; before_last = last, last = t, t = token_after(&t))
        if ((depth += token_is_mark(&t, '(') - token_is_mark(&t, ')')) == 0)
            break;
    return token_is(&last, "true") && token_is_mark(&before_last, ',');
}

static call_arguments read_arguments(const token *first) {
    if (first->kind != TOKEN_STRING || !first->folded[0])
        return (call_arguments){0};
    token after = token_after(first);
    if (after.kind == TOKEN_CAST) {
        token type = token_after(&after);
        after = token_is(&type, "text") ? token_after(&type) : after;
    }
    if (!token_is_mark(&after, ',') && !token_is_mark(&after, ')'))
        return (call_arguments){0};
    return (call_arguments){first->folded, ends_with_true(first)};
}

static void report_name(reader *r) {
    bool qualified = token_is_mark(&r->last, '.');
    char name[NAME_SIZE];
    token first;
    spell(&r->current, name);
    sql_name found = {.qualifier = qualified ? r->qualifier : "", .name = name};
    if (token_is_mark(&r->next, '(')) {
        first = token_after(&r->next);
        found.uses = NAME_CALLED;
        found.arguments = read_arguments(&first);
    } else if (qualified) {
        found.uses = NAME_ATTRIBUTE;
    }
    if (r->kind != SQL_STATEMENT || r->set_depth >= 0) /* a trigger may assign to any field */
        found.uses |= NAME_ASSIGNED;
    /* Outside parentheses, as those of a CAST, what follows AS is only a label. */
    if (r->depth || !token_is(&r->last, "as"))
        r->visitor->name(r->visitor->data, &found);
    memcpy(r->qualifier, name, token_is_mark(&r->next, '.') ? sizeof name : 0);
}

static void report_operator(const reader *r) {
    const char *start = r->current.start;
    if (r->last.end == start && strchr(OPERATOR_CHARACTERS, start[-1]))
        return; /* it belongs to the run before */
    char run[NAME_SIZE];
    size_t size = strspn(start, OPERATOR_CHARACTERS);
    if (size >= sizeof run) {
        report(r, EFFECT_OPAQUE, "a very long operator");
        return;
    }
    *(char *)mempcpy(run, start, size) = '\0';
    r->visitor->operators(r->visitor->data, run);
}

/* ---- Words ---- */

static bool starts_statement(const reader *r) {
    return r->last.kind == TOKEN_END || token_is_mark(&r->last, ';') ||
           token_in(&r->last, "begin else loop then");
}

static void read_body_word(const reader *r) {
    const token *word = &r->current;
    if (token_is(word, "execute"))
        report(r, EFFECT_OPAQUE, "EXECUTE");
    else if (token_in(word, "operator_intervention query_canceled"))
        report(r, EFFECT_OPAQUE, "a handler of query_canceled");
    else if (token_is(word, "exception") && token_is(&r->next, "when"))
        report(r, EFFECT_OWN_TRANSACTION, "an exception handler");
    else if (r->kind == SQL_BODY && token_is(word, "into") && !token_in(&r->last, "insert merge"))
        report(r, EFFECT_OPAQUE, "SELECT INTO");
    else if (!starts_statement(r))
        return;
    else if (token_in(word, "notify open"))
        report(r, EFFECT_OWN_TRANSACTION, "NOTIFY or a cursor");
    else if (token_in(word, "alter analyse analyze call checkpoint cluster comment commit copy "
                            "create deallocate discard do drop explain grant import listen load "
                            "lock prepare reassign refresh reindex reset revoke rollback security "
                            "set show truncate unlisten vacuum") ||
             (r->kind == SQL_BODY && token_is(word, "declare")))
        report(r, EFFECT_OPAQUE, "a utility command");
}

static void read_word(reader *r) {
    const token *word = &r->current;
    if (token_in(word, "share update") && token_in(&r->last, "for key"))
        report(r, EFFECT_LOCKS_ROWS, "a row lock");
    else if (token_is(word, "insert"))
        report(r, EFFECT_INSERTS, "INSERT");
    else if (token_is(word, "update"))
        report(r, EFFECT_UPDATES, "UPDATE");
    else if (token_is(word, "delete"))
        report(r, EFFECT_DELETES, "DELETE");
    else if (token_is(word, "tablesample"))
        report(r, EFFECT_VARIES, "TABLESAMPLE");
    else if (token_is(word, "set") && r->set_depth < 0)
        r->set_depth = r->depth;
    else if (r->depth == r->set_depth && token_in(word, "returning where"))
        r->set_depth = -1;
    else if (token_is(word, "u") && strncmp(word->end, "&\"", 2) == 0)
        report(r, EFFECT_OPAQUE, "a name with Unicode escapes");
    if (r->kind != SQL_STATEMENT)
        read_body_word(r);
}

static void read_string(const reader *r) {
    const token *text = &r->current;
    if (token_is(&r->last, "sqlstate") &&
        memmem(text->start, (size_t)(text->end - text->start), "57", 2))
        report(r, EFFECT_OPAQUE, "a handler of query_canceled");
}

void sql_visit_effects(const char *sql, sql_kind kind, const effects_visitor *visitor) {
    reader r = {.visitor = visitor, .kind = kind, .current = token_read(sql), .set_depth = -1};
    for (; r.current.kind != TOKEN_END; r.last = r.current, r.current = r.next) {
        const token *t = &r.current;
        r.next = token_after(t);
        r.depth += token_is_mark(t, '(') - token_is_mark(t, ')');
        if (r.depth < r.set_depth)
            r.set_depth = -1;
        if (t->kind == TOKEN_WORD && !token_is_mark(&r.last, '.'))
            read_word(&r);
        if (token_is_name(t))
            report_name(&r);
        else if (t->kind == TOKEN_STRING)
            read_string(&r);
        else if (strchr(OPERATOR_CHARACTERS, *t->start))
            report_operator(&r);
    }
}
