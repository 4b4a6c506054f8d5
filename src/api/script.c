/* Several statements as one simple query. */
#include "api/copy.h"
#include "api/screen.h"
#include "base/error.h"
#include "call/maybe_applied.h"
#include "pool/pool.h"
#include "server/settings.h"
#include "sql/psql.h"

typedef struct script {
    psql_script text;
    size_t completed; /* statements that the server has answered */
    int prefix;       /* characters of the driver's own, sent ahead of the SQL */
    /* The rows of its COPYs. */
    size_t next_cut, sent, end; /* end is that of the COPY that is open, in text.data */
    bool in_copy;               /* the latest statement to answer was one */
} script;

/* Sends the open COPY its rows, for as long as the socket has room. */
static void feed(pgev_call *call, server *s) {
    script *run = call_detail(call);
    double until = pgev_now() + LOOP_SLICE_MS;
    while (run->sent < run->end && !call_is_done(call)) {
        if (s->conn.writing || s->conn.failure)
            return;
        if (pgev_now() > until) {
            server_resume_soon(s);
            return;
        }
        size_t left = run->end - run->sent,
               size = left < COPY_CHUNK_BYTES ? left : COPY_CHUNK_BYTES;
        conn_copy_put(&s->conn, run->text.data.data + run->sent, size);
        run->sent += size;
    }
    conn_copy_end(&s->conn, call_is_done(call) ? "the client gave it up" : NULL);
}

static void resume_script(pgev_call *call, server *s) {
    (s->conn.mode == CONN_COPY_IN ? feed : exclusive_resume)(call, s);
}

static void read_result(server *s, const step *asked, PGresult **result) {
    (void)asked;
    script *run = call_detail(s->call);
    /* Only its first statement can meet a failed transaction. The others still run. */
    if (*result && !run->completed && !call_is_done(s->call) &&
        transaction_commit_failed(run->text.sql.data, *result))
        call_force_error(s->call, transaction_rolled_back_error());
    if (!*result)
        return;
    run->in_copy = PQresultStatus(*result) == PGRES_COPY_IN;
    if (!run->in_copy) {
        run->completed++;
        return;
    }
    const psql_cut *rows = psql_next_data(&run->text, &run->next_cut);
    run->end += rows ? rows->data_size : 0;
    if (rows)
        feed(s->call, s);
    else
        conn_copy_end(&s->conn, "the script has no rows for it");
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
        error.position = psql_source_position(&run->text, error.position);
        maybe_applied_failed(call, &error, run->completed > 0);
        server_conclude(call, (run->in_copy ? copy_error_with_line : error_copy)(&error));
        return;
    }
    if (s->state == SERVER_LEASED && !left_open) {
        session_note(s, call->sql_flags & SQL_RESETS);
        settings_restore_fixed(s, run->text.sql.data, call->sql_flags & SQL_SESSION);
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
        return run->text.sql.data;
    settings_write(joined, s->context->config, call->server_ms, true);
    buf_byte(joined, ';');
    run->prefix = count_characters(joined);
    buf_text(joined, run->text.sql.data);
    return buf_string(joined);
}

static void go(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = s->call;
    if (exclusive_stopped(s, f))
        return;
    const psql_script *text = &((script *)call_detail(call))->text;
    if (PQserverVersion(s->conn.link.pq) < 170000)
        memset(text->sql.data + text->new_setting_start, ' ',
               text->new_setting_end - text->new_setting_start);
    buf joined = {0};
    const char *sql = text_to_send(s, call, &joined);
    if (sql) {
        call_note_sent(call, pgev_now());
        maybe_applied_sent(call);
        session_note(s, (call->sql_flags & (SQL_RENAMES | SQL_DDL | SQL_SESSION)) |
                            (s->state == SERVER_LEASED ? 0u : SQL_SESSION));
        pending_plain(s, sql, read_result, end_script);
    } else {
        server_conclude(call, error_no_memory());
    }
    buf_free(&joined);
}

static void free_script(void *detail) {
    psql_free(&((script *)detail)->text);
}

static const char *script_sql(const pgev_call *call) {
    return ((script *)call_detail(call))->text.sql.data;
}

static void send_script(pgev_call *call, server *s) {
    exclusive_enter_plain(s, call->server_ms, go);
}

pgev_call *pgev_script(pgev_pool *pool, const char *sql, const pgev_options *options) {
    static const call_kind scripting = {.start = exclusive_start,
                                        .resume = resume_script,
                                        .sql = script_sql,
                                        .send = send_script,
                                        .detail_size = sizeof(script),
                                        .free_detail = free_script};
    static const char bom[] = "\xef\xbb\xbf"; /* some editors put it before a file's text */
    sql += strncmp(sql, bom, strlen(bom)) == 0 ? strlen(bom) : 0;
    pgev_call *call = pool_call_new(pool, &scripting, options, 0, (extent){0}, NULL);
    if (!call)
        return NULL;
    script *run = call_detail(call);
    pgev_error *refusal = psql_read(sql, &run->text);
    if (!refusal)
        refusal = screen_verbatim(call, run->text.sql.data);
    if (!refusal && call->sql_flags & SQL_COPY_OUT)
        refusal = error_new(PGEV_E_MISUSE, "a script cannot hold COPY TO STDOUT: use copy_to");
    return pool_submit(call, options_timeout(options) ? options->timeout_ms : PGEV_NO_LIMIT,
                       refusal);
}
