/* Parses what a walsender sends: keepalives, and version 1 of the pgoutput plugin's messages.
 * Nothing is copied, so all that it gives points into the message. */
#ifndef PGEV_CHANGES_PGOUTPUT_H
#define PGEV_CHANGES_PGOUTPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each is its letter in the protocol. */
typedef enum pgoutput_kind {
    PGOUTPUT_KEEPALIVE = 'k',
    PGOUTPUT_BEGIN = 'B',
    PGOUTPUT_COMMIT = 'C',
    PGOUTPUT_RELATION = 'R',
    PGOUTPUT_INSERT = 'I',
    PGOUTPUT_UPDATE = 'U',
    PGOUTPUT_DELETE = 'D',
    PGOUTPUT_TRUNCATE = 'T',
    PGOUTPUT_ORIGIN = 'O',
    PGOUTPUT_TYPE = 'Y'
} pgoutput_kind;

/* Items that the parser has checked. A pgoutput_next function takes the first one off. */
typedef struct pgoutput_list {
    const char *at, *end; /* NULL for a list that the message lacks */
    size_t count;
} pgoutput_list;

typedef struct pgoutput_message {
    pgoutput_kind kind;
    /* BEGIN: where its commit record starts. COMMIT: where that ends. KEEPALIVE: how far the server
     * has decoded. */
    uint64_t lsn;
    double sent_ms, committed_ms; /* Unix time, on the server's clock */
    bool wants_reply;
    uint32_t xid, relation;
    const char *schema, *table;
    pgoutput_list columns;   /* of a RELATION */
    pgoutput_list row, old;  /* cells */
    pgoutput_list truncated; /* oids */
} pgoutput_message;

typedef struct pgoutput_column {
    const char *name;
    uint32_t type;
} pgoutput_column;

typedef struct pgoutput_cell {
    const char *text; /* with no NUL after it; NULL for SQL NULL, and when unchanged */
    size_t size;
    bool unchanged;
} pgoutput_cell;

/* False if it is malformed. */
bool pgoutput_parse(const char *bytes, size_t size, pgoutput_message *message);
pgoutput_column pgoutput_next_column(pgoutput_list *columns);
pgoutput_cell pgoutput_next_cell(pgoutput_list *cells);
/* Takes a cell off both, and gives the old one in place of an unchanged one, if the server sent it.
 * `old` may be empty. */
pgoutput_cell pgoutput_next_filled_cell(pgoutput_list *cells, pgoutput_list *old);
uint32_t pgoutput_next_oid(pgoutput_list *oids);

enum {
    PGOUTPUT_STATUS_SIZE = 34
};

/* The client's one message: all up to lsn has been handled. */
void pgoutput_write_status(char out[PGOUTPUT_STATUS_SIZE], uint64_t lsn, double time_ms,
                           bool wants_reply);

#endif
