/* Log lines and notices wait here, since only a task may run the user's hooks. */
#ifndef PGEV_CONTEXT_LOG_H
#define PGEV_CONTEXT_LOG_H

#include "base/buf.h"
#include "loop/loop.h"

typedef struct context context;

typedef enum log_topic {
    LOG_LATE_RESULT,
    LOG_CONNECT,
    LOG_LOSS,
    LOG_LEASE,
    LOG_SERVER,
    LOG_SLOW,
    LOG_TOPICS
} log_topic;

typedef struct log_book {
    list records;
    size_t size;
    struct log_rate {
        double since;
        unsigned written, skipped;
    } rates[LOG_TOPICS];
} log_book;

/* Has the book's records delivered from one loop, since a blocking caller runs only its own. */
typedef struct logger {
    context *context;
    pgev_loop *loop;
    loop_task task;
} logger;

void log_init(log_book *book);
void log_free(log_book *book);
void logger_init(logger *l, context *ctx, pgev_loop *loop);
void logger_stop(logger *l);

/* Only a few lines of a topic are written each second. */
__attribute__((format(printf, 3, 4))) void log_warn(logger *l, log_topic topic, const char *format,
                                                    ...);
/* Whether that is longer than slow_query_ms. If so, the second function writes the start of each
 * statement, and the third logs and frees that text. label may be NULL. */
bool log_counts_as_slow(const context *ctx, double ms);
void log_write_sql(buf *text, const char *sql);
void log_slow(logger *l, buf *sql, const char *label, double ms, double wait_ms);
/* With `held`, it waits on that list until it is known whether its call will run again. */
void log_notice(logger *l, list *held, const char *severity, const pgev_error *notice);
/* Delivers or drops those, and leaves the list empty. */
void log_release_notices(logger *l, list *held, bool deliver);
/* Calls the hook at once, so the caller must be ready for user code to run. */
void log_write(const context *ctx, pgev_level level, const char *message);

#endif
