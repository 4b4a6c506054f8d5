#include "call/report.h"

enum {
    MOST_LOGGED_BYTES = 64 << 10
};

/* NULL for a statement that is not cached, or not the user's. */
static tally *tally_of(const pgev_call *call, size_t index) {
    stmt *st = call->parts[index].stmt;
    return st && call->kind->shares ? cache_tally(st) : NULL;
}

static void add_to_tallies(const pgev_call *call, double ms) {
    size_t failed = !call->error ? call->count : call->error->index ? call->error->index - 1 : 0;
    for (size_t i = 0; i < call->count; i++) {
        tally *t = tally_of(call, i);
        if (!t)
            continue;
        t->calls++;
        t->errors += i == failed;
        t->total_ms += ms / (double)call->count;
    }
}

/* A run of one text is written once, with its length. */
static void write_batch(buf *text, const pgev_call *call) {
    const part *p = call->parts, *end = p + call->count;
    while (p < end && p->stmt && text->size < MOST_LOGGED_BYTES) {
        const part *first = p;
        while (p < end && p->stmt && strcmp(p->stmt->sql, first->stmt->sql) == 0)
            p++;
        buf_text(text, first == call->parts ? "" : "; ");
        log_write_sql(text, first->stmt->sql);
        if (p - first > 1)
            buf_printf(text, " (%td times)", p - first);
    }
    if (p < end)
        buf_printf(text, "; and %td more", end - p);
}

void report_call(const pgev_call *call, logger *l) {
    double ms = pgev_call_ms(call);
    add_to_tallies(call, ms);
    if (!log_counts_as_slow(call->context, ms) || !call_sql(call))
        return;
    buf text = {0};
    if (call->kind->numbered)
        write_batch(&text, call);
    else
        log_write_sql(&text, call_sql(call));
    log_slow(l, &text, call->label, ms, pgev_call_wait_ms(call));
}

void report_rerun(const pgev_call *call) {
    CONTEXT_COUNT(call->context, rerun_total);
    for (size_t i = 0; i < call->count; i++) {
        tally *t = tally_of(call, i);
        if (t)
            t->reruns++;
    }
}
