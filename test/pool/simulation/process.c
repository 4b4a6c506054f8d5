/* As in PostgreSQL, answers wait in a buffer until a Flush, a Sync or an error. An error skips all
 * up to the next Sync. statement_timeout runs from a statement's first message to its last, and
 * neither it nor a cancel stops a commit. */
#include "process.h"

#include <math.h>

#include "pgev.h"
#include "support.h"

#define FORK_MS 3.0

enum {
    CANCEL_REQUEST_CODE = 80877102
};

process processes[MOST_PROCESSES];

/* ---- Answers ---- */

static void send_empty(process *p, char type) {
    wire_begin(&p->wire, type);
    wire_end(&p->wire);
}

static void send_ready(process *p) {
    wire_begin(&p->wire, 'Z');
    wire_int(&p->wire, p->transaction.status, 1);
    wire_end(&p->wire);
    wire_flush(&p->wire);
}

static void raise_error(process *p, const char *sqlstate, const char *why) {
    const char *const fields[] = {"ERROR", sqlstate, why};
    wire_begin(&p->wire, 'E');
    for (int i = 0; i < 3; i++) {
        wire_int(&p->wire, "SCM"[i], 1);
        wire_text(&p->wire, fields[i]);
    }
    wire_int(&p->wire, 0, 1);
    wire_end(&p->wire);
    wire_flush(&p->wire);
    transaction_end(&p->transaction, false);
    p->transaction.status = p->transaction.status == 'I' ? 'I' : 'E';
    p->skipping = true;
    p->timeout_at = INFINITY;
    db.errors++;
}

static void send_columns(process *p, const char *columns, bool binary) {
    wire *w = &p->wire;
    wire_begin(w, *columns ? 'T' : 'n');
    if (*columns)
        wire_int(w, (int64_t)strlen(columns), 2);
    for (const char *c = columns; *c; c++) {
        wire_text(w, "n");
        wire_int(w, 0, 6);
        wire_int(w, *c == 'i' ? 23 : *c == 'l' ? 20 : 25, 4);
        wire_int(w, -1, 6);
        wire_int(w, binary, 2);
    }
    wire_end(w);
}

/* ---- Starting up, and cancels ---- */

static void cancel(int64_t pid) {
    db.cancels++;
    for (process *p = processes; p < processes + MOST_PROCESSES; p++) {
        if (p->pid != pid || !p->working || !p->interruptible)
            continue;
        p->interruption = "canceling statement due to user request";
        p->until = pgev_now();
    }
}

static void start_up(process *p, message m) {
    static const char *const reported[][2] = {
        {"server_version", "15.0"},  {"client_encoding", "UTF8"},
        {"DateStyle", "ISO, MDY"},   {"standard_conforming_strings", "on"},
        {"in_hot_standby", "off"},   {"default_transaction_read_only", "off"},
        {"integer_datetimes", "on"}, {"server_encoding", "UTF8"}};
    wire *w = &p->wire;
    if (message_int(&m, 4) == CANCEL_REQUEST_CODE) {
        cancel(message_int(&m, 4));
        p->hung_up = true;
        return;
    }
    wire_begin(w, 'R');
    wire_int(w, 0, 4);
    wire_end(w);
    for (size_t i = 0; i < sizeof reported / sizeof *reported; i++) {
        wire_begin(w, 'S');
        wire_text(w, reported[i][0]);
        wire_text(w, reported[i][1]);
        wire_end(w);
    }
    wire_begin(w, 'K');
    wire_int(w, p->pid, 4);
    wire_int(w, 1, 4);
    wire_end(w);
    send_ready(p);
    p->started = true;
}

/* ---- The extended protocol ---- */

static parsed *statement_named(process *p, const char *name) {
    parsed *all = (parsed *)(void *)p->statements.data;
    for (size_t i = 0; i < p->statements.size / sizeof *all; i++)
        if (strcmp(all[i].name, name) == 0)
            return &all[i];
    return NULL;
}

/* These two leave the statement in the portal, which is safe since Execute follows its Bind. */
static void read_parse(process *p, message m) {
    const char *name = message_text(&m);
    p->portal.statement = command_parse(message_text(&m));
    assert_true(strlen(name) < sizeof p->portal.statement.name);
    memcpy(p->portal.statement.name, name, strlen(name) + 1);
}

static void read_bind(process *p, message m) {
    portal *to = &p->portal;
    to->bind.size = 0;
    buf_append(&to->bind, m.at, (size_t)(m.end - m.at));
    m.at = to->bind.data;
    message_text(&m);
    const parsed *statement = statement_named(p, message_text(&m));
    assert_non_null(statement);
    to->statement = *statement;
    int64_t formats = message_int(&m, 2);
    m.at += 2 * formats;
    for (int64_t i = 0, count = message_int(&m, 2); i < count; i++) {
        int64_t size = message_int(&m, 4);
        to->params[i] = size < 0 ? (message){0} : (message){.at = m.at, .end = m.at + size};
        m.at += size < 0 ? 0 : size;
    }
    bool has_result_format = message_int(&m, 2);
    to->binary = has_result_format && message_int(&m, 2);
}

