/* Log lines and notices wait here, since only a task may run the user's hooks. */
#ifndef PGEV_POOL_LOG_H
#define PGEV_POOL_LOG_H

#include "loop/loop.h"

typedef struct lane lane;

typedef enum log_topic {
    LOG_LATE_RESULT,
    LOG_CONNECT,
    LOG_LOSS,
    LOG_LEASE,
    LOG_SERVER,
    LOG_TOPICS
} log_topic;

typedef struct log_book {
    list entries;
    size_t size;
    struct log_rate {
        double since;
        unsigned written, skipped;
    } rates[LOG_TOPICS];
} log_book;

void log_init(log_book *book);
void log_free(log_book *book);
/* Only a few lines of a topic are written each second. */
__attribute__((format(printf, 3, 4))) void log_warn(lane *l, log_topic topic, const char *format,
                                                    ...);
void log_notice(lane *l, const char *severity, const pgev_error *notice);
/* The lane's logger task. */
void log_deliver(loop_task *task);

#endif
