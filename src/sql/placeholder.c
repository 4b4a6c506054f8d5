#include "sql/placeholder.h"

#include <stdlib.h>

#include "base/error.h"
#include "sql/token.h"
#include "sql/words.h"

enum {
    LOOKBACK = 3
};

typedef struct place {
    token before[LOOKBACK]; /* the nearest first */
    token at, after;
    size_t depth;
    size_t list_depth; /* of the items of `column IN (...)` or of INSERT's VALUES; else 0 */
    size_t sort_depth; /* of the items of ORDER BY, plus 1; else 0 */
    bool inserts, divides;
} place;

/* Not an index if t is no placeholder. */
static size_t index_of(const token *t) {
    return t->kind == TOKEN_DOLLAR ? strtoul(t->start + 1, NULL, 10) - 1 : SIZE_MAX;
}

static bool is_mark_in(const token *t, const char *marks) {
    return t->kind == TOKEN_MARK && strchr(marks, *t->start);
}

static bool is_operand(const token *t) {
    return token_is_name(t) && !token_in(t, OPERATOR_WORDS);
}

static void follow_lists(place *p) {
    const token *t = &p->at, *left = &p->before[token_is(&p->before[0], "not")];
    if (p->depth < p->list_depth && !is_mark_in(t, "(,"))
        p->list_depth = 0;
    if (p->depth + 1 < p->sort_depth ||
        (p->depth + 1 == p->sort_depth && token_in(t, "except intersect on returning union")))
        p->sort_depth = 0;
    if (token_is(t, "by") && token_is(left, "order"))
        p->sort_depth = p->depth + 1;
    p->inserts |= token_is(t, "insert");
    if ((token_is(t, "in") && is_operand(left)) ||
        (token_is(t, "values") && p->inserts && !token_is_mark(left, '(')))
        p->list_depth = p->depth + 1;
    p->depth += token_is_mark(t, '(');
    p->depth -= p->depth && token_is_mark(t, ')');
}

/* As in `gold >= $1`, `SET gold = $1` or `name LIKE $1`. */
static bool follows_column(const place *p) {
    const token *b = p->before;
    if (token_in(b, "ilike like"))
        return true;
    bool names_argument = token_is_mark(&b[0], '>') && token_is_mark(&b[1], '=');
    return is_mark_in(&b[0], "<=>") && !names_argument &&
           is_operand(&b[is_mark_in(&b[1], "<>!") ? 2 : 1]);
}

static unsigned char use_at(const place *p) {
    const token *b = p->before;
    bool opens = token_is_mark(&b[0], '(');
    bool alone = opens && token_is_mark(&p->after, ')');
    unsigned char use = alone && token_is(&b[1], "in") ? USE_IN : 0;
    bool is_cast = p->after.kind == TOKEN_CAST || (opens && token_is(&b[1], "cast"));
    bool ends = p->after.kind != TOKEN_MARK || is_mark_in(&p->after, ",);");
    bool is_item = p->depth && p->depth == p->list_depth && is_mark_in(&b[0], "(,");
    if (p->depth + 1 == p->sort_depth && (token_is(b, "by") || token_is_mark(b, ',')) &&
        (p->after.kind == TOKEN_END || is_mark_in(&p->after, ",);") ||
         token_in(&p->after, "asc desc fetch for limit nulls offset")))
        use |= USE_SORT_KEY;
    if (is_cast || (ends && is_item && p->inserts))
        use |= USE_TYPED;
    if (is_cast || (ends && (is_item || follows_column(p))))
        return use;
    if (is_mark_in(&b[0], "*/") || is_mark_in(&p->after, "*/") || (p->depth && p->divides))
        use |= USE_FACTOR;
    if (token_is_mark(&b[alone], '-') && !is_mark_in(&p->after, "*/"))
        use |= USE_SUBTRAHEND;
    if (alone && is_operand(&b[1]))
        use |= USE_ARGUMENT;
    return use | USE_FREE;
}

static bool divides(const char *text) {
    token t = token_read(strchr(text, '/') ? text : "");
    while (t.kind != TOKEN_END && !token_is_mark(&t, '/'))
        t = token_after(&t);
    return t.kind != TOKEN_END;
}

void placeholder_find_uses(const char *text, unsigned char *uses, size_t count) {
    place p = {.at = token_read(text), .divides = divides(text)};
    for (; p.at.kind != TOKEN_END; p.at = p.after) {
        p.after = token_after(&p.at);
        follow_lists(&p);
        if (index_of(&p.at) < count)
            uses[index_of(&p.at)] |= use_at(&p);
        memmove(p.before + 1, p.before, sizeof p.before - sizeof *p.before);
        p.before[0] = p.at;
    }
}

const char *placeholder_character(const char *text, int position) {
    while (*text && ((*text & 0xC0) == 0x80 || --position > 0))
        text++;
    return text;
}

size_t placeholder_nearest(const char *text, int position, const unsigned char *marks,
                           unsigned char mark, size_t count) {
    const char *fault = placeholder_character(text, position);
    size_t earlier = count, reach = 0; /* how many tokens that lies before the fault */
    for (token t = token_read(text); t.kind != TOKEN_END; t = token_after(&t)) {
        size_t index = index_of(&t);
        bool counts = index < count && marks[index] == mark;
        if (t.start < fault) {
            earlier = counts ? index : earlier;
            reach = counts ? 1 : reach + 1;
        } else if (counts) {
            return index;
        } else if (earlier < count && reach-- == 0) {
            break;
        }
    }
    return earlier;
}

/* Only the message names it, as $n in every language. */
size_t placeholder_untyped(const pgev_error *error) {
    bool untyped = error_is(error, "42P18") || error_is(error, "42P08");
    const char *dollar = untyped ? strchr(error->message, '$') : NULL;
    return dollar ? strtoul(dollar + 1, NULL, 10) - 1 : SIZE_MAX;
}
