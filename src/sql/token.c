#include "sql/token.h"

static const char DIGITS[] = "0123456789";

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Skips white space and -- comments, and tells whether a line ended there. */
static const char *skip_blanks(const char *at, bool *new_line) {
    for (;;) {
        if (at[0] == '-' && at[1] == '-')
            at += strcspn(at, "\r\n");
        if (!is_space(*at))
            return at;
        *new_line |= *at == '\n' || *at == '\r';
        at++;
    }
}

static const char *skip_block_comment(const char *at) {
    size_t depth = 0;
    do {
        bool opens = at[0] == '/' && at[1] == '*';
        bool closes = at[0] == '*' && at[1] == '/';
        depth = depth + opens - closes;
        at += opens || closes ? 2 : 1;
    } while (depth && *at);
    return at;
}

static const char *skip_between_tokens(const char *at) {
    bool new_line = false;
    for (;;) {
        at = skip_blanks(at, &new_line);
        if (at[0] != '/' || at[1] != '*')
            return at;
        at = skip_block_comment(at);
    }
}

static const char *skip_quoted(const char *at, bool backslashes) {
    const char mark = *at++;
    while (*at) {
        if (*at == mark && at[1] != mark)
            return at + 1;
        at += *at == mark || (backslashes && *at == '\\' && at[1]) ? 2 : 1;
    }
    return at;
}

/* A quote on a later line continues the string, and its backslashes still escape. */
static const char *skip_escape_string(const char *at) {
    for (;;) {
        bool new_line = false;
        const char *end = skip_quoted(at, true);
        at = skip_blanks(end, &new_line);
        if (!new_line || *at != '\'')
            return end;
    }
}

/* The end of the $tag$ that starts here, or NULL. */
static const char *skip_tag(const char *at) {
    do
        at++;
    while (continues_name(*at));
    return *at == '$' ? at + 1 : NULL;
}

/* A comparison stops by the next $, so this is linear whatever the tag. */
static const char *skip_dollar_string(const char *tag, const char *body) {
    size_t size = (size_t)(body - tag);
    for (const char *at = body; (at = strchr(at, '$')); at++) {
        size_t same = 1;
        while (same < size && at[same] == tag[same])
            same++;
        if (same == size)
            return at + size;
    }
    return body + strlen(body);
}

static token span(token_kind kind, const char *start, const char *end) {
    return (token){.kind = kind, .start = start, .end = end};
}

/* The token, with what is inside its margin of quotes folded. */
static token folded(token_kind kind, const char *start, const char *end, size_t margin) {
    token t = span(kind, start, end);
    size_t size = (size_t)(end - start);
    if (size < 2 * margin || size - 2 * margin >= sizeof t.folded)
        return t;
    for (size_t i = 0; i < size - 2 * margin; i++) {
        char c = start[margin + i];
        t.folded[i] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
    return t;
}

static token read_dollar(const char *at) {
    size_t digits = strspn(at + 1, DIGITS);
    if (digits)
        return span(TOKEN_DOLLAR, at, at + 1 + digits);
    const char *body = skip_tag(at);
    return body ? span(TOKEN_STRING, at, skip_dollar_string(at, body))
                : span(TOKEN_MARK, at, at + 1);
}

static token read_number(const char *at) {
    const char *end = at + strspn(at, DIGITS);
    if (*end == '.')
        end += 1 + strspn(end + 1, DIGITS);
    return span(TOKEN_NUMBER, at, end);
}

static token read_word(const char *at) {
    if ((*at == 'e' || *at == 'E') && at[1] == '\'')
        return span(TOKEN_STRING, at, skip_escape_string(at + 1));
    const char *end = at;
    while (continues_word(*end))
        end++;
    return folded(TOKEN_WORD, at, end, 0);
}

token token_read(const char *at) {
    at = skip_between_tokens(at);
    switch (*at) {
    case '\0':
        return span(TOKEN_END, at, at);
    case '\'':
        return folded(TOKEN_STRING, at, skip_quoted(at, false), 1);
    case '"':
        return folded(TOKEN_QUOTED, at, skip_quoted(at, false), 1);
    case '$':
        return read_dollar(at);
    case '?':
        return at[1] == '?' ? span(TOKEN_ESCAPED, at, at + 2) : span(TOKEN_QUESTION, at, at + 1);
    case ':':
        return at[1] == ':' ? span(TOKEN_CAST, at, at + 2) : span(TOKEN_MARK, at, at + 1);
    default:
        if (starts_word(*at))
            return read_word(at);
        return continues_name(*at) ? read_number(at) : span(TOKEN_MARK, at, at + 1);
    }
}

bool token_spells(const token *t, const char *words) {
    size_t size = strcspn(t->folded, " ");
    if (!size || t->folded[size])
        return false;
    for (const char *at = words; (at = strstr(at, t->folded)); at++)
        if ((at == words || at[-1] == ' ') && (at[size] == ' ' || !at[size]))
            return true;
    return false;
}
