/* shield.database.v1: a handle is a lease on a pool of one, and every call blocks. */
#include "database.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "settings.h"

struct shield_db_conn {
    pgev_loop *loop;
    pgev_pool *pool;
    pgev_lease *session; /* NULL behind a pooler, which keeps none */
    pgev_lease *transaction;
};

static const pgev_error no_memory = {.code = PGEV_E_QUERY_FAILED, .message = "out of memory"};
static const pgev_error no_handle = {.code = PGEV_E_CLOSED, .message = "the connection is NULL"};

/* ---- Calls and results ---- */

static pgev_options options_for(const shield_db_conn *conn, unsigned flags) {
    pgev_lease *lease = conn->transaction ? conn->transaction : conn->session;
    return (pgev_options){.lease = lease, .flags = PGEV_BLOCKING | flags};
}

static const pgev_error *outcome(pgev_call *call) {
    return call && pgev_call_wait(call) ? pgev_call_error(call) : &no_memory;
}

static bool is_fatal(const pgev_error *error) {
    error = error->cause ? error->cause : error;
    return error->code == PGEV_E_CONNECTION_LOST || error->code == PGEV_E_CONNECTION_FAILED ||
           error->code == PGEV_E_CLOSED;
}

static int describe(char *text, size_t size, const pgev_error *error) {
    if (error->sqlstate)
        return snprintf(text, size, "%s (SQLSTATE %s)", error->message, error->sqlstate);
    return snprintf(text, size, "%s", error->message);
}

static int fail(shield_db_result *result, const pgev_error *error) {
    size_t size = (size_t)describe(NULL, 0, error) + 1;
    char *message = malloc(size);
    if (message)
        describe(message, size, error);
    pgev_code code = error->code == PGEV_E_MISUSE ? PGEV_E_QUERY_FAILED : error->code;
    *result = (shield_db_result){.error_msg = message, .error_code = pgev_code_name(code)};
    return is_fatal(error);
}

static int refuse(shield_db_result *result, pgev_code code, const char *message) {
    return fail(result, &(pgev_error){.code = code, .message = message});
}

/* The pointers and their text are one allocation. */
static int copy_cells(shield_db_result *result, const pgev_result *rows) {
    size_t width = pgev_result_columns(rows), height = pgev_result_rows(rows);
    size_t count = width * height, size = count * sizeof(char *);
    if (count > INT_MAX)
        return refuse(result, PGEV_E_RESULT_TOO_LARGE, "the result has too many cells");
    for (size_t i = 0; i < count; i++) {
        const char *cell = pgev_result_text(rows, i / width, i % width);
        size += cell ? strlen(cell) + 1 : 0;
    }
    result->row_count = (int)height;
    result->col_count = (int)width;
    if (count == 0)
        return 0;
    if (!(result->cells = malloc(size)))
        return fail(result, &no_memory);
    char *end = (char *)(result->cells + count);
    for (size_t i = 0; i < count; i++) {
        const char *cell = pgev_result_text(rows, i / width, i % width);
        result->cells[i] = cell ? end : NULL;
        end = cell ? stpcpy(end, cell) + 1 : end;
    }
    return 0;
}

/* Waits for the call, and frees it. */
static int finish(pgev_call *call, bool with_cells, shield_db_result *result) {
    const pgev_error *error = outcome(call);
    int status = 0;
    if (error) {
        status = fail(result, error);
    } else {
        *result = (shield_db_result){.success = 1, .affected_rows = pgev_call_affected(call)};
        if (with_cells && pgev_call_result(call, 0))
            status = copy_cells(result, pgev_call_result(call, 0));
    }
    pgev_call_free(call);
    return status;
}

static void free_result(shield_db_result *result) {
    if (!result)
        return;
    free((void *)result->error_msg);
    free((void *)result->cells);
    *result = (shield_db_result){0};
}

/* ---- Statements ---- */

static int run(shield_db_conn *conn, const char *sql, const char *const *params, int count,
               unsigned flags, shield_db_result *result) {
    if (!conn)
        return fail(result, &no_handle);
    if (!sql || count < 0 || count > PGEV_MAX_PARAMS || (count > 0 && !params))
        return refuse(result, PGEV_E_INVALID_PARAMETER, "give SQL and 0 to 65535 parameters");
    pgev_value *values = malloc(((size_t)count + 1) * sizeof *values);
    if (!values)
        return fail(result, &no_memory);
    values[0] = pgev_list((uint32_t)count);
    for (int i = 0; i < count; i++)
        values[i + 1] = pgev_text(params[i]);
    pgev_options options = options_for(conn, flags);
    pgev_call *call = pgev_query(conn->pool, sql, count ? values : NULL, &options);
    free(values);
    return finish(call, flags & PGEV_AS_TEXT, result);
}

static int query(shield_db_conn *conn, const char *sql, const char *const *params, int count,
                 shield_db_result *result) {
    return run(conn, sql, params, count, PGEV_AS_TEXT, result);
}

