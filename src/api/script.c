/* Several statements as one simple query. */
#include "api/screen.h"
#include "base/error.h"
#include "call/maybe_applied.h"
#include "pool/pool.h"
#include "server/settings.h"

typedef struct script {
    buf sql;
    size_t completed; /* statements that the server has answered */
    int prefix;       /* characters of the driver's own, sent ahead of the SQL */
} script;

static void count_result(server *s, const step *asked, PGresult **result) {
    (void)asked;
    script *run = call_detail(s->call);
    run->completed += *result != NULL;
}

static void end_script(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = s->call;
    const script *run = call_detail(call);
    bool left_open = !s->executor->exclusive.inside && s->session.in_transaction;
    if (left_open)
        savepoint_undo_later(s, 1);
    if (f->error) {
        pgev_error error = *f->error;
        error.position = error.position > run->prefix ? error.position - run->prefix : 0;
        maybe_applied_failed(call, &error, run->completed > 0);
        server_conclude(call, error_copy(&error));
        return;
    }
    if (s->state == SERVER_LEASED && !left_open) {
        session_note(s, call->sql_flags & SQL_RESETS);
        settings_restore_fixed(s, run->sql.data, call->sql_flags & SQL_SESSION);
    }
    if (s->pending.count) {
        pending_sync(s, close_on_error, 0);
        conn_flush(&s->conn);
    }
    server_conclude(call, left_open ? error_new(PGEV_E_QUERY_FAILED,
                                                "the script left a transaction open, which was "
                                                "rolled back: end it with COMMIT")
                                    : NULL);
}

static int count_characters(const buf *text) {
    int count = 0;
    for (size_t i = 0; i < text->size; i++)
        count += ((unsigned char)text->data[i] & 0xc0) != 0x80;
    return count;
}

/* Behind a pooler the settings must travel in the same query, which is then written to joined. */
static const char *text_to_send(server *s, const pgev_call *call, buf *joined) {
    script *run = call_detail(call);
    if (!s->session.behind_pooler || s->executor->exclusive.inside || call->sql_flags & SQL_OUTSIDE)
        return run->sql.data;
    settings_write(joined, s->context->config, call->server_ms, true);
    buf_byte(joined, ';');
    run->prefix = count_characters(joined);
    buf_text(joined, run->sql.data);
    return buf_string(joined);
}

static void go(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = s->call;
    if (exclusive_stopped(s, f))
        return;
    buf joined = {0};
    const char *sql = text_to_send(s, call, &joined);
    if (sql) {
        call_note_sent(call, pgev_now());
        maybe_applied_sent(call);
        session_note(s, (call->sql_flags & (SQL_RENAMES | SQL_DDL | SQL_SESSION)) |
                            (s->state == SERVER_LEASED ? 0u : SQL_SESSION));
        pending_plain(s, sql, count_result, end_script);
    } else {
        server_conclude(call, error_no_memory());
    }
    buf_free(&joined);
}

static void free_script(void *detail) {
    buf_free(&((script *)detail)->sql);
}

static void send_script(pgev_call *call, server *s) {
    exclusive_enter_plain(s, call->server_ms, go);
}

pgev_call *pgev_script(pgev_pool *pool, const char *sql, const pgev_options *options) {
    static const call_kind scripting = {.start = exclusive_start,
                                        .resume = exclusive_resume,
                                        .send = send_script,
                                        .detail_size = sizeof(script),
                                        .free_detail = free_script};
    static const char bom[] = "\xef\xbb\xbf"; /* some editors put it before a file's text */
    sql += strncmp(sql, bom, strlen(bom)) == 0 ? strlen(bom) : 0;
    pgev_call *call = pool_call_new(pool, &scripting, options, 0, (extent){0}, NULL);
    if (!call)
        return NULL;
    script *run = call_detail(call);
    pgev_error *refusal = screen_text(call, sql, &run->sql);
    if (!refusal && call->sql_flags & (SQL_COPY_IN | SQL_COPY_OUT))
        refusal = error_new(PGEV_E_MISUSE, "a script cannot hold COPY with STDIN or STDOUT: use "
                                           "copy_from, copy_to or copy_rows");
    return pool_submit(call, options_timeout(options) ? options->timeout_ms : PGEV_NO_LIMIT,
                       refusal);
}
