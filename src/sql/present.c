#include "sql/present.h"

#include <stdlib.h>

/* Reads up to `most` digits. Anything beyond ASCII is no letter of those words. */
static char read_code(const char **at, size_t most, int base) {
    char digits[9] = {0};
    size_t count = strspn(*at, base == 8 ? "01234567" : "0123456789abcdefABCDEF");
    count = count < most ? count : most;
    memcpy(digits, *at, count);
    *at += count;
    unsigned long code = strtoul(digits, NULL, base);
    return (char)(code < 128 ? code : ' ');
}

/* These start after the backslash. */
static char read_unicode_escape(const char **at) {
    bool is_long = **at == '+';
    *at += is_long;
    if (**at == '\\')
        return *(*at)++;
    return read_code(at, is_long ? 6 : 4, 16);
}

static char read_escape(const char **at) {
    if (**at >= '0' && **at <= '7')
        return read_code(at, 3, 8);
    char c = *(*at)++;
    if (c == 'x' || c == 'u' || c == 'U')
        return read_code(at, c == 'x' ? 2 : c == 'u' ? 4 : 8, 16);
    return (char)(strchr("bfnrt", c) ? ' ' : c);
}

static bool is_such_a_word(const char *word) {
    return !strcmp(word, "now") || !strcmp(word, "today") || !strcmp(word, "tomorrow") ||
           !strcmp(word, "yesterday");
}

bool string_names_the_present(const token *string, const token *last, const token *next) {
    bool has_unicode_escapes = token_is_mark(last, '&') && last->end == string->start;
    bool has_escapes = *string->start == 'e' || *string->start == 'E';
    if (token_is(next, "uescape") ||
        (next->kind == TOKEN_STRING && starts_word(string->end[-2]) && starts_word(next->start[1])))
        return true;
    char word[16];
    size_t size = 0;
    for (const char *at = string->start + has_escapes; at < string->end;) {
        char c = *at++;
        if (c == '\\' && at < string->end && (has_escapes || has_unicode_escapes))
            c = (has_escapes ? read_escape : read_unicode_escape)(&at);
        c = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
        if (c >= 'a' && c <= 'z') {
            word[size] = c;
            size += size < sizeof word - 1;
            continue;
        }
        word[size] = '\0';
        if (is_such_a_word(word))
            return true;
        /* Inside an array or a range, the server drops quotes and backslashes. */
        size = c == '\\' || c == '"' ? size : 0;
    }
    return false;
}

void sql_write_timeless(buf *out, const char *sql) {
    token last = {0}, next;
    for (token t = token_read(sql); t.kind != TOKEN_END; last = t, t = next) {
        next = token_after(&t);
        if (t.kind != TOKEN_STRING || !string_names_the_present(&t, &last, &next))
            continue;
        buf_append(out, sql, (size_t)(t.start - sql));
        buf_text(out, "'pgev'");
        sql = t.end;
    }
    buf_text(out, sql);
}
