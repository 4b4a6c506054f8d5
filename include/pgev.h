/* pgev: a non-blocking PostgreSQL driver for libev loops.
 *
 * Every wait is a call. A function that returns a pgev_call copies its arguments and gives NULL
 * only when memory ran out. The call's callback runs exactly once, from the loop, never inside
 * that function. The caller owns the call and ends it with pgev_call_free.
 *
 * A loop, and all that was made from it, belongs to one thread.
 *
 * A later release may turn `reserved` room into fields, so start each struct that you fill as
 * zeros, as an initializer does. It may also add members at the end of any enum. */
#ifndef PGEV_H
#define PGEV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PGEV_API __attribute__((visibility("default")))
#define PGEV_MUST_CHECK __attribute__((warn_unused_result))

/* For a timeout, where 0 asks for the default. */
#define PGEV_NO_LIMIT (-1)
/* How long one piece of sliced work may hold the loop. */
#define PGEV_SLICE_MS 1.0

struct ev_loop;
typedef struct pgev_loop pgev_loop;
typedef struct pgev_config pgev_config;
typedef struct pgev_pool pgev_pool;
typedef struct pgev_lease pgev_lease;
typedef struct pgev_call pgev_call;
typedef struct pgev_result pgev_result;
typedef struct pgev_scratch pgev_scratch;
typedef struct pgev_subscription pgev_subscription;

PGEV_API const char *pgev_version(void);

/* ---- Errors ---- */

/* X(constant, name, retryable). MISUSE is a fault in the calling program: Lua raises it. New codes
 * go at the end. For one that your program does not know, ask pgev_code_name and
 * pgev_code_retryable. */
#define PGEV_CODES(X)                                            \
    X(TIMEOUT, "timeout", true)                                  \
    X(CONNECTION_FAILED, "connection_failed", true)              \
    X(CONNECTION_LOST, "connection_lost", true)                  \
    X(POOL_EXHAUSTED, "pool_exhausted", true)                    \
    X(TRANSACTION_ABORTED, "transaction_aborted", true)          \
    X(CONSTRAINT_VIOLATION, "constraint_violation", false)       \
    X(SYNTAX_ERROR, "syntax_error", false)                       \
    X(AUTH_FAILED, "auth_failed", false)                         \
    X(TRANSACTION_ROLLED_BACK, "transaction_rolled_back", false) \
    X(TRANSACTION_CLOSED, "transaction_closed", false)           \
    X(CANCELLED, "cancelled", false)                             \
    X(CLOSED, "closed", false)                                   \
    X(GAP, "gap", false)                                         \
    X(INVALID_PARAMETER, "invalid_parameter", false)             \
    X(DECODE_FAILED, "decode_failed", false)                     \
    X(RESULT_TOO_LARGE, "result_too_large", false)               \
    X(QUERY_FAILED, "db_query_failed", false)                    \
    X(MISUSE, "misuse", false)

#define PGEV_AS_CODE(constant, name, retryable) PGEV_E_##constant,
typedef enum pgev_code {
    PGEV_CODES(PGEV_AS_CODE)
} pgev_code;

typedef struct pgev_error {
    pgev_code code;
    bool maybe_applied; /* false only when nothing can have been committed */
    size_t index;       /* the failed statement or row, from 1; 0 when there is none */
    int position;       /* in the SQL, in characters from 1; 0 when there is none */
    const char *message;
    /* From the server; NULL when absent. */
    const char *sqlstate, *detail, *hint, *context, *schema, *table, *column, *constraint;
    const char *sql; /* the start of the failed statement, with its strings left out; or NULL */
    const struct pgev_error *cause; /* the earlier failure that rolled its transaction back */
    void *reserved[2];
} pgev_error;

PGEV_API const char *pgev_code_name(pgev_code code);
PGEV_API bool pgev_code_retryable(pgev_code code);
/* Frees an error that a function returned as non-const. NULL is allowed. */
PGEV_API void pgev_error_free(pgev_error *error);

/* ---- Values ---- */

