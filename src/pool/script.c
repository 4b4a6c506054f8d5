/* Several statements as one simple query. */
#include "base/error.h"
#include "pool/lease.h"
#include "pool/outcome.h"
#include "pool/pool.h"
#include "pool/request.h"
#include "pool/settings.h"

static void count_result(slot *s, const step *asked, PGresult **result) {
    (void)asked;
    s->solo.next += *result != NULL;
}

static void end_script(slot *s, size_t index, const fault *f) {
    (void)index;
    pgev_call *call = s->call;
    bool left_open = !s->solo.inside && s->session.in_transaction;
    if (left_open)
        s->undo_depth = 1;
    if (f->error) {
        pgev_error error = *f->error;
        int prefix = (int)s->solo.offset;
        error.position = error.position > prefix ? error.position - prefix : 0;
        /* The last result follows the commit, and a cancel can come after both. */
        call->at_risk &= call->sql_flags & (SQL_COMMITS | SQL_TRANSACTION) ||
                         (s->solo.next > 0 && error_is(&error, "57014")) ||
                         outcome_is_unknown(&error);
        slot_conclude(call, error_copy(&error));
        return;
    }
    if (s->lease && !left_open) {
        session_note(s, call->sql_flags & SQL_RESETS);
        settings_restore_fixed(s, call->bytes.data, call->sql_flags & SQL_SESSION);
    }
    if (s->wire.count) {
        wire_sync(s, wire_retire_on_fault, 0);
        conn_flush(&s->conn);
    }
    slot_conclude(call, left_open ? error_new(PGEV_E_QUERY_FAILED,
                                              "the script left a transaction open, which was "
                                              "rolled back: end it with COMMIT")
                                  : NULL);
}

static size_t count_characters(const buf *text) {
    size_t count = 0;
    for (size_t i = 0; i < text->size; i++)
        count += ((unsigned char)text->data[i] & 0xc0) != 0x80;
    return count;
}

/* Behind a pooler the settings must travel in the same query. */
static const char *text_to_send(slot *s, const pgev_call *call) {
    if (!s->session.pooled || s->solo.inside || call->sql_flags & SQL_OUTSIDE)
        return call->bytes.data;
    buf_reset(&s->encoded);
    settings_write(&s->encoded, s->lane->pool, call->server_ms, true);
    buf_byte(&s->encoded, ';');
    s->solo.offset = count_characters(&s->encoded);
    buf_text(&s->encoded, call->bytes.data);
    return buf_string(&s->encoded);
}

static void go(slot *s, size_t index, const fault *f) {
    (void)index;
    pgev_call *call = s->call;
    if (solo_stopped(s, f))
        return;
    const char *sql = text_to_send(s, call);
    if (!sql) {
        slot_conclude(call, error_no_memory());
        return;
    }
    call->sent = pgev_now();
    call->at_risk = lease_commits_at_once(call);
    session_note(s, (call->sql_flags & (SQL_RENAMES | SQL_DDL | SQL_SESSION)) |
                        (s->lease ? 0u : SQL_SESSION));
    wire_plain(s, sql, count_result, end_script);
    buf_reset(&s->encoded);
}

static void send_script(pgev_call *call, slot *s) {
    solo_enter_plain(s, call->server_ms, go);
}

pgev_call *pgev_script(pgev_pool *pool, const char *sql, const pgev_options *options) {
    static const call_kind script = {
        .start = solo_start, .resume = solo_resume, .send = send_script};
    static const char bom[] = "\xef\xbb\xbf"; /* some editors put it before a file's text */
    pgev_error *refusal;
    sql += strncmp(sql, bom, strlen(bom)) == 0 ? strlen(bom) : 0;
    pgev_call *call = request_plain(pool, &script, sql, options, &refusal);
    if (!call)
        return NULL;
    if (!refusal && call->sql_flags & (SQL_COPY_IN | SQL_COPY_OUT))
        refusal = error_new(PGEV_E_MISUSE, "a script cannot hold COPY with STDIN or STDOUT: use "
                                           "copy_from, copy_to or copy_rows");
    return pool_submit(call, options_timeout(options) ? options->timeout_ms : PGEV_NO_LIMIT,
                       refusal);
}
