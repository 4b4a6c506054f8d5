/* Statements are told apart by their text. One that is not listed succeeds at once with no rows, as
 * the driver's checks of the schema then do. */
#include <stdlib.h>

#include "pgev.h"
#include "process.h"
#include "support.h"

#define TABLE_PREFIX "table_"
#define RAISED "42704" /* by the driver's own checks */
#define CATALOG_MS 2.0

enum {
    FIRST_TABLE_OID = 20000,
    ARRAY_HEADER_BYTES = 20
};

static int64_t server_time(void) {
    return (int64_t)(pgev_now() * 1e3);
}

static int64_t number_param(const process *p, int index) {
    message value = p->portal.params[index];
    return message_int(&value, (int)(value.end - value.at));
}

static void begin_row(process *p) {
    wire_begin(&p->wire, 'D');
    wire_int(&p->wire, (int64_t)strlen(p->portal.statement.command->columns), 2);
}

static void send_number(process *p, int64_t number, int size) {
    wire_number_cell(&p->wire, number, size, p->portal.binary);
}

/* ---- The callers' statements ---- */

static double start_job(process *p, int64_t number, double from) {
    job *j = job_numbered((int)number);
    transaction_add_job(&p->transaction, j);
    return job_run(j, from);
}

static double start_one(process *p) {
    db.statements++;
    return start_job(p, number_param(p, 0), pgev_now() + p->portal.statement.table->statement_ms);
}

static const char *end_one(process *p) {
    if (job_numbered((int)number_param(p, 0))->fails)
        return "23505";
    begin_row(p);
    send_number(p, number_param(p, 0), 4);
    wire_end(&p->wire);
    return NULL;
}

static message merged_jobs(const process *p) {
    message array = p->portal.params[0];
    array.at += ARRAY_HEADER_BYTES;
    return array;
}

static int64_t next_element(message *array) {
    return message_int(array, (int)message_int(array, 4));
}

static double start_merged(process *p) {
    double at = pgev_now() + p->portal.statement.table->statement_ms;
    db.statements++;
    for (message array = merged_jobs(p); array.at < array.end;)
        at = start_job(p, next_element(&array), at);
    return at;
}

static const char *end_merged(process *p) {
    int64_t place = 0;
    for (message array = merged_jobs(p); array.at < array.end;) {
        begin_row(p);
        send_number(p, next_element(&array), 4);
        send_number(p, ++place, 8);
        wire_end(&p->wire);
    }
    return NULL;
}

/* ---- Transactions and settings ---- */

static const char *begin(process *p) {
    p->transaction.status = 'T';
    return NULL;
}

static double start_commit(process *p) {
    return pgev_now() + transaction_commit_ms(&p->transaction);
}

static const char *commit(process *p) {
    transaction_end(&p->transaction, p->transaction.status != 'E');
    p->transaction.status = 'I';
    return NULL;
}

static const char *commit_and_chain(process *p) {
    commit(p);
    return begin(p);
}

static const char *roll_back(process *p) {
    p->transaction.status = 'E';
    return commit(p);
}

static const char *set_local_timeout(process *p) {
    p->transaction.timeout_ms = (int)p->portal.statement.number;
    return NULL;
}

static const char *set_timeout(process *p) {
    db.settings++;
    p->transaction.session_timeout_ms = (int)p->portal.statement.number;
    return set_local_timeout(p);
}

/* ---- Deadlines, fences and probes ---- */

static const char *check_deadline(process *p) {
    return server_time() > number_param(p, 0) ? RAISED : NULL;
}

static const char *pass_fence(process *p) {
    bool untimely = p->portal.params[1].at &&
                    (server_time() < number_param(p, 1) || server_time() > number_param(p, 2));
    if (untimely || advisory_lock_is_held(p, number_param(p, 0), true))
        return RAISED;
    p->transaction.mark = number_param(p, 0);
    return NULL;
}

static void take_stop(process *p, int64_t key) {
    transaction *t = &p->transaction;
    for (int i = 0; i < t->stop_count; i++)
        if (t->stops[i] == key)
            return;
    assert_true(t->stop_count < MOST_STOPS);
    if (!advisory_lock_is_held(p, key, false))
        t->stops[t->stop_count++] = key;
}

static const char *take_stops(process *p) {
    take_stop(p, number_param(p, 0));
    take_stop(p, number_param(p, 1));
    return NULL;
}

static const char *release_stops(process *p) {
    p->transaction.stop_count = 0;
    return NULL;
}

static const char *answer_probe(process *p) {
    bool stuck =
        server_time() > number_param(p, 0) && advisory_lock_is_held(p, number_param(p, 1), false);
    begin_row(p);
    wire_cell(&p->wire, stuck ? "t" : "f");
    wire_end(&p->wire);
    return NULL;
}

