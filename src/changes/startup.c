#include "changes/startup.h"

#include <stdio.h>

#include "base/error.h"
#include "changes/commands.h"
#include "conn/conn.h"

/* ---- Settings ---- */

static bool is_slot_name(const char *name) {
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return size > 0 && size < SLOT_NAME_SIZE && !name[size];
}

pgev_error *startup_init(startup *s, const pgev_stream_options *settings, survey *facts) {
    *s = (startup){.temporary = !settings->slot,
                   .allow_gaps = settings->allow_gaps,
                   .failover = settings->failover,
                   .survey = facts,
                   .has_past = settings->after,
                   .needs_primary = settings->failover};
    if (settings->slot && !is_slot_name(settings->slot))
        return error_new(PGEV_E_INVALID_PARAMETER, "a slot's name must have 1 to 63 lower-case "
                                                   "letters, digits and underscores");
    if (settings->slot)
        memcpy(s->slot, settings->slot, strlen(settings->slot) + 1);
    else if (settings->failover || settings->after)
        return error_new(PGEV_E_MISUSE, "option '%s' needs a named slot",
                         settings->failover ? "failover" : "after");
    if (settings->after && !position_parse(settings->after, &s->followed, &s->reached))
        return error_new(PGEV_E_INVALID_PARAMETER,
                         "option 'after' must be a position that a change stream gave");
    s->position = s->reached;
    if (!settings->publications || !*settings->publications)
        return error_new(PGEV_E_MISUSE, "a change stream needs a publication");
    for (const char *const *name = settings->publications; *name; name++)
        buf_append(&s->publications, *name, strlen(*name) + 1);
    return s->publications.failed ? error_no_memory() : NULL;
}

void startup_free(startup *s) {
    buf_free(&s->publications);
}

/* ---- Answers ---- */

static const char *text_at(const PGresult *row, int column) {
    return PQgetisnull(row, 0, column) ? "" : PQgetvalue(row, 0, column);
}

static long long number_at(const PGresult *row, int column) {
    return strtoll(text_at(row, column), NULL, 10);
}

static bool is_true_at(const PGresult *row, int column) {
    return *text_at(row, column) == 't';
}

/* Takes text, whose message it keeps. */
static pgev_error *with_sqlstate(const char *sqlstate, pgev_error *text) {
    pgev_error fields = *text;
    fields.sqlstate = sqlstate;
    pgev_error *error = error_copy(&fields);
    pgev_error_free(text);
    return error;
}

static pgev_error *slot_in_use(const startup *s, int holder) {
    return with_sqlstate("55006",
                         error_new(PGEV_E_QUERY_FAILED,
                                   "replication slot \"%s\" is in use by process %d: each stream "
                                   "needs a slot of its own",
                                   s->slot, holder));
}

/* ---- The slot ---- */

/* Returns NULL if the stream may go on past the gap, with a new slot. */
static pgev_error *note_gap(startup *s, const char *what_happened) {
    if (!s->allow_gaps || !s->has_begun)
        return error_new(PGEV_E_GAP, "replication slot \"%s\" %s, so there is a gap in the changes",
                         s->slot, what_happened);
    s->gap = "slot";
    return NULL;
}

static pgev_error *replace_lost_slot(startup *s) {
    if (s->has_begun)
        return note_gap(s, "was lost: the server has invalidated it");
    return error_new(
        PGEV_E_GAP,
        "replication slot \"%s\" is lost: the server has removed changes that it "
        "still needed. Drop it with pg_drop_replication_slot, and load the tables again",
        s->slot);
}

/* The server may have forgotten our last confirmations, and a standby's copy of the slot lags. It
 * is told where to start, so neither makes it repeat anything. */
static pgev_error *go_on_with_slot(startup *s, const PGresult *row) {
    uint64_t confirmed = lsn_parse(text_at(row, SLOT_POSITION));
    bool rewound = s->shared == UINT64_MAX && s->wal_end < s->position;
    if (s->has_past && (s->reached > s->shared || rewound))
        return note_gap(s, "is on a server that lacks changes which the stream has given");
    /* Other tables' writes may have taken the position past the last change, and past the fork. */
    uint64_t position = s->position < s->shared ? s->position : s->shared;
    if (s->has_begun && confirmed > position)
        return note_gap(s, "was lost, or moved by someone else");
    s->position = confirmed > position ? confirmed : position;
    if (!s->has_past)
        s->reached = s->position = confirmed;
    s->after_configuring =
        s->failover && !is_true_at(row, SLOT_HAS_FAILOVER) ? STARTUP_ALTERING : STARTUP_STARTING;
    return NULL;
}

