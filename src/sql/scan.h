/* Reads SQL by PostgreSQL's token rules (with standard_conforming_strings on), to number its
 * placeholders and to learn how it may be run. It errs towards caution. */
#ifndef PGEV_SQL_SCAN_H
#define PGEV_SQL_SCAN_H

#include "base/buf.h"
#include "pgev.h"

enum {
    /* SELECT, VALUES, TABLE, INSERT, UPDATE, DELETE or MERGE, naming only functions that are safe
     * to stop and run again. */
    SQL_SHAREABLE = 1 << 0,
    /* Also a plain read: no row locks, no writing CTE, only built-ins that depend on neither the
     * transaction nor the session's settings store. */
    SQL_PURE = 1 << 1,
    /* Starts or ends a transaction. Savepoint commands do not. */
    SQL_TRANSACTION = 1 << 2,
    /* May leave state in the session, after its transaction. */
    SQL_SESSION = 1 << 3,
    /* May change what names in later statements mean: search_path, role, temporary objects,
     * DEALLOCATE, DO, and all DDL. */
    SQL_RENAMES = 1 << 4,
    /* Changes the schema that other sessions see. */
    SQL_DDL = 1 << 5,
    /* Cannot run in a transaction block: VACUUM, CREATE INDEX CONCURRENTLY and their kin. */
    SQL_OUTSIDE = 1 << 6,
    /* May commit part of its work and then fail: CALL, DO and all SQL_OUTSIDE. */
    SQL_COMMITS = 1 << 7,
    /* RESET or DISCARD, which may undo the driver's own settings. */
    SQL_RESETS = 1 << 8,
    SQL_COPY_IN = 1 << 9,   /* COPY FROM STDIN */
    SQL_COPY_OUT = 1 << 10, /* COPY TO STDOUT */
    /* One SELECT, VALUES, TABLE, INSERT, UPDATE, DELETE or MERGE, whatever functions it names,
     * with no literal such as 'now', which a prepared statement would freeze. */
    SQL_PLANNED = 1 << 11
};

typedef enum sql_style {
    SQL_POSITIONAL, /* ? */
    SQL_NAMED,      /* :name */
    SQL_VERBATIM    /* no placeholders; text stays NULL */
} sql_style;

typedef struct sql_scan {
    char *text;     /* what to send, with $n placeholders */
    size_t count;   /* parameters */
    char **names;   /* in SQL_NAMED, each parameter's name; a repeated name is one parameter */
    unsigned flags; /* of several statements, the union, less SHAREABLE, PURE and PLANNED */
    /* A constant: why this may not run at pool level, and what to use instead. NULL if it may. */
    const char *refusal;
    size_t sort_key; /* from 1, a parameter that is a whole item of ORDER BY; else 0 */
} sql_scan;

/* Returns NULL, or invalid_parameter (too many placeholders, mixed styles) with *scan zeroed. */
pgev_error *sql_scan_text(const char *sql, sql_style style, sql_scan *scan);
void sql_scan_free(sql_scan *scan);
/* Turns the server's character position in the rewritten text into one in sql. */
int sql_source_position(const char *sql, sql_style style, int position);
/* Writes its first words on one line, for an error to show. Strings may be secrets, so each is
 * '...'. */
void sql_write_start(buf *out, const char *sql);
/* Whether a string in it has a ?. */
bool sql_quotes_placeholder(const char *sql);
/* Whether its first statement asks for a commit. */
bool sql_asks_commit(const char *sql);

#endif
