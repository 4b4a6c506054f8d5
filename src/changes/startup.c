#include "changes/startup.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "conn/conn.h"
#include "server/settings.h"
#include "sql/quote.h"

#define EACH_PUBLICATION(name, s)                   \
    for (const char *name = (s)->publications.data; \
         (name) < (s)->publications.data + (s)->publications.size; (name) += strlen(name) + 1)

/* The columns of the inspection. Those of the slot are NULL if there is none. */
enum {
    BACKEND_PID,
    SENDER_TIMEOUT,
    SERVER_TIME,
    MISSING_PUBLICATION,
    SLOT_FITS,
    SLOT_HOLDER,
    SLOT_IS_LOST,
    SLOT_POSITION
};

/* ---- Settings ---- */

static bool is_slot_name(const char *name) {
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return size > 0 && size < SLOT_NAME_SIZE && !name[size];
}

pgev_error *startup_init(startup *s, const pgev_stream_options *settings) {
    *s = (startup){.temporary = !settings->slot, .allow_gaps = settings->allow_gaps};
    if (settings->slot && !is_slot_name(settings->slot))
        return error_new(PGEV_E_INVALID_PARAMETER, "a slot's name must have 1 to 63 lower-case "
                                                   "letters, digits and underscores");
    if (settings->slot)
        memcpy(s->slot, settings->slot, strlen(settings->slot) + 1);
    if (!settings->publications || !*settings->publications)
        return error_new(PGEV_E_MISUSE, "a change stream needs a publication");
    for (const char *const *name = settings->publications; *name; name++)
        buf_append(&s->publications, *name, strlen(*name) + 1);
    return s->publications.failed ? error_no_memory() : NULL;
}

void startup_free(startup *s) {
    buf_free(&s->publications);
}

/* ---- Commands ---- */

static void write_inspection(const startup *s, buf *sql) {
    buf_text(sql, "SELECT pg_catalog.pg_backend_pid(),"
                  " (SELECT setting FROM pg_catalog.pg_settings WHERE name = 'wal_sender_timeout'),"
                  " (EXTRACT(epoch FROM pg_catalog.clock_timestamp()) * 1000)::pg_catalog.int8,"
                  " (SELECT pg_catalog.min(name) FROM (VALUES (NULL)");
    EACH_PUBLICATION(name, s) {
        buf_text(sql, ", (");
        sql_quote_literal(sql, name);
        buf_byte(sql, ')');
    }
    buf_printf(sql,
               ") wanted (name) WHERE NOT EXISTS"
               " (SELECT FROM pg_catalog.pg_publication WHERE pubname = name)),"
               " slot_type = 'logical' AND plugin = 'pgoutput'"
               " AND database = pg_catalog.current_database(),"
               " active_pid, wal_status = 'lost', confirmed_flush_lsn"
               " FROM (SELECT) one LEFT JOIN pg_catalog.pg_replication_slots ON slot_name = '%s'",
               s->temporary ? "" : s->slot);
}

/* A list of identifiers inside a string. Replication commands know no E'' strings. */
static void write_start(const startup *s, buf *sql) {
    buf names = {0};
    EACH_PUBLICATION(name, s) {
        if (names.size)
            buf_byte(&names, ',');
        sql_quote_identifier(&names, name);
    }
    buf_printf(sql,
               "START_REPLICATION SLOT \"%s\" LOGICAL %" PRIX32 "/%" PRIX32
               " (proto_version '1', publication_names '",
               s->slot, (uint32_t)(s->position >> 32), (uint32_t)s->position);
    for (size_t i = 0; i < names.size; i++) {
        if (names.data[i] == '\'')
            buf_byte(sql, '\'');
        buf_byte(sql, names.data[i]);
    }
    buf_text(sql, "')");
    sql->failed |= names.failed;
    buf_free(&names);
}

static void write_command(const startup *s, const pgev_config *config, buf *sql) {
    switch (s->step) {
    case STARTUP_IDENTIFYING:
        buf_text(sql, "IDENTIFY_SYSTEM");
        break;
    case STARTUP_INSPECTING:
        write_inspection(s, sql);
        break;
    case STARTUP_EVICTING:
        buf_printf(sql, "SELECT pg_catalog.pg_terminate_backend(%d)", s->slot_holder);
        break;
    case STARTUP_CONFIGURING: /* the server writes the values under these settings */
        settings_write(sql, config, 0);
        buf_text(sql, "SET lock_timeout = 0");
        break;
    case STARTUP_DROPPING:
        buf_printf(sql, "DROP_REPLICATION_SLOT \"%s\"", s->slot);
        break;
    case STARTUP_CREATING:
        buf_printf(sql, "CREATE_REPLICATION_SLOT \"%s\" %s LOGICAL pgoutput NOEXPORT_SNAPSHOT",
                   s->slot, s->temporary ? "TEMPORARY" : "");
        break;
    case STARTUP_STARTING:
        write_start(s, sql);
        break;
    }
}

static void send_step(startup *s, walsender *w, const pgev_config *config) {
    if (s->step >= STARTUP_CREATING)
        s->slot_holder = s->pid;
    /* It may be made though no answer comes. */
    s->made_slot |= s->step == STARTUP_CREATING && !s->has_streamed;
    buf sql = {0};
    write_command(s, config, &sql);
    walsender_command(w, buf_string(&sql));
    buf_free(&sql);
}

/* ---- Answers ---- */

static const char *text_at(const PGresult *row, int column) {
    return PQgetisnull(row, 0, column) ? "" : PQgetvalue(row, 0, column);
}

