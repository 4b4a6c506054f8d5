/* Splits SQL into tokens where PostgreSQL would. An operator is one token for each character. */
#ifndef PGEV_SQL_TOKEN_H
#define PGEV_SQL_TOKEN_H

#include <stdbool.h>
#include <string.h>

typedef enum token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_QUOTED, /* "name" */
    TOKEN_STRING,
    TOKEN_NUMBER,
    TOKEN_DOLLAR,   /* $1 */
    TOKEN_QUESTION, /* ? */
    TOKEN_ESCAPED,  /* ?? */
    TOKEN_CAST,     /* :: */
    TOKEN_MARK      /* any other character */
} token_kind;

typedef struct token {
    token_kind kind;
    const char *start, *end;
    /* A word, or what is between plain quotes, in lower case. Empty if it does not fit. */
    char folded[40];
} token;

/* The first token from `at` on. Whatever is left unclosed runs to the end. */
token token_read(const char *at);
/* Whether t's folded text is one of the space-separated words. */
bool token_spells(const token *t, const char *words);

static inline bool starts_word(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80);
}

static inline bool continues_name(char c) {
    return starts_word(c) || (c >= '0' && c <= '9');
}

static inline bool continues_word(char c) {
    return continues_name(c) || c == '$';
}

static inline token token_after(const token *t) {
    return token_read(t->end);
}

static inline bool token_is(const token *t, const char *word) {
    return t->kind == TOKEN_WORD && t->folded[0] == word[0] && strcmp(t->folded, word) == 0;
}

static inline bool token_in(const token *t, const char *words) {
    return t->kind == TOKEN_WORD && token_spells(t, words);
}

static inline bool token_is_mark(const token *t, char mark) {
    return t->kind == TOKEN_MARK && *t->start == mark;
}

static inline bool token_is_name(const token *t) {
    return t->kind == TOKEN_WORD || t->kind == TOKEN_QUOTED;
}

#endif