typedef enum pgev_kind {
    PGEV_NULL, /* in a result, size is 1 for JSON's null and 0 for SQL's */
    PGEV_BOOL,
    PGEV_INT,
    PGEV_FLOAT,
    PGEV_STRING, /* size bytes */
    PGEV_NUMBER, /* size bytes: a decimal that neither int64_t nor double holds */
    PGEV_LIST,   /* size values follow */
    PGEV_MAP,    /* size pairs follow: a key (STRING or INT), then its value */
    PGEV_EMPTY,  /* an empty container of no stated kind: {} in JSON, else an empty array */
    PGEV_JSON,   /* one value follows, to be written as JSON whatever it is */
    PGEV_UNFIT,  /* size bytes name what could not be copied; sending it is invalid_parameter */
    /* In a result, see pgev_scratch_tag. In a parameter, one value follows that the encode hook is
     * not asked about: a STRING that is the type's text, or a LIST, whose items it still is. */
    PGEV_TAGGED
} pgev_kind;

/* A nested value is a flat run of these, each container before its contents:
 *     pgev_value params[] = {pgev_list(2), pgev_int(7), pgev_list(1), pgev_text("a")}; */
typedef struct pgev_value {
    pgev_kind kind;
    uint32_t size;
    union {
        bool boolean;
        int64_t integer;
        double real;
        const char *bytes; /* not NUL-terminated */
    } as;
} pgev_value;

#define PGEV_MAX_DEPTH 512
#define PGEV_MAX_PARAMS 65535
#define PGEV_MAX_SETTINGS 64 /* of one call, with its lease's */

PGEV_API pgev_value pgev_null(void);
PGEV_API pgev_value pgev_bool(bool boolean);
PGEV_API pgev_value pgev_int(int64_t integer);
PGEV_API pgev_value pgev_float(double real);
PGEV_API pgev_value pgev_text(const char *text); /* NULL gives SQL NULL */
PGEV_API pgev_value pgev_bytes(const void *bytes, size_t size);
PGEV_API pgev_value pgev_list(uint32_t count);
PGEV_API pgev_value pgev_map(uint32_t pairs);
/* The value after this one and all that it contains. */
PGEV_API const pgev_value *pgev_value_next(const pgev_value *value);

/* Reusable memory for decoding. What a function puts there lasts until the next one uses it. */
PGEV_API pgev_scratch *pgev_scratch_new(void);
PGEV_API void pgev_scratch_free(pgev_scratch *scratch);
/* Gives back what a large value made it allocate. */
PGEV_API void pgev_scratch_trim(pgev_scratch *scratch);
/* For decoders of your own. With tags, each text that a `decode` key asked for comes after a
 * PGEV_TAGGED, whose as.bytes is that key as a C string. The two count as one value. */
PGEV_API void pgev_scratch_tag(pgev_scratch *scratch, bool tags);

/* These return NULL, or an error to free. Decoded strings may point into text. */
PGEV_API PGEV_MUST_CHECK pgev_error *
pgev_json_decode(const char *text, size_t size, pgev_scratch *scratch, const pgev_value **value);
PGEV_API PGEV_MUST_CHECK pgev_error *
pgev_json_encode(const pgev_value *value, pgev_scratch *scratch, const char **text, size_t *size);

/* ---- Loops ---- */

/* Runs on host, or on a libev loop of its own if that is NULL. Only pending calls and open
 * subscriptions keep ev_run from returning. */
PGEV_API pgev_loop *pgev_loop_new(struct ev_loop *host);
/* The loop lasts until its pools and calls are freed too. Free all before destroying host. */
PGEV_API void pgev_loop_free(pgev_loop *loop);

/* These five are for a loop with no host. */
PGEV_API void pgev_loop_run(pgev_loop *loop); /* until nothing is pending, or pgev_loop_stop */
PGEV_API void pgev_loop_stop(pgev_loop *loop);
PGEV_API bool pgev_loop_step(pgev_loop *loop); /* never waits; true while something is pending */
PGEV_API int pgev_loop_fd(pgev_loop *loop);    /* readable when a step has work; -1 and errno */
/* For a host that can watch a descriptor only by reading it. It gives 8 bytes when a step has work,
 * and no more until the next step. -1 and errno where Linux AIO is not allowed. */
