/* The modelled database: what its tables cost, and a ledger of what has become of each call. */
#ifndef SIMULATION_DATABASE_H
#define SIMULATION_DATABASE_H

#include <stdbool.h>

#define BY_KEY_MS 0.02

enum {
    TABLES = 10, /* table_0 and so on */
    MOST_JOBS = 1 << 16
};

/* A scenario changes these as it goes. Times are on pgev_now's clock. */
typedef struct table {
    double ms;           /* for each call of a statement on it */
    double statement_ms; /* besides that, once for a merged statement too */
    double commit_ms;    /* nothing interrupts that */
    double locked_until, row_locked_until;
    bool deaf; /* neither a timeout nor a cancel stops its statements */
} table;

/* One run of a statement that a caller has asked for. The statement's parameter is its number. */
typedef struct job {
    table *table;
    double extra_ms;
    bool writes, needs_locked_row, fails;
    bool open; /* it has run in a transaction that has not ended */
    int runs, commits;
} job;

typedef struct database {
    table tables[TABLES];
    int job_count;
    /* What the server has done. */
    int sends, settings, commits, statements, errors, cancels;
    int overlaps; /* a job ran while its earlier run could still commit */
} database;

extern database db;

void database_restart(void);
/* Gives its number. */
int job_new(job wanted);
job *job_numbered(int number);
/* Gives the time at which it ends, if it starts at that one. */
double job_run(job *j, double from);
void job_end(job *j, bool commits);

#endif