static pgev_error *inspect_slot(startup *s, const PGresult *row) {
    s->after_configuring = STARTUP_BEGINNING;
    if (s->temporary) {
        (void)snprintf(s->slot, sizeof s->slot, "pgev_%d", s->pid);
        s->gap = s->has_begun ? "reconnect" : NULL;
        return NULL;
    }
    if (!*text_at(row, SLOT_FITS))
        return s->has_past ? note_gap(s, "was lost: the server no longer has it") : NULL;
    if (!is_true_at(row, SLOT_FITS))
        return error_new(PGEV_E_QUERY_FAILED,
                         "replication slot \"%s\" is not a pgoutput slot of this database",
                         s->slot);
    if (is_true_at(row, SLOT_IS_TWO_PHASE))
        return error_new(PGEV_E_QUERY_FAILED,
                         "replication slot \"%s\" was made with two_phase, and would send "
                         "transactions before they commit: use a slot without it",
                         s->slot);
    int holder = (int)number_at(row, SLOT_HOLDER);
    if (holder && holder != s->slot_holder)
        return slot_in_use(s, holder);
    if (holder) {
        s->step = STARTUP_EVICTING;
        return NULL;
    }
    s->after_configuring = STARTUP_DROPPING;
    if (s->slot_is_unclaimed || s->gap) /* only a new slot has a snapshot */
        return s->has_begun ? note_gap(s, "was lost before its snapshot was used") : NULL;
    return is_true_at(row, SLOT_IS_LOST) ? replace_lost_slot(s) : go_on_with_slot(s, row);
}

/* ---- The server ---- */

static void identify(startup *s, const PGresult *row) {
    s->timeline = (timeline){strtoull(text_at(row, 0), NULL, 10), (uint64_t)number_at(row, 1), 0};
    s->wal_end = lsn_parse(text_at(row, 2));
    s->shared = timeline_trace(&s->timeline, "", &s->followed);
    s->step = s->timeline.number > 1 ? STARTUP_TRACING : STARTUP_INSPECTING;
}

static pgev_error *inspect_server(startup *s, const PGresult *row) {
    s->version = (int)number_at(row, SERVER_VERSION);
    if (s->failover && s->version < VERSION_17)
        return with_sqlstate("0A000", error_new(PGEV_E_QUERY_FAILED,
                                                "option 'failover' needs PostgreSQL 17 or later"));
    /* Until it is promoted, neither its WAL nor its copy of the slot is final. */
    s->needs_primary |= s->version < VERSION_16 || is_true_at(row, SLOT_HAS_FAILOVER);
    if (s->needs_primary && s->on_standby)
        return error_new(PGEV_E_CONNECTION_FAILED,
                         "the server is a standby, and this change stream needs the primary");
    if (PQgetisnull(row, 0, MISSING_PUBLICATION))
        return NULL;
    return with_sqlstate("42704", error_new(PGEV_E_QUERY_FAILED,
                                            "publication \"%s\" does not exist in this "
                                            "database: make it with CREATE PUBLICATION",
                                            text_at(row, MISSING_PUBLICATION)));
}

static pgev_error *inspect(startup *s, walsender *w, const pgev_config *config,
                           const PGresult *row) {
    s->pid = (int)number_at(row, BACKEND_PID);
    if (s->pid != walsender_pid(w) && !config->listen_url && !pooler_is_ruled_out(config))
        return walsender_pooler_refusal();
    walsender_calibrate(w, (double)number_at(row, SENDER_TIMEOUT),
                        (double)number_at(row, SERVER_TIME));
    s->step = STARTUP_CONFIGURING;
    pgev_error *error = inspect_server(s, row);
    return error ? error : inspect_slot(s, row);
}

/* ---- Steps ---- */

static void send_step(startup *s, walsender *w, const pgev_config *config) {
    if (s->step >= STARTUP_CREATING)
        s->slot_holder = s->pid;
    /* It may be made though no answer comes. */
    s->slot_is_unclaimed |= s->step == STARTUP_CREATING && !s->temporary;
    buf sql = {0};
    commands_write_step(s, config, &sql);
    walsender_command(w, buf_string(&sql));
    buf_free(&sql);
}