PGEV_API int pgev_loop_read_fd(pgev_loop *loop);

/* Asked before pgev sleeps, and so after a signal. While it gives true, pgev_loop_run and
 * pgev_call_wait return at once, and their calls stay pending. NULL removes it. */
PGEV_API void pgev_loop_set_interrupt(pgev_loop *loop, bool (*interrupted)(void *data), void *data);

/* Monotonic milliseconds. */
PGEV_API double pgev_now(void);

/* ---- Calls ---- */

typedef void pgev_callback(pgev_call *call, void *data);

enum {
    PGEV_BLOCKING = 1,    /* use the connections kept for pgev_call_wait */
    PGEV_UNPREPARED = 2,  /* use the unnamed statement */
    PGEV_NO_ROWS = 4,     /* keep only pgev_call_affected */
    PGEV_AS_TEXT = 8,     /* every cell is the server's text */
    PGEV_BACKGROUND = 16, /* a sleep that does not count as pending */
    PGEV_ALONE = 32,      /* shares no connection, and is never run again: `pipeline = false` */
    /* These two replace the pool's `group_commit`. */
    PGEV_GROUP_COMMIT = 64,
    PGEV_OWN_COMMIT = 128,
    PGEV_IN_TURN = 256 /* the caller holds its order_key's turn; see pgev_take_turn */
};

/* A NULL pgev_options means all zeros. */
typedef struct pgev_options {
    pgev_callback *done;
    void *data;
    pgev_lease *lease; /* run there, after its earlier calls, instead of on any connection */
    int timeout_ms;    /* replaces both of the pool's budgets */
    unsigned flags;
    /* Calls and transactions on one pool whose keys have the same bytes take effect in the order
     * made. NULL for none. */
    const void *order_key;
    size_t order_key_size;
    /* A MAP of server settings, which lie over the pool's or the lease's for this call alone or,
     * given to pgev_begin or pgev_acquire, for that lease. NULL for none. */
    const pgev_value *settings;
    const char *label; /* for the line that slow_query_ms logs; NULL for none */
    void *reserved[2];
} pgev_options;

/* NULL after success, and while pending. A call that is refused outright has it at once. */
PGEV_API const pgev_error *pgev_call_error(const pgev_call *call);
/* Blocks until the callback has run. A PGEV_BLOCKING call, or one on a lease taken so, runs nothing
 * but other such calls meanwhile; any other runs its loop. False if the call cannot end that way:
 * the loop is a host's, nothing is pending, or it was interrupted. */
PGEV_API PGEV_MUST_CHECK bool pgev_call_wait(pgev_call *call);
/* Ends a pending call with `cancelled`, and stops its work on the server. */
PGEV_API void pgev_call_cancel(pgev_call *call);
/* Before the callback has run, this cancels the call and the callback never runs. */
PGEV_API void pgev_call_free(pgev_call *call);
/* From submission to the outcome, and the part of that spent waiting for a connection. */
PGEV_API double pgev_call_ms(const pgev_call *call);
PGEV_API double pgev_call_wait_ms(const pgev_call *call);

/* Ends after ms. With PGEV_NO_LIMIT it lasts until woken, and does not count as pending. */
PGEV_API pgev_call *pgev_sleep(pgev_loop *loop, double ms, const pgev_options *options);
/* Ends a sleep early, with success. It does nothing to any other call. */
PGEV_API void pgev_wake(pgev_call *call);

/* ---- Pools ---- */

PGEV_API pgev_config *pgev_config_new(void);
PGEV_API void pgev_config_free(pgev_config *config);
/* Keys are the manual's, values their text: ("pool_size", "8"), ("settings.search_path", "game"),
 * ("decode.json", "text"). Returns NULL, or an error to free. */
PGEV_API PGEV_MUST_CHECK pgev_error *pgev_config_set(pgev_config *config, const char *key,
                                                     const char *value);

typedef enum pgev_level {
    PGEV_DEBUG,
    PGEV_INFO,
    PGEV_WARN,
    PGEV_ERROR
} pgev_level;

