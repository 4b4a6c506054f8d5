/* Turns pgoutput's messages into changes, and keeps count of how far they have been taken.
 *
 * Only the next message shows whether a change is its transaction's last, so one change is held
 * back. Feed it only while it is hungry: then it holds two, or the tables of one TRUNCATE. */
#ifndef PGEV_CHANGES_ASSEMBLER_H
#define PGEV_CHANGES_ASSEMBLER_H

#include "base/list.h"
#include "changes/relation.h"
#include "pgev_changes.h"

typedef struct change {
    list link;
    pgev_row_change view;
    relation *relation;
    pgev_result row, old;
    uint64_t end_lsn; /* of its transaction, if it is the last */
    const char *unchanged[];
} change;

typedef struct assembler {
    types *known;
    relation *relations;
    relation *untyped; /* nothing can follow until its columns' types are known */
    list changes;

    /* The transaction that is arriving; lsn is 0 between two. */
    uint64_t lsn;
    double committed_ms; /* on the server's clock */
    size_t arrived;

    /* All changes before `position` have been taken, and so have the first few of the transaction
     * at partial_lsn. After a reconnect the server sends those few again, and they are skipped. */
    uint64_t position, partial_lsn;
    size_t partial_count;
} assembler;

void assembler_init(assembler *a);
/* Starts on a new connection, which sends all from position on. Takes known. */
void assembler_start(assembler *a, uint64_t position, types *known);
/* Forgets the connection, and the changes that were not taken. */
void assembler_stop(assembler *a);

bool assembler_is_hungry(assembler *a);
/* Returns NULL, or why the connection cannot go on. */
pgev_error *assembler_feed(assembler *a, const pgoutput_message *message);
/* The change that is next to take, or NULL. */
change *assembler_peek(const assembler *a);
/* The same, for the caller to free. */
change *assembler_take(assembler *a);
/* The commit of the oldest transaction that it holds or is receiving; INFINITY if there is none. */
double assembler_oldest_ms(const assembler *a);

/* NULL is allowed. */
void change_free(change *c);

#endif
