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
    types *known;
    pgev_result row, old;
    uint64_t end_lsn; /* of its transaction, if it is the last */
    const char *unchanged[];
} change;

typedef struct assembler {
    const type_rules *rules;
    types *known; /* not the pool's: a type that seems missing here must not seem so to queries */
    relation *relations;
    /* A message that waits for its relation's types. Its bytes must last meanwhile. */
    relation *untyped;
    pgoutput_message held;
    list changes;

    /* The transaction that is arriving; lsn is 0 between two. */
    uint64_t lsn;
    uint32_t xid;
    double committed_ms; /* on the server's clock */
    size_t arrived;

    /* All changes before `position` have been taken, and so have the first few of the transaction
     * at partial_lsn. After a reconnect the server sends those few again, and they are skipped. */
    uint64_t position, partial_lsn;
    size_t partial_count; /* 0 between two transactions */
    uint64_t completed;   /* the end of the last transaction that was taken whole */
} assembler;

void assembler_init(assembler *a);
/* Forgets what was taken, and counts all that was committed before lsn as taken. */
void assembler_restart(assembler *a, uint64_t lsn);
/* Starts on a new connection, which sends all from position on. False when memory ran out. */
bool assembler_start(assembler *a, uint64_t position, const type_rules *rules);
/* Forgets the connection, and the changes that were not taken. */
void assembler_stop(assembler *a);

bool assembler_is_hungry(const assembler *a);
/* These return NULL, or why the connection cannot go on. */
pgev_error *assembler_feed(assembler *a, const pgoutput_message *message);
/* Once `untyped` is typed. */
pgev_error *assembler_resume(assembler *a);
/* The change that is next to take, or NULL. */
change *assembler_peek(const assembler *a);
/* The same, for the caller to free. */
change *assembler_take(assembler *a);
/* The commit of the oldest transaction that it holds or is receiving; INFINITY if there is none. */
double assembler_oldest_ms(const assembler *a);
/* Nothing that was committed from here on has been taken, even in part. */
uint64_t assembler_reached(const assembler *a);

/* NULL is allowed. */
void change_free(change *c);

#endif