/* Each may be NULL. They run from the loop; log also from pgev_pool_new and pgev_pool_log. */
typedef struct pgev_hooks {
    void (*log)(void *data, pgev_level level, const char *message); /* default: stderr */
    void (*notice)(void *data, const char *severity, const pgev_error *notice);
    /* Asked at each connect. Returns a string that the pool frees; NULL fails the connect. */
    char *(*password)(void *data);
    void *data;
    /* In place of password, where fetching one takes time. Answer with pgev_pool_give_password, at
     * once or within connect_timeout_ms. With `blocking`, the loop may not run until you have. */
    void (*request_password)(void *data, uint64_t request, bool blocking);
    /* Gives the text of a value, not NULL, whose type has a key such as ("encode.point", "hook").
     * The pool frees the string, which with *failed set is the reason. It may also run inside the
     * function that makes the call. A container's as.integer arrives as its caller left it. */
    char *(*encode)(void *data, const char *key, const pgev_value *value, bool *failed);
    void *reserved[6];
} pgev_hooks;

/* Takes config, also on failure. Connects lazily, but for min_size. Returns NULL, or an error to
 * free. */
PGEV_API PGEV_MUST_CHECK pgev_error *pgev_pool_new(pgev_loop *loop, pgev_config *config,
                                                   const pgev_hooks *hooks, pgev_pool **pool);
PGEV_API void pgev_pool_set_hooks(pgev_pool *pool, const pgev_hooks *hooks);
/* Copies password; NULL fails the connect. An answer that comes too late is dropped. */
PGEV_API void pgev_pool_give_password(pgev_pool *pool, uint64_t request, const char *password);
/* Adds an owner. The last pgev_pool_free aborts the pool. */
PGEV_API pgev_pool *pgev_pool_retain(pgev_pool *pool);
PGEV_API void pgev_pool_free(pgev_pool *pool);
/* Refuses new calls, and ends once accepted calls and leases have (by default, in at most 30 s).
 * Fails if it had to drop any. */
PGEV_API pgev_call *pgev_pool_close(pgev_pool *pool, const pgev_options *options);
/* Closes now: accepted calls fail with `closed`. Returns how many calls and leases it dropped. */
PGEV_API size_t pgev_pool_abort(pgev_pool *pool);
PGEV_API void pgev_pool_flush_statements(pgev_pool *pool);
/* Writes a line to the pool's log hook, at once. */
PGEV_API void pgev_pool_log(pgev_pool *pool, pgev_level level, const char *message);
PGEV_API const char *pgev_pool_name(const pgev_pool *pool);
/* Whether slow_query_ms is set, and so whether a call's label is worth making. */
PGEV_API bool pgev_pool_logs_slow_calls(const pgev_pool *pool);

/* The `async` key, which tells a language binding how to wait. */
typedef enum pgev_mode {
    PGEV_MODE_BLOCKING,
    PGEV_MODE_ASYNC,
    PGEV_MODE_IMMEDIATE
} pgev_mode;
PGEV_API pgev_mode pgev_pool_mode(const pgev_pool *pool);

/* X(name, Prometheus type, meaning). New ones go at the end. */
#define PGEV_STATS(X)                                                               \
    X(max_size, "gauge", "The pool_size setting.")                                  \
    X(size, "gauge", "Open connections, not counting the one for LISTEN.")          \
    X(idle, "gauge", "Connections with nothing to do.")                             \
    X(in_use, "gauge", "Connections that are working or leased.")                   \
    X(waiters, "gauge", "Calls waiting for a connection.")                          \
    X(pending_async, "gauge", "Non-blocking calls, queued and running.")            \
    X(holding, "gauge", "Leased connections.")                                      \
    X(acquire_total, "counter", "Calls and leases that were given a connection.")   \
    X(acquire_timeout_total, "counter", "Calls that got no connection in time.")    \
    X(create_total, "counter", "Connections opened.")                               \
    X(destroy_total, "counter", "Connections closed.")                              \
    X(eviction_total, "counter", "Healthy connections that were retired.")          \
    X(health_check_failures_total, "counter", "Connections found dead or silent.")  \
    X(last_error_epoch_ms, "gauge", "When a connection last failed; 0 for never.")  \
    X(timeout_total, "counter", "Calls that timed out.")                            \
    X(late_result_total, "counter", "Answers that came after their caller left.")   \
    X(cancel_total, "counter", "Cancel requests sent to the server.")               \
    X(rerun_total, "counter", "Calls run again after the server rolled them back.") \
    X(streams, "gauge", "Open change streams.")                                     \
    X(stream_lag_ms, "gauge", "How far the slowest change stream is behind.")       \
    X(change_total, "counter", "Changes that streams have handed out.")             \
    X(merged_total, "counter", "Reads that were sent merged with others.")          \
    X(group_commit_total, "counter", "Writes that were sent in a group commit.")    \
    X(statement_miss_total, "counter", "Calls whose text was not in the cache.")    \
    X(withdrawn_total, "counter", "Calls taken back from behind a stall.")