static int execute(shield_db_conn *conn, const char *sql, const char *const *params, int count,
                   shield_db_result *result) {
    return run(conn, sql, params, count, PGEV_NO_ROWS, result);
}

static int ping(shield_db_conn *conn) {
    /* A failed transaction takes no statement, so its failure is all there is to go by. */
    const pgev_error *failure =
        conn && conn->transaction ? pgev_lease_error(conn->transaction) : NULL;
    if (failure)
        return !is_fatal(failure);
    shield_db_result result;
    execute(conn, "SELECT 1", NULL, 0, &result);
    int alive = result.success;
    free_result(&result);
    return alive;
}

/* ---- Transactions ---- */

static int begin(shield_db_conn *conn, shield_db_result *result) {
    if (!conn)
        return fail(result, &no_handle);
    if (conn->transaction)
        return refuse(result, PGEV_E_MISUSE, "a transaction is already open");
    /* No loop runs between calls, so an idle cap would only strike at the next one. */
    pgev_transaction transaction = {.idle_ms = PGEV_NO_LIMIT};
    pgev_options options = options_for(conn, 0);
    pgev_call *call = pgev_begin(conn->pool, &transaction, &options);
    if (!outcome(call))
        conn->transaction = pgev_call_take_lease(call);
    return finish(call, false, result);
}

static int end(shield_db_conn *conn, bool keep, shield_db_result *result) {
    /* The caller may have begun with a statement of its own. */
    if (!conn || !conn->transaction)
        return execute(conn, keep ? "COMMIT" : "ROLLBACK", NULL, 0, result);
    pgev_options options = options_for(conn, 0);
    int status = finish((keep ? pgev_commit : pgev_rollback)(conn->pool, &options), false, result);
    pgev_lease_free(conn->transaction);
    conn->transaction = NULL;
    return status;
}

static int commit(shield_db_conn *conn, shield_db_result *result) {
    return end(conn, true, result);
}

static int rollback(shield_db_conn *conn, shield_db_result *result) {
    return end(conn, false, result);
}

/* ---- Connecting ---- */

static void disconnect(shield_db_conn *conn) {
    if (!conn)
        return;
    pgev_lease_free(conn->transaction);
    pgev_lease_free(conn->session);
    pgev_pool_free(conn->pool);
    pgev_loop_free(conn->loop);
    free(conn);
}

static void set_text(settings *s, const char *key, const char *text) {
    settings_set(s, key, text && *text ? text : NULL);
}

static void set_number(settings *s, const char *key, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    settings_set(s, key, number ? text : NULL);
}

static void configure(settings *s, const shield_db_connect_args *args) {
    settings_init(s);
    set_text(s, "host", args->host);
    set_number(s, "port", args->port);
    set_text(s, "user", args->user);
    set_text(s, "password", args->password);
    set_text(s, "database", args->database);
    set_number(s, "connect_timeout_ms", args->connect_timeout_ms);
    set_number(s, "query_timeout_ms", args->query_timeout_ms);
    settings_merge(s, args->extra_json);
    settings_set(s, "pool_size", "1");
    settings_set(s, "min_size", "0");
}

static bool open_session(shield_db_conn *conn, char *message, size_t size) {
    pgev_options options = {.flags = PGEV_BLOCKING, .timeout_ms = PGEV_NO_LIMIT};
    pgev_call *call = pgev_acquire(conn->pool, &options);
    const pgev_error *error = outcome(call);
    bool behind_pooler = error && error->code == PGEV_E_MISUSE;
    if (!error)
        conn->session = pgev_call_take_lease(call);
    else if (!behind_pooler)
        describe(message, size, error);
    pgev_call_free(call);
    return conn->session || behind_pooler;
}

static shield_db_conn *connect_to(const shield_db_connect_args *args, char *message, int room) {
    size_t size = message && room > 0 ? (size_t)room : 0;
    shield_db_conn *conn = args ? calloc(1, sizeof *conn) : NULL;
    if (!conn) {
        snprintf(message, size, "%s", args ? no_memory.message : "the arguments are NULL");
        return NULL;
    }
    settings s;
    configure(&s, args);
    conn->loop = pgev_loop_new(NULL);
    conn->pool = settings_open(&s, conn->loop, NULL);
    snprintf(message, size, "%s", s.problem);
    if (conn->pool && open_session(conn, message, size))
        return conn;
    disconnect(conn);
    return NULL;
}

const shield_database_v1 database_interface = {
    .struct_size = sizeof database_interface,
    .interface_name = SHIELD_DATABASE_INTERFACE,
    .name = "postgresql",
    .version = PGEV_VERSION,
    .connect = connect_to,
    .disconnect = disconnect,
    .ping = ping,
    .query = query,
    .execute = execute,
    .begin = begin,
    .commit = commit,
    .rollback = rollback,
    .free_result = free_result,
};
