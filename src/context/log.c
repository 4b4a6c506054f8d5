#include "context/log.h"

#include <stdio.h>

#include "base/error.h"
#include "context/context.h"

enum {
    MOST_RECORDS = 10000,
    RATE_PERIOD_MS = 1000,
    LINES_PER_PERIOD = 5,
    SHOWN_SQL_BYTES = 1000
};

typedef struct record {
    list link;
    pgev_error *text;
    char severity[16]; /* of a notice; empty for a warning of the driver's own */
} record;

void log_init(log_book *book) {
    list_init(&book->records);
}

static record *take(log_book *book) {
    if (list_empty(&book->records))
        return NULL;
    record *e = OWNER(list_pop(&book->records), record, link);
    book->size--;
    return e;
}

static void record_free(record *e) {
    pgev_error_free(e->text);
    free(e);
}

void log_free(log_book *book) {
    for (record *e; (e = take(book));)
        record_free(e);
}

static void add(logger *l, list *held, const char *severity, const pgev_error *text) {
    log_book *book = &l->context->log;
    record *e = book->size < MOST_RECORDS ? malloc(sizeof *e) : NULL;
    if (!e)
        return;
    list_init(&e->link);
    e->text = error_copy(text);
    (void)snprintf(e->severity, sizeof e->severity, "%s", severity);
    list_append(held ? held : &book->records, &e->link);
    book->size++;
    if (!held)
        loop_defer(l->loop, &l->task);
}

static unsigned lines_per_period(log_topic topic) {
    /* The user has asked for every slow call. */
    return topic == LOG_SLOW ? MOST_RECORDS : topic == LOG_LATE_RESULT ? 1 : LINES_PER_PERIOD;
}

void log_warn(logger *l, log_topic topic, const char *format, ...) {
    struct log_rate *rate = &l->context->log.rates[topic];
    double now = pgev_now();
    if (now - rate->since > RATE_PERIOD_MS)
        *rate = (struct log_rate){.since = now, .skipped = rate->skipped};
    if (rate->written++ >= lines_per_period(topic)) {
        rate->skipped++;
        return;
    }
    buf line = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&line, format, args);
    va_end(args);
    if (rate->skipped)
        buf_printf(&line, " (%u more like it were not logged)", rate->skipped);
    rate->skipped = 0;
    if (buf_string(&line))
        add(l, NULL, "", &(pgev_error){.message = line.data});
    buf_free(&line);
}

bool log_counts_as_slow(const context *ctx, double ms) {
    return ctx->config->slow_query_ms && ms > (double)ctx->config->slow_query_ms;
}

void log_write_sql(buf *text, const char *sql) {
    size_t shown = strnlen(sql, SHOWN_SQL_BYTES);
    while (shown && (sql[shown] & 0xC0) == 0x80)
        shown--;
    buf_printf(text, "%.*s%s", (int)shown, sql, sql[shown] ? "..." : "");
}

void log_slow(logger *l, buf *sql, const char *label, double ms, double wait_ms) {
    if (buf_string(sql))
        log_warn(l, LOG_SLOW, "slow call%s%s: %.0f ms, of which %.0f waiting for a connection: %s",
                 label ? " " : "", label ? label : "", ms, wait_ms, sql->data);
    buf_free(sql);
}

void log_notice(logger *l, list *held, const char *severity, const pgev_error *notice) {
    bool warns = strcmp(severity, "WARNING") == 0;
    if (l->context->hooks.notice || (held && warns))
        add(l, held, *severity ? severity : "NOTICE", notice);
    else if (warns)
        log_warn(l, LOG_SERVER, "the server warns: %s", notice->message);
}

void log_release_notices(logger *l, list *held, bool deliver) {
    while (!list_empty(held)) {
        record *e = OWNER(list_pop(held), record, link);
        l->context->log.size--;
        if (deliver)
            log_notice(l, NULL, e->severity, e->text);
        record_free(e);
    }
}

static void deliver(loop_task *task) {
    context *ctx = context_retain(OWNER(task, logger, task)->context);
    /* Once a hook has freed the pool, the hooks' data may be gone too. */
    for (record *e; context_has_other_owners(ctx) && (e = take(&ctx->log)); record_free(e)) {
        if (!*e->severity)
            log_write(ctx, PGEV_WARN, e->text->message);
        else if (ctx->hooks.notice)
            ctx->hooks.notice(ctx->hooks.data, e->severity, e->text);
    }
    context_release(ctx);
}

void logger_init(logger *l, context *ctx, pgev_loop *loop) {
    *l = (logger){.context = ctx, .loop = loop};
    loop_task_init(&l->task, deliver);
}

void logger_stop(logger *l) {
    loop_task_stop(&l->task);
}

/* Escapes control characters, so that no one's text can pass for a line of its own. */
static void append_one_line(buf *line, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            buf_printf(line, *c == '\n' ? "\\n" : "\\x%02x", *c);
        else
            buf_byte(line, (char)*c);
    }
}

void log_write(const context *ctx, pgev_level level, const char *message) {
    if (level < PGEV_WARN && !ctx->hooks.log)
        return;
    buf line = {0};
    if (!ctx->hooks.log) {
        buf_text(&line, level == PGEV_WARN ? "pgev: warning: pool " : "pgev: error: pool ");
        append_one_line(&line, ctx->config->name);
        buf_text(&line, ": ");
    }
    append_one_line(&line, message);
    if (buf_string(&line) && ctx->hooks.log)
        ctx->hooks.log(ctx->hooks.data, level, line.data);
    else if (!line.failed)
        (void)fprintf(stderr, "%s\n", line.data);
    buf_free(&line);
}
