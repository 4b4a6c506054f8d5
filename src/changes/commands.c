#include "changes/commands.h"

#include <inttypes.h>

#include "server/settings.h"
#include "sql/quote.h"

#define EACH_PUBLICATION(name, s)                   \
    for (const char *name = (s)->publications.data; \
         (name) < (s)->publications.data + (s)->publications.size; (name) += strlen(name) + 1)

/* A commit is in the WAL, and so in the slot's snapshot, before other sessions can see it: for as
 * long as it waits for a synchronous standby. This gives a row, after a pause, while there is such
 * a transaction. Its lock has only the low half of its id, so the rest is taken from the snapshot.
 */
static const char unsettled_commits[] =
    "SELECT pg_catalog.pg_sleep(0.005)"
    " FROM pg_catalog.pg_locks, pg_catalog.txid_current_snapshot() taken,"
    " pg_catalog.txid_snapshot_xmax(taken) newest"
    " WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted"
    " AND pg_catalog.txid_visible_in_snapshot(newest - 2147483648 +"
    " ((transactionid::pg_catalog.text::pg_catalog.int8 - newest + 2147483648) & 4294967295), taken)"
    " LIMIT 1";

static void write_inspection(const startup *s, buf *sql) {
    buf_text(sql, "SELECT pg_catalog.pg_backend_pid(),"
                  " pg_catalog.current_setting('server_version_num'),"
                  " (SELECT setting FROM pg_catalog.pg_settings WHERE name = 'wal_sender_timeout'),"
                  " (EXTRACT(epoch FROM pg_catalog.clock_timestamp()) * 1000)::pg_catalog.int8,"
                  " (SELECT pg_catalog.min(name) FROM (VALUES (NULL)");
    EACH_PUBLICATION(name, s) {
        buf_text(sql, ", (");
        sql_quote_literal(sql, name);
        buf_byte(sql, ')');
    }
    buf_printf(
        sql,
        ") wanted (name) WHERE NOT EXISTS"
        " (SELECT FROM pg_catalog.pg_publication WHERE pubname = name)),"
        " slot_type = 'logical' AND plugin = 'pgoutput'"
        " AND database = pg_catalog.current_database(),"
        " active_pid, wal_status = 'lost', confirmed_flush_lsn,"
        /* Older servers lack these two columns. */
        " pg_catalog.to_jsonb(slot) ->> 'two_phase', pg_catalog.to_jsonb(slot) ->> 'failover'"
        " FROM (SELECT) one LEFT JOIN pg_catalog.pg_replication_slots slot ON slot_name = '%s'",
        s->temporary ? "" : s->slot);
}

/* The server writes the values under these settings. */
static void write_settings(const startup *s, const pgev_config *config, buf *sql) {
    settings_write(sql, config, 0);
    buf_text(sql, "SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;");
    if (s->version >= VERSION_17)
        buf_text(sql, "SET transaction_timeout = 0;");
    buf_text(sql, survey_query);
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

void commands_write_step(const startup *s, const pgev_config *config, buf *sql) {
    switch (s->step) {
    case STARTUP_IDENTIFYING:
        buf_text(sql, "IDENTIFY_SYSTEM");
        break;
    case STARTUP_TRACING:
        buf_printf(sql, "TIMELINE_HISTORY %" PRIu64, s->timeline.number);
        break;
    case STARTUP_INSPECTING:
        write_inspection(s, sql);
        break;
    case STARTUP_EVICTING:
        buf_printf(sql, "SELECT pg_catalog.pg_terminate_backend(%d)", s->slot_holder);
        break;
    case STARTUP_CONFIGURING:
        write_settings(s, config, sql);
        break;
    case STARTUP_ALTERING:
        buf_printf(sql, "ALTER_REPLICATION_SLOT \"%s\" (FAILOVER true)", s->slot);
        break;
    case STARTUP_DROPPING:
        buf_printf(sql, "DROP_REPLICATION_SLOT \"%s\"", s->slot);
        break;
    case STARTUP_BEGINNING:
        buf_text(sql, "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY");
        break;
    case STARTUP_CREATING:
        buf_printf(sql, "CREATE_REPLICATION_SLOT \"%s\" %s LOGICAL pgoutput %s", s->slot,
                   s->temporary ? "TEMPORARY" : "",
                   s->failover ? "(SNAPSHOT 'use', FAILOVER true)" : "USE_SNAPSHOT");
        break;
    case STARTUP_SETTLING:
        buf_text(sql, unsettled_commits);
        break;
    case STARTUP_EXPORTING:
        buf_text(sql, "SELECT pg_catalog.pg_export_snapshot()");
        break;
    case STARTUP_PAUSED:
        break;
    case STARTUP_COMMITTING:
        buf_text(sql, "COMMIT");
        break;
    case STARTUP_STARTING:
        write_start(s, sql);
        break;
    }
}

/* The pool's settings may have chosen a role that lacks REPLICATION. */
void commands_write_farewell(const startup *s, buf *sql) {
    if (s->slot_is_unclaimed && s->step > STARTUP_CREATING)
        buf_printf(sql, "ROLLBACK; SET ROLE NONE; SELECT pg_catalog.pg_drop_replication_slot('%s')",
                   s->slot);
}