/* ---- What the driver asks about the server ---- */

static const char *tell_time(process *p) {
    begin_row(p);
    send_number(p, server_time(), 8);
    wire_end(&p->wire);
    return NULL;
}

/* The columns are those of backend_probe. */
static const char *introduce(process *p) {
    begin_row(p);
    send_number(p, server_time(), 8);
    wire_cell(&p->wire, "1");
    send_number(p, p->pid, 4);
    wire_cell(&p->wire, "0");
    wire_cell(&p->wire, "t");
    wire_cell(&p->wire, "read committed");
    send_number(p, server_time(), 8);
    wire_cell(&p->wire, "t");
    wire_cell(&p->wire, "t");
    wire_cell(&p->wire, "f");
    wire_cell(&p->wire, "t");
    wire_end(&p->wire);
    return NULL;
}

/* The schema never changes, so it checks only when it is told to. */
static const char *run_sentinel(process *p) {
    if (p->portal.params[0].at)
        return NULL;
    begin_row(p);
    send_number(p, 1, 8);
    wire_end(&p->wire);
    return NULL;
}

/* The columns are those of catalog/queries/facts.sql. */
static void send_fact(process *p, const char *kind, int owner, const char *fact, int number,
                      const char *when, const char *text) {
    begin_row(p);
    wire_cell(&p->wire, kind);
    send_number(p, owner, 8);
    wire_cell(&p->wire, fact);
    send_number(p, number, 8);
    wire_cell(&p->wire, when);
    wire_cell(&p->wire, "");
    wire_cell(&p->wire, "opaque");
    wire_cell(&p->wire, text);
    wire_end(&p->wire);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int table_number(const char *name) {
    return name[strlen(TABLE_PREFIX)] - '0';
}

static double start_facts(process *p) {
    (void)p;
    return pgev_now() + CATALOG_MS;
}

static const char *send_facts(process *p) {
    const message *names = &p->portal.params[4]; /* {"a","b"} */
    int place = 0;
    for (const char *c = names->at; c < names->end - 2; c++) {
        if (*c != '{' && *c != ',')
            continue;
        place++;
        if (starts_with(c + 2, TABLE_PREFIX))
            send_fact(p, "n", place, "relation", FIRST_TABLE_OID + table_number(c + 2), "", "");
        else if (starts_with(c + 2, "opaque"))
            send_fact(p, "n", place, "built_in", 0, "called", "vu");
    }
    send_fact(p, "d", 0, "array_type", 23, "", "1007"); /* of int4 */
    return NULL;
}

/* ---- Telling them apart ---- */

static const command commands[] = {
    {"BEGIN", "", NULL, begin, false},
    {"COMMIT AND CHAIN", "", start_commit, commit_and_chain, true},
    {"COMMIT", "", start_commit, commit, true},
    {"ROLLBACK", "", NULL, roll_back, true},
    {"SET SESSION \"statement_timeout\"", "", NULL, set_timeout, false},
    {"SET LOCAL statement_timeout", "", NULL, set_local_timeout, false},
    {"RESET ALL", "", NULL, set_timeout, false},
    {"SELECT pgev_rows", "il", start_merged, end_merged, false},
    {"/* pgev's sentinel", "l", NULL, run_sentinel, false},
    {"WITH matches", "tltltttt", start_facts, send_facts, false},
    {"SELECT pg_catalog.pg_try_advisory_lock_shared", "", NULL, take_stops, false},
    {"*the schema has changed", "", NULL, NULL, false},
    {"* " TABLE_PREFIX, "i", start_one, end_one, false},
    {"*pg_backend_pid", "llitttltttt", NULL, introduce, false},
    {"*date_part('epoch'", "l", NULL, tell_time, false},
    {"*pg_try_advisory_xact_lock_shared", "t", NULL, answer_probe, false},
    {"*pg_try_advisory_xact_lock", "", NULL, pass_fence, false},
    {"*a pipeline is late", "", NULL, check_deadline, false},
    {"*pg_advisory_unlock_all", "", NULL, release_stops, false},
    {"", "", NULL, NULL, false},
};

parsed command_parse(const char *sql) {
    const command *c = commands;
    while (*c->text == '*' ? !strstr(sql, c->text + 1) : !starts_with(sql, c->text))
        c++;
    const char *name = strstr(sql, " " TABLE_PREFIX), *digits = strpbrk(sql, "-0123456789");
    return (parsed){.command = c,
                    .table = name ? &db.tables[table_number(name + 1)] : NULL,
                    .number = digits ? strtoll(digits, NULL, 10) : 0};
}