#define PGEV_LATENCY_BOUNDS_MS \
    { 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000 }
#define PGEV_LATENCY_BUCKETS 15

#define PGEV_AS_STAT(name, type, meaning) int64_t name;
#define PGEV_AS_STAT_INDEX(name, type, meaning) PGEV_STAT_##name,
enum {
    PGEV_STATS(PGEV_AS_STAT_INDEX) PGEV_STAT_COUNT
};

typedef struct pgev_stats {
    PGEV_STATS(PGEV_AS_STAT)
    int64_t reserved[64 - PGEV_STAT_COUNT];
    int64_t latency[PGEV_LATENCY_BUCKETS]; /* calls up to each bound, then those beyond the last */
    double latency_sum_ms;
} pgev_stats;

PGEV_API void pgev_pool_stats(const pgev_pool *pool, pgev_stats *stats);

/* ---- Statements ---- */

typedef void *pgev_allocator(void *data, size_t size);

typedef struct pgev_statement {
    const char *sql;
    const pgev_value *params; /* a LIST for ? and $n, a MAP for :name, or NULL */
} pgev_statement;

PGEV_API pgev_call *pgev_query(pgev_pool *pool, const char *sql, const pgev_value *params,
                               const pgev_options *options);
/* All or nothing. */
PGEV_API pgev_call *pgev_batch(pgev_pool *pool, const pgev_statement *statements, size_t count,
                               const pgev_options *options);
/* Several statements, sent as they are, with no timeout unless one is given. */
PGEV_API pgev_call *pgev_script(pgev_pool *pool, const char *sql, const pgev_options *options);
PGEV_API pgev_call *pgev_notify(pgev_pool *pool, const char *channel, const char *payload,
                                const pgev_options *options);
/* These two ask the server about a statement, with any form of placeholder, and do not run it. */
PGEV_API pgev_call *pgev_describe(pgev_pool *pool, const char *sql, const pgev_options *options);
PGEV_API pgev_call *pgev_classify(pgev_pool *pool, const char *sql, const pgev_options *options);
/* "plain read", "plain write", "undoable" or "opaque"; NULL for any other call. reason may be NULL.
 */
PGEV_API const char *pgev_call_class(const pgev_call *call, const char **reason);

/* Types have their names in pg_type, and an array is its element's name with [] after it. */
typedef struct pgev_description {
    size_t parameters, columns;
    const char *const *parameter_types, *const *column_names, *const *column_types;
} pgev_description;

/* It lasts as long as the call. NULL unless that is a pgev_describe that has succeeded. */
PGEV_API const pgev_description *pgev_call_description(const pgev_call *call);

typedef struct pgev_statement_report {
    const char *sql;
    const char *class_name, *reason; /* as from pgev_call_class, or "unknown" until it is classed */
    const char *why_not_merged;      /* for a read that is not merged; else NULL */
    int64_t calls, merged, reruns, errors;
    double total_ms;
    void *reserved[4];
} pgev_statement_report;

/* The cached statements, in one block from allocate. NULL when memory ran out. */
PGEV_API pgev_statement_report *pgev_pool_statements(pgev_pool *pool, size_t *count,
                                                     pgev_allocator *allocate, void *data);

