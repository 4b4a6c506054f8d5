#include "sql/merge.h"

#include <stdint.h>

#include "sql/token.h"

enum {
    DEEPEST = 63
};

typedef struct rewriter {
    const char *sql;
    token last;
    int depth;
    uint64_t in_select_list; /* a bit for each depth of parentheses */
    bool starts_column;      /* the next operand would give a column its name */
} rewriter;

static bool is_equals(const rewriter *r, const token *t) {
    static const char OPERATORS[] = "<>!~@#%^&|?";
    return token_is_mark(t, '=') && (t->start == r->sql || !strchr(OPERATORS, t->start[-1])) &&
           !strchr(OPERATORS, *t->end);
}

static bool is_equated(const rewriter *r, const token *parameter) {
    token next = token_after(parameter);
    if (next.kind == TOKEN_CAST) {
        token name = token_after(&next);
        next = token_after(&name);
    }
    return is_equals(r, &r->last) || is_equals(r, &next);
}

/* A bare parameter names its column "?column?", where the array's element would give its own name.
 */
static void follow_select_lists(rewriter *r, const token *t) {
    uint64_t here = (uint64_t)1 << r->depth;
    bool is_keyword = !token_is_mark(&r->last, '.') && !token_in(&r->last, "as distinct");
    if (token_is(t, "select"))
        r->in_select_list |= here;
    else if (token_is_mark(t, ')') || (token_is(t, "from") && is_keyword))
        r->in_select_list &= ~here;
    r->depth += token_is_mark(t, '(') - token_is_mark(t, ')');
    bool in_list = r->depth >= 0 && r->in_select_list >> r->depth & 1;
    if (token_is(t, "cast")) /* it passes a name on, in a FROM list too */
        r->starts_column = !token_is_mark(&r->last, '=');
    else if (token_is(t, "else")) /* so does a CASE, from any depth */
        r->starts_column = true;
    else if (!token_is_mark(t, '('))
        r->starts_column = in_list && (token_in(t, "all distinct select") ||
                                       token_is_mark(t, ',') || token_is_mark(t, ')'));
}

/* Without the subselects the server would see the arrays' lengths, and plan anew at each run.
 * OFFSET 0 keeps it from mixing the statement into a join with the arrays. */
bool sql_write_merged(buf *out, const char *sql, size_t count, bool *by_equality) {
    if (count == 0 || count > MOST_MERGED_PARAMS || strcasestr(sql, "pgev_"))
        return false;
    buf_text(out, "SELECT pgev_rows.*, pgev_calls.pgev_n FROM ROWS FROM (");
    for (size_t i = 1; i <= count; i++)
        buf_printf(out, "%spg_catalog.unnest((SELECT $%zu))", i > 1 ? ", " : "", i);
    buf_text(out, ") WITH ORDINALITY pgev_calls (");
    for (size_t i = 1; i <= count; i++)
        buf_printf(out, "pgev_%zu, ", i);
    buf_text(out, "pgev_n), LATERAL (SELECT * FROM (");

    rewriter r = {.sql = sql};
    const char *copied = sql;
    *by_equality = true;
    for (token t = token_read(sql); t.kind != TOKEN_END; r.last = t, t = token_after(&t)) {
        if (r.depth < 0 || r.depth == DEEPEST || (t.kind == TOKEN_DOLLAR && r.starts_column))
            return false;
        /* Semicolons are dropped, which would join this to what came before. */
        if (token_is_mark(&r.last, ';') && !token_is_mark(&t, ';'))
            return false;
        if (t.kind == TOKEN_DOLLAR || token_is_mark(&t, ';')) {
            buf_append(out, copied, (size_t)(t.start - copied));
            buf_byte(out, ' ');
            copied = t.end;
        }
        if (t.kind == TOKEN_DOLLAR) {
            const char *digits = t.start + 1 + strspn(t.start + 1, "0");
            buf_printf(out, "pgev_calls.pgev_%.*s ", (int)(t.end - digits), digits);
            *by_equality &= is_equated(&r, &t);
        }
        follow_select_lists(&r, &t);
    }
    buf_printf(out, "%s\n) pgev_rows OFFSET 0) pgev_rows", copied);
    return true;
}