static long long number_at(const PGresult *row, int column) {
    return strtoll(text_at(row, column), NULL, 10);
}

static uint64_t lsn_at(const PGresult *row, int column) {
    char *slash;
    uint64_t high = strtoull(text_at(row, column), &slash, 16);
    return *slash ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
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

/* Returns NULL if the stream may go on past the gap. */
static pgev_error *note_gap(startup *s, const char *what_happened) {
    if (!s->allow_gaps)
        return error_new(PGEV_E_GAP, "replication slot \"%s\" %s, so there is a gap in the changes",
                         s->slot, what_happened);
    s->gap = "slot";
    return NULL;
}

static pgev_error *plan_for_lost_slot(startup *s) {
    s->after_configuring = STARTUP_DROPPING;
    if (s->has_streamed)
        return note_gap(s, "was lost: the server has invalidated it");
    return error_new(
        PGEV_E_GAP,
        "replication slot \"%s\" is lost: the server has removed changes that it "
        "still needed. Drop it with pg_drop_replication_slot, and load the tables again",
        s->slot);
}

static pgev_error *plan_for_slot(startup *s, uint64_t confirmed) {
    s->after_configuring = STARTUP_STARTING;
    const wal_history *before = &s->streamed_history;
    bool same_system = before->system == s->history.system;
    bool same_timeline = same_system && before->timeline == s->history.timeline;
    bool rewound = same_timeline && s->wal_end < s->position;
    bool continues = same_system && !rewound && confirmed <= s->position;
    /* The server may have forgotten our last confirmations, but after a failover only it knows. */
    if (!continues || !same_timeline)
        s->position = confirmed;
    return continues || !s->has_streamed ? NULL : note_gap(s, "was lost, or moved by someone else");
}

static pgev_error *inspect_slot(startup *s, const PGresult *row) {
    s->after_configuring = STARTUP_CREATING;
    if (s->temporary) {
        (void)snprintf(s->slot, sizeof s->slot, "pgev_%d", s->pid);
        s->gap = s->has_streamed ? "reconnect" : NULL;
        return NULL;
    }
    if (!*text_at(row, SLOT_FITS))
        return s->has_streamed ? note_gap(s, "was lost: the server no longer has it") : NULL;
    if (*text_at(row, SLOT_FITS) != 't')
        return error_new(PGEV_E_QUERY_FAILED,
                         "replication slot \"%s\" is not a pgoutput slot of this database",
                         s->slot);
    int holder = (int)number_at(row, SLOT_HOLDER);
    if (holder && holder != s->slot_holder)
        return slot_in_use(s, holder);
    if (holder) {
        s->step = STARTUP_EVICTING;
        return NULL;
    }
    return *text_at(row, SLOT_IS_LOST) == 't' ? plan_for_lost_slot(s)
                                              : plan_for_slot(s, lsn_at(row, SLOT_POSITION));
}

static pgev_error *inspect(startup *s, walsender *w, const pgev_config *config,
                           const PGresult *row) {
    s->pid = (int)number_at(row, BACKEND_PID);
    if (s->pid != walsender_pid(w) && !config->listen_url && config->pooler != POOLER_NO)
        return walsender_pooler_refusal();
    const char *missing = text_at(row, MISSING_PUBLICATION);
    if (!PQgetisnull(row, 0, MISSING_PUBLICATION))
        return with_sqlstate("42704", error_new(PGEV_E_QUERY_FAILED,
                                                "publication \"%s\" does not exist in this "
                                                "database: make it with CREATE PUBLICATION",
                                                missing));
    walsender_calibrate(w, (double)number_at(row, SENDER_TIMEOUT),
                        (double)number_at(row, SERVER_TIME));
    s->step = STARTUP_CONFIGURING;
    return inspect_slot(s, row);
}

static pgev_error *read_failure(const startup *s, const PGresult *answer) {
    pgev_error *error = conn_error(answer);
    /* A pooler that ignores the request for replication hands the command to a plain session. */
    if (s->step != STARTUP_IDENTIFYING || !error_is(error, "42601"))
        return error;
    pgev_error_free(error);
    return walsender_pooler_refusal();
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
        s->history = (wal_history){strtoull(text_at(answer, 0), NULL, 10),
                                   strtoul(text_at(answer, 1), NULL, 10)};
        s->wal_end = lsn_at(answer, 2);
        s->step = STARTUP_INSPECTING;
        return NULL;
    case STARTUP_INSPECTING:
        return inspect(s, w, config, answer);
    case STARTUP_CONFIGURING:
        s->step = s->after_configuring;
        return NULL;
    case STARTUP_DROPPING:
        s->step = STARTUP_CREATING;
        return NULL;
    case STARTUP_CREATING:
        s->position = lsn_at(answer, 1);
        s->step = STARTUP_STARTING;
        return NULL;
    default:
        return error_new(PGEV_E_CONNECTION_LOST, "the server began no stream");
    }
}

void startup_begin(startup *s, walsender *w, uint64_t position) {
    s->step = STARTUP_IDENTIFYING;
    s->position = position;
    send_step(s, w, NULL);
}

pgev_error *startup_continue(startup *s, walsender *w, const pgev_config *config,
                             const PGresult *answer) {
    pgev_error *error = read_answer(s, w, config, answer);
    if (!error)
        send_step(s, w, config);
    return error;
}

void startup_note_started(startup *s) {
    s->has_streamed = true;
    s->streamed_history = s->history;
}

const char *startup_take_gap(startup *s) {
    const char *reason = s->gap;
    s->gap = NULL;
    return reason;
}