/* The :names in sql, valid until the pool is next used. NULL when there are none. */
PGEV_API const char *const *pgev_pool_names(pgev_pool *pool, const char *sql, size_t *count);

/* A $n in a template's text or, if number is 0, a ? that is an operator. */
typedef struct pgev_placeholder {
    size_t offset, size, number;
} pgev_placeholder;

/* A piece of SQL, for a language binding that splices one into another. */
typedef struct pgev_template {
    const char *text;  /* with $n for each ? or :name */
    const char *fault; /* why it cannot be spliced, or NULL */
    size_t parameters;
    const char *const *names; /* of the parameters, if they have any */
    size_t count;
    const pgev_placeholder *placeholders;
} pgev_template;

/* Makes it in one block from allocate. NULL when memory ran out. */
PGEV_API pgev_template *pgev_template_new(const char *sql, bool named, pgev_allocator *allocate,
                                          void *data);

/* Rows changed or returned, over all of the call's statements. */
PGEV_API int64_t pgev_call_affected(const pgev_call *call);
/* One statement's result, which lasts as long as the call. NULL if there is none. */
PGEV_API const pgev_result *pgev_call_result(const pgev_call *call, size_t index);

PGEV_API int64_t pgev_result_affected(const pgev_result *result);
PGEV_API size_t pgev_result_rows(const pgev_result *result);
PGEV_API size_t pgev_result_columns(const pgev_result *result);
PGEV_API size_t pgev_result_bytes(const pgev_result *result); /* about its size on the wire */
PGEV_API const char *pgev_result_name(const pgev_result *result, size_t column);
/* The type's name in pg_type, or NULL if there is no such column. For an array that is decoded as a
 * list, *element is its elements'. */
PGEV_API const char *pgev_result_type(const pgev_result *result, size_t column,
                                      const char **element);
/* Whether the column's type (or its elements') is the one that name spells, as `decode` would. */
PGEV_API bool pgev_result_has_type(const pgev_result *result, size_t column, const char *name,
                                   bool of_elements);
/* Whether the column's values (or its elements) are decoded from JSON, and not left as its text. */
PGEV_API bool pgev_result_is_json(const pgev_result *result, size_t column, bool of_elements);
/* Decodes a row as a run of one value per column. Returns NULL, or an error to free. */
PGEV_API PGEV_MUST_CHECK pgev_error *pgev_result_row(const pgev_result *result, size_t row,
                                                     pgev_scratch *scratch,
                                                     const pgev_value **values);
/* A cell of a PGEV_AS_TEXT call, NUL-terminated; NULL for SQL NULL. */
PGEV_API const char *pgev_result_text(const pgev_result *result, size_t row, size_t column);

/* ---- Leases: connections, transactions and savepoints ---- */

typedef enum pgev_isolation {
    PGEV_DEFAULT_ISOLATION,
    PGEV_READ_COMMITTED,
    PGEV_REPEATABLE_READ,
    PGEV_SERIALIZABLE
} pgev_isolation;

typedef struct pgev_transaction {
    pgev_isolation isolation;
    bool read_only, deferrable;
    int timeout_ms; /* the default of its calls */
    int idle_ms;    /* rolled back after this long with no call; by default one call budget */
    void *reserved[4];
} pgev_transaction;

/* Leases a connection, which is reset afterwards. */
PGEV_API pgev_call *pgev_acquire(pgev_pool *pool, const pgev_options *options);
/* Leases a transaction or, when options->lease is in one, a savepoint. Until the new lease ends,
 * calls on options->lease wait. Once one of its calls has failed, the rest give
 * transaction_rolled_back, with that error as their cause. transaction may be NULL. */
PGEV_API pgev_call *pgev_begin(pgev_pool *pool, const pgev_transaction *transaction,
                               const pgev_options *options);
/* Leases no connection, only the turn of options->order_key: later calls with that key wait until
 * the lease is freed. It keeps several calls, or a transaction's attempts, in their place. */
