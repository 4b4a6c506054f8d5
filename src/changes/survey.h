/* Two facts that a stream needs and its messages lack: the epoch of transaction ids, and whether
 * the server takes it for a synchronous standby. Both can change while it runs, when its own
 * connection can run no query, so it then asks the pool every few seconds. */
#ifndef PGEV_CHANGES_SURVEY_H
#define PGEV_CHANGES_SURVEY_H

#include "context/context.h"

typedef struct survey survey;

typedef struct survey_events {
    /* Whether anything has happened on the stream since it was last asked. */
    bool (*is_due)(survey *s);
    /* From the loop. The callee owns why. */
    void (*refused)(survey *s, pgev_error *why);
} survey_events;

struct survey {
    pgev_pool *pool;
    pgev_loop *loop;
    const survey_events *events;
    bool may_be_synchronous;
    char application_name[64]; /* of the walsender */
    uint64_t recent_xid;
    loop_timer timer;
    pgev_call *call;
};

/* The columns of survey_query. */
enum {
    SURVEY_XID,
    SURVEY_STANDBY_NAMES,
    SURVEY_APPLICATION_NAME
};
extern const char survey_query[];

void survey_init(survey *s, pgev_pool *pool, pgev_loop *loop, bool may_be_synchronous,
                 const survey_events *events);
/* Takes the walsender's own answer. Returns NULL, or why it must not stream. */
pgev_error *survey_read(survey *s, const char *xid, const char *standby_names,
                        const char *application_name);
void survey_start(survey *s);
/* Safe when stopped. */
void survey_stop(survey *s);

/* Gives a transaction's id its epoch. */
uint64_t survey_widen_xid(const survey *s, uint32_t xid);
/* Whether a value of synchronous_standby_names takes in a standby of that name. */
bool standby_names_match(const char *names, const char *application_name);

#endif