static void keep_statement(process *p) {
    parsed *earlier = statement_named(p, p->portal.statement.name);
    if (earlier)
        *earlier = p->portal.statement;
    else
        buf_append(&p->statements, &p->portal.statement, sizeof(parsed));
    send_empty(p, '1');
}

static void describe(process *p, message m) {
    bool of_statement = message_int(&m, 1) == 'S';
    if (of_statement) { /* only callers' are asked about, and each takes one int4 */
        wire_begin(&p->wire, 't');
        wire_int(&p->wire, 1, 2);
        wire_int(&p->wire, 23, 4);
        wire_end(&p->wire);
    }
    send_columns(p, p->portal.statement.command->columns, !of_statement && p->portal.binary);
}

static void complete(process *p) {
    const command *c = p->portal.statement.command;
    const char *sqlstate = c->end ? c->end(p) : NULL;
    p->timeout_at = INFINITY;
    if (sqlstate) {
        raise_error(p, sqlstate, "the statement has failed");
        return;
    }
    wire_begin(&p->wire, 'C');
    wire_text(&p->wire, c->ends_transaction ? "COMMIT" : "SELECT 1");
    wire_end(&p->wire);
}

static void sync_up(process *p) {
    if (p->transaction.status == 'I')
        transaction_end(&p->transaction, true);
    p->skipping = false;
    p->timeout_at = INFINITY;
    send_ready(p);
}

/* ---- Taking time over a message ---- */

/* When it will be done with the message, if nothing interrupts it. */
static double start_work(process *p, message m) {
    const parsed *statement = &p->portal.statement;
    double now = pgev_now();
    if (!p->started)
        return now + (message_int(&m, 4) == CANCEL_REQUEST_CODE ? 0 : FORK_MS);
    if (m.type == 'S')
        return now + (p->transaction.status == 'I' ? transaction_commit_ms(&p->transaction) : 0);
    if (p->skipping || !strchr("PBE", m.type))
        return now;
    if (m.type != 'E')
        (m.type == 'P' ? read_parse : read_bind)(p, m);
    if (p->transaction.status == 'E')
        return now;
    if (isinf(p->timeout_at) && p->transaction.timeout_ms)
        p->timeout_at = now + p->transaction.timeout_ms;
    p->interruptible = statement->table && !statement->table->deaf;
    if (m.type == 'E')
        return statement->command->start ? statement->command->start(p) : now;
    return statement->table ? fmax(now, statement->table->locked_until) : now;
}

static void end_work(process *p, message m) {
    bool is_refused = p->transaction.status == 'E' && strchr("PB", m.type) &&
                      !p->portal.statement.command->ends_transaction;
    if (!p->started)
        start_up(p, m);
    else if (m.type == 'S')
        sync_up(p);
    else if (p->skipping || m.type == 'X')
        return;
    else if (p->interruption)
        raise_error(p, "57014", p->interruption);
    else if (is_refused)
        raise_error(p, "25P02", "current transaction is aborted");
    else if (m.type == 'P')
        keep_statement(p);
    else if (m.type == 'B')
        send_empty(p, '2');
    else if (m.type == 'D')
        describe(p, m);
    else if (m.type == 'E')
        complete(p);
    else if (m.type == 'H')
        wire_flush(&p->wire);
    else
        fail_msg("the model does not know the message '%c'", m.type);
}

bool process_run(process *p) {
    for (message m; wire_peek(&p->wire, p->started, &m); wire_drop(&p->wire, &m)) {
        if (!p->working) {
            p->interruptible = false;
            p->until = start_work(p, m);
            bool times_out = p->interruptible && p->timeout_at < p->until;
            p->interruption = times_out ? "canceling statement due to statement timeout" : NULL;
            p->until = times_out ? p->timeout_at : p->until;
        }
        p->working = pgev_now() < p->until;
        if (p->working)
            return true;
        end_work(p, m);
    }
    return !p->hung_up || isfinite(wire_next_event(&p->wire));
}

double process_next_event(const process *p) {
    return fmin(p->working ? p->until : INFINITY, wire_next_event(&p->wire));
}

void process_free(process *p) {
    transaction_end(&p->transaction, false);
    wire_close(&p->wire);
    buf_free(&p->statements);
    buf_free(&p->portal.bind);
    buf_free(&p->transaction.jobs);
    p->pid = 0;
}
