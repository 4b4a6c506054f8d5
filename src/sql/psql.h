/* Reads a script as psql would, so that pg_dump's output loads. */
#ifndef PGEV_SQL_PSQL_H
#define PGEV_SQL_PSQL_H

#include "base/buf.h"
#include "pgev.h"

/* A stretch of the script that is not sent as SQL. */
typedef struct psql_cut {
    size_t at;                    /* the bytes of SQL before it */
    size_t characters, line_ends; /* in it */
    bool is_data;                 /* the rows of a COPY ... FROM STDIN */
    size_t data_size;
} psql_cut;

typedef struct psql_script {
    buf sql;
    buf data; /* of each COPY in turn */
    buf cuts; /* of psql_cut */
    /* The SET that pg_dump 17 and later write, which older servers refuse. Both are 0 if none. */
    size_t new_setting_start, new_setting_end;
} psql_script;

/* Splits text. Returns NULL, or an error that names the line. psql_free is due either way. */
pgev_error *psql_read(const char *text, psql_script *script);
void psql_free(psql_script *script);
/* The first cut from number *next on that is data, which *next is moved past; or NULL. */
const psql_cut *psql_next_data(const psql_script *script, size_t *next);
/* Turns the server's character position in the SQL into one in the text. */
int psql_source_position(const psql_script *script, int position);
/* The line of the text that has that position of the SQL. 0 if the text has only one line. */
size_t psql_source_line(const psql_script *script, int position);
/* The character position of the statement that has this many before it; 0 if there is none. */
int psql_statement_position(const char *sql, size_t before);

#endif
