/* Reads SQL by PostgreSQL's token rules (with standard_conforming_strings on), to number its
 * placeholders and to learn how it may be run. It errs towards caution. */
#ifndef PGEV_SQL_SCAN_H
#define PGEV_SQL_SCAN_H

#include "base/buf.h"
#include "pgev.h"

enum {
    /* Starts or ends a transaction. Savepoint commands do not. */
    SQL_TRANSACTION = 1 << 0,
    /* May leave state in the session, after its transaction. */
    SQL_SESSION = 1 << 1,
    /* May change what names in later statements mean: search_path, role, temporary objects,
     * DEALLOCATE, DO, and all DDL. */
    SQL_RENAMES = 1 << 2,
    /* Changes the schema that other sessions see. */
    SQL_DDL = 1 << 3,
    /* Cannot run in a transaction block: VACUUM, CREATE INDEX CONCURRENTLY and their kin. */
    SQL_OUTSIDE = 1 << 4,
    /* May commit part of its work and then fail: CALL, DO and all SQL_OUTSIDE. */
    SQL_COMMITS = 1 << 5,
    /* RESET or DISCARD, which may undo the driver's own settings. */
    SQL_RESETS = 1 << 6,
    SQL_COPY_IN = 1 << 7,  /* COPY FROM STDIN */
    SQL_COPY_OUT = 1 << 8, /* COPY TO STDOUT */
    /* One SELECT, VALUES, TABLE, INSERT, UPDATE, DELETE or MERGE, whatever functions it names. */
    SQL_PLANNED = 1 << 9,
    /* It has a literal such as 'now'. If that is read as a time, preparing would freeze it. */
    SQL_PRESENT = 1 << 10,
    /* DO, whose body may or may not change the schema. */
    SQL_HIDDEN_DDL = 1 << 11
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
    unsigned flags; /* of several statements, the union, less PLANNED */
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