static pgev_error *read_failure(startup *s, const PGresult *answer) {
    pgev_error *error = conn_error(answer);
    if (s->step == STARTUP_CREATING)
        s->slot_is_unclaimed = false;
    /* A pooler that ignores the request for replication hands the command to a plain session. */
    bool is_pooler = s->step == STARTUP_IDENTIFYING && error_is(error, "42601");
    /* Without its history file, a timeline counts as descended from none. */
    bool lacks_history = s->step == STARTUP_TRACING && error_is(error, "58P01");
    if (!is_pooler && !lacks_history)
        return error;
    pgev_error_free(error);
    s->step = STARTUP_INSPECTING;
    return is_pooler ? walsender_pooler_refusal() : NULL;
}

/* Moves to the next step. */
static pgev_error *read_answer(startup *s, walsender *w, const pgev_config *config,
                               const PGresult *answer) {
    if (s->step == STARTUP_EVICTING) /* it takes a moment to go, or may not be ours to end */
        return slot_in_use(s, s->slot_holder);
    if (PQresultStatus(answer) == PGRES_FATAL_ERROR)
        return read_failure(s, answer);
    switch (s->step) {
    case STARTUP_IDENTIFYING:
        identify(s, answer);
        return NULL;
    case STARTUP_TRACING:
        s->shared = timeline_trace(&s->timeline, text_at(answer, 1), &s->followed);
        s->step = STARTUP_INSPECTING;
        return NULL;
    case STARTUP_INSPECTING:
        return inspect(s, w, config, answer);
    case STARTUP_CONFIGURING:
        s->step = s->after_configuring;
        return survey_read(s->survey, text_at(answer, SURVEY_XID),
                           text_at(answer, SURVEY_STANDBY_NAMES),
                           text_at(answer, SURVEY_APPLICATION_NAME));
    case STARTUP_DROPPING:
        s->step = STARTUP_BEGINNING;
        return NULL;
    case STARTUP_BEGINNING:
        s->step = STARTUP_CREATING;
        return NULL;
    case STARTUP_CREATING:
        s->reached = s->position = lsn_parse(text_at(answer, 1));
        s->made_slot |= !s->has_begun;
        s->step = STARTUP_SETTLING;
        return NULL;
    case STARTUP_SETTLING:
        s->step = PQntuples(answer) ? STARTUP_SETTLING : STARTUP_EXPORTING;
        return NULL;
    case STARTUP_EXPORTING:
        (void)snprintf(s->snapshot, sizeof s->snapshot, "%s", text_at(answer, 0));
        s->step = STARTUP_PAUSED;
        return NULL;
    case STARTUP_ALTERING:
    case STARTUP_COMMITTING:
        s->step = STARTUP_STARTING;
        return NULL;
    default:
        return error_new(PGEV_E_CONNECTION_LOST, "the server began no stream");
    }
}

void startup_begin(startup *s, walsender *w) {
    s->step = STARTUP_IDENTIFYING;
    s->on_standby = walsender_began_on_standby(w);
    send_step(s, w, NULL);
}

pgev_error *startup_continue(startup *s, walsender *w, const pgev_config *config,
                             const PGresult *answer) {
    pgev_error *error = read_answer(s, w, config, answer);
    if (!error && s->step != STARTUP_PAUSED)
        send_step(s, w, config);
    return error;
}

void startup_resume(startup *s, walsender *w) {
    s->slot_is_unclaimed = false;
    s->step = STARTUP_COMMITTING;
    send_step(s, w, NULL);
}

/* ---- What the stream tells it ---- */

void startup_note_begun(startup *s) {
    s->has_begun = s->has_past = true;
    s->followed = s->timeline;
    s->needs_primary |= !s->on_standby;
}

void startup_note_progress(startup *s, uint64_t position, uint64_t reached) {
    s->position = position;
    s->reached = reached;
    /* A user who can be told of no gap learns of a lost snapshot by failing to import it. */
    s->slot_is_unclaimed &= s->allow_gaps;
}

const char *startup_take_gap(startup *s) {
    const char *reason = s->gap;
    s->gap = NULL;
    return reason;
}