PGEV_API pgev_call *pgev_take_turn(pgev_pool *pool, const pgev_options *options);
/* Takes the lease that one of those three got. End it with pgev_lease_free. */
PGEV_API pgev_lease *pgev_call_take_lease(pgev_call *call);
/* Ends options->lease after its earlier calls. If one failed, rolls back and gives its error. */
PGEV_API pgev_call *pgev_commit(pgev_pool *pool, const pgev_options *options);
PGEV_API pgev_call *pgev_rollback(pgev_pool *pool, const pgev_options *options);
/* The first failure of a transaction or savepoint, or NULL. */
PGEV_API const pgev_error *pgev_lease_error(const pgev_lease *lease);
/* Makes a failure that the caller found count as that of a call. */
PGEV_API void pgev_lease_fail(pgev_lease *lease, const pgev_error *error);
/* Restarts the idle_ms of its transaction, for a holder that is still busy with a result. */
PGEV_API void pgev_lease_touch(pgev_lease *lease);
/* If the lease has not ended, cancels its calls and rolls back in the background. */
PGEV_API void pgev_lease_free(pgev_lease *lease);

/* ---- COPY, on options->lease. Each call has the budget to itself. ---- */

/* Start a COPY ... FROM STDIN, or ... TO STDOUT. */
PGEV_API pgev_call *pgev_copy_from(pgev_pool *pool, const char *sql, const pgev_options *options);
PGEV_API pgev_call *pgev_copy_to(pgev_pool *pool, const char *sql, const pgev_options *options);
/* Starts a COPY for pgev_copy_rows. Names are taken literally; schema may be NULL. */
PGEV_API pgev_call *pgev_copy_into(pgev_pool *pool, const char *schema, const char *table,
                                   const char *const *columns, size_t count,
                                   const pgev_options *options);
/* These end when there is room for more. rows is a LIST of LISTs. */
PGEV_API pgev_call *pgev_copy_write(pgev_pool *pool, const void *bytes, size_t size,
                                    const pgev_options *options);
PGEV_API pgev_call *pgev_copy_rows(pgev_pool *pool, const pgev_value *rows,
                                   const pgev_options *options);
/* Ends the input, and gives pgev_call_affected. A non-NULL failure aborts any COPY instead. */
PGEV_API pgev_call *pgev_copy_end(pgev_pool *pool, const char *failure,
                                  const pgev_options *options);
/* Gives pgev_call_chunk: whole rows or, at the end, no bytes and pgev_call_affected. */
PGEV_API pgev_call *pgev_copy_read(pgev_pool *pool, const pgev_options *options);
PGEV_API const char *pgev_call_chunk(const pgev_call *call, size_t *size);

/* ---- LISTEN ---- */

typedef enum pgev_change {
    PGEV_LOST,   /* the connection dropped */
    PGEV_RESUMED /* listening again, after a gap */
} pgev_change;

typedef struct pgev_listener {
    size_t max_backlog;                                                  /* by default 100000 */
    void (*changed)(void *data, pgev_change change, const char *reason); /* from the loop */
    void *data;
    void *reserved[4];
} pgev_listener;

typedef struct pgev_message {
    const char *channel, *payload;
    int pid;
    bool gap; /* messages may be missing here, and payload is the reason */
} pgev_message;

/* Ends once the server is listening. listener may be NULL. */
PGEV_API pgev_call *pgev_listen(pgev_pool *pool, const char *channel, const pgev_listener *listener,
                                const pgev_options *options);
/* Takes what pgev_listen made. End it with pgev_subscription_free. */
PGEV_API pgev_subscription *pgev_call_take_subscription(pgev_call *call);
/* The oldest message, valid until the next take; NULL when there is none. */
PGEV_API const pgev_message *pgev_subscription_take(pgev_subscription *subscription);
/* Ends when there is a message to take. It has no timeout unless one is given. */
PGEV_API pgev_call *pgev_subscription_wait(pgev_subscription *subscription,
                                           const pgev_options *options);
/* Its waits fail with `closed`. */
PGEV_API void pgev_subscription_free(pgev_subscription *subscription);

#ifdef __cplusplus
}
#endif

#endif
