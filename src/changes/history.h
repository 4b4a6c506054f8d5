/* Places in the WAL, and what is left of them after a failover. */
#ifndef PGEV_CHANGES_HISTORY_H
#define PGEV_CHANGES_HISTORY_H

#include <stdbool.h>
#include <stdint.h>

/* LSNs mean the same only within one of these. Two standbys that are both promoted take the same
 * number, so `began` tells their timelines apart. */
typedef struct timeline {
    uint64_t system, number, began;
} timeline;

enum {
    POSITION_SIZE = 4 * sizeof "0123456789ABCDEF"
};

/* 0 if it is not an LSN. */
uint64_t lsn_parse(const char *text);

/* Reads the history file of `current`, and sets its `began`. Gives the LSN up to which it has the
 * WAL of `earlier`: UINT64_MAX if the two are the same, and 0 if it does not descend from that. */
uint64_t timeline_trace(timeline *current, const char *history, const timeline *earlier);

/* A position is the text that users keep for an LSN and its timeline. */
void position_write(char out[POSITION_SIZE], const timeline *line, uint64_t lsn);
/* False if position_write cannot have given it. */
bool position_parse(const char *text, timeline *line, uint64_t *lsn);

#endif
