/* A modelled backend. process.c speaks the protocol, transaction.c keeps the session's state, and
 * commands.c knows what each statement does. */
#ifndef SIMULATION_PROCESS_H
#define SIMULATION_PROCESS_H

#include "database.h"
#include "wire.h"

enum {
    MOST_PROCESSES = 80,
    MOST_STOPS = 128,
    MOST_PARAMS = 8
};

typedef struct process process;

/* What a kind of statement does. Either function may be NULL. */
typedef struct command {
    const char *text;               /* the start of its SQL or, after a '*', any part */
    const char *columns;            /* a letter for each type: i for int4, l for int8, t for text */
    double (*start)(process *p);    /* gives the time at which it ends */
    const char *(*end)(process *p); /* sends its rows. Gives an error's SQLSTATE, or NULL */
    bool ends_transaction;
} command;

typedef struct parsed {
    char name[32];
    const command *command;
    table *table;   /* NULL for the driver's own */
    int64_t number; /* the first in its text */
} parsed;

typedef struct portal {
    parsed statement;
    buf bind;                    /* a copy of the message */
    message params[MOST_PARAMS]; /* `at` is NULL for NULL */
    bool binary;
} portal;

typedef struct transaction {
    char status; /* as in ReadyForQuery */
    buf jobs;
    int timeout_ms, session_timeout_ms, committed_timeout_ms;
    int64_t mark;              /* its exclusive advisory lock, or 0 */
    int64_t stops[MOST_STOPS]; /* the session's shared ones */
    int stop_count;
} transaction;

struct process {
    int pid; /* 0 for a free place */
    wire wire;
    bool started, skipping, hung_up;
    /* While it works on the first message. */
    bool working, interruptible;
    double until, timeout_at;
    const char *interruption;
    buf statements;
    portal portal;
    transaction transaction;
};

extern process processes[MOST_PROCESSES];

/* Does all that is due. False when it has exited. */
bool process_run(process *p);
double process_next_event(const process *p);
void process_free(process *p);

parsed command_parse(const char *sql);

double transaction_commit_ms(const transaction *t);
void transaction_add_job(transaction *t, job *j);
void transaction_end(transaction *t, bool commits);
/* Whether another session's advisory lock is in the way of one on that key. */
bool advisory_lock_is_held(const process *asker, int64_t key, bool exclusive);

#endif
