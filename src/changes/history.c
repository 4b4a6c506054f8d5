#include "changes/history.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t lsn_parse(const char *text) {
    char *slash;
    uint64_t high = strtoull(text, &slash, 16);
    return *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
}

static bool is_same(const timeline *a, const timeline *b) {
    return a->system == b->system && a->number == b->number && a->began == b->began;
}

/* Each line gives an ancestor, oldest first: its number, the LSN at which it was left, and why. */
uint64_t timeline_trace(timeline *current, const char *history, const timeline *earlier) {
    uint64_t shared = 0;
    current->began = 0;
    for (const char *line = history; *line; line += strcspn(line, "\n")) {
        line += strspn(line, " \t\r\n");
        char *rest;
        timeline ancestor = {current->system, strtoull(line, &rest, 10), current->began};
        if (rest == line) /* a comment */
            continue;
        current->began = lsn_parse(rest);
        if (is_same(&ancestor, earlier))
            shared = current->began;
    }
    return is_same(current, earlier) ? UINT64_MAX : shared;
}

void position_write(char out[POSITION_SIZE], const timeline *line, uint64_t lsn) {
    (void)snprintf(out, POSITION_SIZE, "%" PRIX64 "-%" PRIX64 "-%" PRIX64 "-%016" PRIX64,
                   line->system, line->number, line->began, lsn);
}

bool position_parse(const char *text, timeline *line, uint64_t *lsn) {
    uint64_t *const parts[] = {&line->system, &line->number, &line->began, lsn};
    const char *at = text;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        char *end;
        *parts[i] = strtoull(at, &end, 16);
        at = end + (*end == '-');
    }
    char again[POSITION_SIZE];
    position_write(again, line, *lsn);
    return strcmp(again, text) == 0;
}
