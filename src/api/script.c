/* Several statements as one simple query. */
#include "api/copy.h"
#include "api/screen.h"
#include "base/error.h"
#include "call/maybe_applied.h"
#include "pool/pool.h"
#include "server/settings.h"
#include "sql/classify.h"
#include "sql/psql.h"

typedef struct script {
    psql_script text;
    size_t completed; /* statements that the server has answered */
    bool has_timeout;
    /* Behind a pooler: the characters of the settings, and of the SQL before each place that has
     * them. */
    int settings_size;
    buf settings_places;
    buf joined; /* the SQL with those settings */
    /* The rows of its COPYs. */
    size_t next_cut, sent, end; /* end is that of the COPY that is open, in text.data */
    bool in_copy;               /* the latest statement to answer was one */
} script;

/* Sends the open COPY its rows, for as long as the socket has room. */
static void feed(pgev_call *call, server *s) {
    script *run = call_detail(call);
    double until = pgev_now() + PGEV_SLICE_MS;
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

static int position_in_sql(const script *run, int position) {
    const int *places = (const void *)run->settings_places.data;
    for (size_t i = 0; i < run->settings_places.size / sizeof *places && position > places[i]; i++)
        position = position > places[i] + run->settings_size ? position - run->settings_size : 0;
    return position;
}

/* Takes explained. Most errors have no position, and then the line is their statement's first. */
static pgev_error *add_line(const script *run, const pgev_error *cause, pgev_error *explained) {
    const char *sent = run->joined.size ? run->joined.data : run->text.sql.data;
    int position = position_in_sql(
        run, cause->position ? cause->position : psql_statement_position(sent, run->completed));
    size_t line = position && cause->sqlstate ? psql_source_line(&run->text, position) : 0;
    if (!line)
        return explained;
    pgev_error *placed = error_like(explained, "line %zu: %s", line, explained->message);
    pgev_error_free(explained);
    return placed;
}

static void fail(pgev_call *call, const pgev_error *cause) {
    const script *run = call_detail(call);
    pgev_error error = *cause;
    error.position = psql_source_position(&run->text, position_in_sql(run, error.position));
    maybe_applied_failed(call, &error, run->completed > 0);
    pgev_error *explained =
        run->settings_size ? settings_explain_failure(call->sql_flags, &error) : NULL;
    if (explained && !(call->sql_flags & SQL_TRANSACTION)) /* all of it was one transaction */
        maybe_applied_rolled_back(call);
    if (!explained)
        explained = (run->in_copy ? copy_error_with_line : error_copy)(&error);
    server_conclude(call, add_line(run, cause, explained));
}

static int timeout_of(const pgev_call *call) {
    return ((script *)call_detail(call))->has_timeout ? call->server_ms : TIMEOUT_ROLE;
}

static void end_commit(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_error *error = f->error && !f->at_sync && f->role != STEP_RESET ? f->error : NULL;
    if (error)
        maybe_applied_failed(s->call, error, false);
    server_conclude(s->call, error ? error_copy(error) : NULL);
}

static void commit_and_reset(server *s) {
    prepared_command(s, OWN_COMMIT);
    session_send_reset(s);
    pending_sync(s, end_commit, 0);
    conn_flush(&s->conn);
}

static void end_script(server *s, size_t index, const segment_error *f) {
    (void)index;
    pgev_call *call = s->call;
    const script *run = call_detail(call);
    if (s->executor->exclusive.wrapped && !f->error) {
        commit_and_reset(s);
        return;
    }
    bool left_open = !s->executor->exclusive.inside && s->session.in_transaction;
    if (left_open)
        savepoint_undo_later(s, 1);
    if (f->error) {
        fail(call, f->error);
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

static int count_characters(const char *start, const char *end) {
    int count = 0;
    for (; start < end; start++)
        count += ((unsigned char)*start & 0xc0) != 0x80;
    return count;
}

/* Behind a pooler the settings must travel in the same query, and again after each transaction of
 * its own has ended. The whole is then written to joined. */
static const char *text_to_send(server *s, const pgev_call *call) {
    script *run = call_detail(call);
    buf *joined = &run->joined;
    buf_reset(joined);
    buf_reset(&run->settings_places);
    const char *sql = run->text.sql.data;
    if (server_may(s, MAY_KEEP_SESSION) || s->executor->exclusive.inside ||
        s->executor->exclusive.wrapped || settings_are_needless(s, call))
        return sql;
    buf settings = {0};
    settings_write_local(&settings, s, timeout_of(call), call->settings);
    run->settings_size = count_characters(settings.data, settings.data + settings.size);
    for (int position = 0; *sql;) {
        const char *end =
            call->sql_flags & SQL_TRANSACTION ? sql_next_transaction(sql) : strchr(sql, '\0');
        buf_append(&run->settings_places, &position, sizeof position);
        buf_append(joined, settings.data, settings.size);
        buf_append(joined, sql, (size_t)(end - sql));
        position += count_characters(sql, end);
        sql = end;
    }
    bool failed = settings.failed || run->settings_places.failed;
    buf_free(&settings);
    return failed ? NULL : buf_string(joined);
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
    const char *sql = text_to_send(s, call);
    if (sql) {
        call_note_sent(call, pgev_now());
        maybe_applied_sent(call);
        session_note(s, (call->sql_flags & (SQL_RENAMES | SQL_DDL | SQL_HIDDEN_DDL | SQL_SESSION)) |
                            (s->state == SERVER_LEASED ? 0u : SQL_SESSION));
        pending_plain(s, sql, read_result, end_script);
    } else {
        server_conclude(call, error_no_memory());
    }
}

static void free_script(void *detail) {
    script *run = detail;
    psql_free(&run->text);
    buf_free(&run->settings_places);
    buf_free(&run->joined);
}

static const char *script_sql(const pgev_call *call) {
    return ((script *)call_detail(call))->text.sql.data;
}

/* A pooler gives the session to another client once a transaction ends. So a script that is one
 * transaction anyway gets a block, whose COMMIT the reset can follow at once. */
static bool wants_block(const pgev_call *call, const server *s) {
    return !server_may(s, MAY_KEEP_SESSION) && !s->executor->exclusive.inside &&
           !(call->sql_flags & (SQL_TRANSACTION | SQL_OUTSIDE)) &&
           (!(call->sql_flags & SQL_COMMITS) || psql_statement_position(script_sql(call), 1));
}

static void send_script(pgev_call *call, server *s) {
    exclusive_enter_plain(s, timeout_of(call), wants_block(call, s), go);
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
    run->has_timeout = options_timeout(options) != 0;
    pgev_error *refusal = psql_read(sql, &run->text);
    if (!refusal)
        refusal = screen_verbatim(call, run->text.sql.data);
    if (!refusal && call->sql_flags & SQL_COPY_OUT)
        refusal = error_new(PGEV_E_MISUSE, "a script cannot hold COPY TO STDOUT: use copy_to");
    return pool_submit(call, options_timeout(options) ? options->timeout_ms : PGEV_NO_LIMIT,
                       refusal);
}
