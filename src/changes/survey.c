#include "changes/survey.h"

#include <stdio.h>
#include <strings.h>

#include "base/error.h"

enum {
    PERIOD_MS = 5000
};

#define SPACE " \t\n\r\f\v"

/* A standby ignores its own synchronous_standby_names. */
const char survey_query[] =
    "SELECT pg_catalog.txid_snapshot_xmax(pg_catalog.txid_current_snapshot()),"
    " CASE WHEN pg_catalog.pg_is_in_recovery() THEN ''"
    " ELSE pg_catalog.current_setting('synchronous_standby_names') END,"
    " pg_catalog.current_setting('application_name')";

/* The server keeps every transaction that a slot may still send within 2^31 of the newest. */
uint64_t survey_widen_xid(const survey *s, uint32_t xid) {
    return s->recent_xid + (uint64_t)(int64_t)(int32_t)(xid - (uint32_t)s->recent_xid);
}

/* ---- Standby names ---- */

/* Gives the end of the word or the quoted name that starts at `at`. */
static const char *skip_name(const char *at) {
    if (*at != '"')
        return at + strcspn(at, SPACE ",()\"");
    while (*at == '"') {
        at += 1 + strcspn(at + 1, "\"");
        at += *at == '"';
    }
    return at;
}

static bool name_matches(const char *at, const char *end, const char *wanted) {
    if (*at == '"') {
        at++;
        end--;
    }
    if (end - at == 1 && *at == '*')
        return true;
    for (; at < end && strncasecmp(at, wanted, 1) == 0; wanted++)
        at += *at == '"' ? 2 : 1;
    return at == end && !*wanted;
}

bool standby_names_match(const char *names, const char *application_name) {
    bool matched = false;
    for (const char *at = names; *(at += strspn(at, SPACE ",)"));) {
        const char *end = *at == '(' ? at + 1 : skip_name(at);
        /* What comes before a parenthesis is a method and a count. */
        matched = *at != '(' && (matched || name_matches(at, end, application_name));
        at = end;
    }
    return matched;
}

/* ---- Asking ---- */

static pgev_error *learn(survey *s, const char *xid, const char *standby_names) {
    s->recent_xid = strtoull(xid, NULL, 10);
    if (s->may_be_synchronous || !standby_names_match(standby_names, s->application_name))
        return NULL;
    return error_new(PGEV_E_QUERY_FAILED,
                     "synchronous_standby_names = '%s' takes in this change stream (\"%s\"), so "
                     "commits would wait for it in place of a standby: name the standbys there, or "
                     "pass synchronous = true",
                     standby_names, s->application_name);
}

pgev_error *survey_read(survey *s, const char *xid, const char *standby_names,
                        const char *application_name) {
    (void)snprintf(s->application_name, sizeof s->application_name, "%s", application_name);
    return learn(s, xid, standby_names);
}

static void on_answer(pgev_call *call, void *data) {
    survey *s = data;
    const pgev_result *row = pgev_call_result(call, 0);
    pgev_error *refusal = row ? learn(s, pgev_result_text(row, 0, SURVEY_XID),
                                      pgev_result_text(row, 0, SURVEY_STANDBY_NAMES))
                              : NULL;
    survey_start(s);
    if (refusal)
        s->events->refused(s, refusal);
}

static void ask(loop_timer *timer) {
    survey *s = OWNER(timer, survey, timer);
    pgev_options options = {.done = on_answer, .data = s, .flags = PGEV_AS_TEXT | PGEV_UNPREPARED};
    if (s->events->is_due(s))
        s->call = pgev_query(s->pool, survey_query, NULL, &options);
    if (!s->call)
        survey_start(s);
}

void survey_init(survey *s, pgev_pool *pool, pgev_loop *loop, bool may_be_synchronous,
                 const survey_events *events) {
    *s = (survey){.pool = pool,
                  .loop = loop,
                  .events = events,
                  .may_be_synchronous = may_be_synchronous,
                  .timer.fire = ask};
}

void survey_start(survey *s) {
    survey_stop(s);
    loop_timer_start(s->loop, &s->timer, pgev_now() + PERIOD_MS);
}

void survey_stop(survey *s) {
    loop_timer_stop(s->loop, &s->timer);
    pgev_call_free(s->call);
    s->call = NULL;
}
