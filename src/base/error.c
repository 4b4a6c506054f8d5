#include "base/error.h"

#include <stdlib.h>

#include "base/buf.h"

#define AS_ENTRY(constant, name, retryable) {name, retryable},
static const struct {
    const char *name;
    bool retryable;
} codes[] = {PGEV_CODES(AS_ENTRY)};

/* Indexed by maybe_applied, which must stay true even when nothing else can be said. */
static const pgev_error no_memory[] = {
    {.code = PGEV_E_QUERY_FAILED, .message = "out of memory"},
    {.code = PGEV_E_QUERY_FAILED, .message = "out of memory", .maybe_applied = true},
};

const char *pgev_code_name(pgev_code code) {
    return (size_t)code < sizeof codes / sizeof *codes ? codes[code].name : "unknown";
}

bool pgev_code_retryable(pgev_code code) {
    return (size_t)code < sizeof codes / sizeof *codes && codes[code].retryable;
}

void pgev_error_free(pgev_error *error) {
    if (error != &no_memory[false] && error != &no_memory[true])
        free(error);
}

pgev_error *error_no_memory(void) {
    return (pgev_error *)&no_memory[false];
}

/* Copies error, then its texts, to the offset `at` in block, and gives the offset after them. With
 * no block it only measures. */
static size_t lay_out(char *block, size_t at, const pgev_error *error) {
    pgev_error fields = *error;
    const char **texts[] = {&fields.message,    &fields.sqlstate, &fields.detail, &fields.hint,
                            &fields.context,    &fields.schema,   &fields.table,  &fields.column,
                            &fields.constraint, &fields.sql};
    size_t end = at + sizeof fields;
    if (error->cause) {
        fields.cause = block ? (const void *)(block + end) : NULL;
        end = lay_out(block, end, error->cause);
    }
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        size_t size = *texts[i] ? strlen(*texts[i]) + 1 : 0;
        if (size && block)
            *texts[i] = memcpy(block + end, *texts[i], size);
        end += size;
    }
    if (block)
        memcpy(block + at, &fields, sizeof fields);
    return end;
}

pgev_error *error_copy(const pgev_error *error) {
    void *copy = malloc(lay_out(NULL, 0, error));
    if (!copy)
        return (pgev_error *)&no_memory[error->maybe_applied];
    lay_out(copy, 0, error);
    return copy;
}

__attribute__((format(printf, 2, 0))) static pgev_error *
with_message(pgev_error fields, const char *format, va_list args) {
    buf text = {0};
    buf_vprintf(&text, format, args);
    fields.message = buf_string(&text);
    pgev_error *error =
        fields.message ? error_copy(&fields) : (pgev_error *)&no_memory[fields.maybe_applied];
    buf_free(&text);
    return error;
}

pgev_error *error_new(pgev_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    pgev_error *error = with_message((pgev_error){.code = code}, format, args);
    va_end(args);
    return error;
}

pgev_error *error_like(const pgev_error *fields, const char *format, ...) {
    va_list args;
    va_start(args, format);
    pgev_error *error = with_message(*fields, format, args);
    va_end(args);
    return error;
}

pgev_error *error_place(pgev_error *error, size_t index, bool maybe_applied) {
    if (error == &no_memory[false] || error == &no_memory[true])
        return (pgev_error *)&no_memory[maybe_applied];
    error->index = index;
    error->maybe_applied = maybe_applied;
    return error;
}

pgev_code error_code_of(const char *sqlstate) {
    static const struct {
        const char *prefix;
        pgev_code code;
    } classes[] = {
        {"57014", PGEV_E_TIMEOUT},          {"08", PGEV_E_CONNECTION_LOST},
        {"57", PGEV_E_CONNECTION_LOST},     {"53", PGEV_E_POOL_EXHAUSTED},
        {"40", PGEV_E_TRANSACTION_ABORTED}, {"23", PGEV_E_CONSTRAINT_VIOLATION},
        {"42", PGEV_E_SYNTAX_ERROR},        {"28", PGEV_E_AUTH_FAILED},
    };
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (error_is(&(pgev_error){.sqlstate = sqlstate}, classes[i].prefix))
            return classes[i].code;
    return PGEV_E_QUERY_FAILED;
}

bool error_is(const pgev_error *error, const char *prefix) {
    return error->sqlstate && strncmp(error->sqlstate, prefix, strlen(prefix)) == 0;
}

const char *error_outer_context(const pgev_error *error) {
    const char *newline = error->context ? strrchr(error->context, '\n') : NULL;
    return newline ? newline + 1 : error->context ? error->context : "";
}
