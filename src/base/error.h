/* Making pgev_errors. None of these returns NULL: with no memory they give error_no_memory(), which
 * is shared and read-only. So an error is never changed in place: copy the struct, change the copy,
 * and pass that to error_copy. */
#ifndef PGEV_BASE_ERROR_H
#define PGEV_BASE_ERROR_H

#include "pgev.h"

__attribute__((format(printf, 2, 3), returns_nonnull)) pgev_error *
error_new(pgev_code code, const char *format, ...);
/* A copy of fields, with another message. */
__attribute__((format(printf, 2, 3), returns_nonnull)) pgev_error *
error_like(const pgev_error *fields, const char *format, ...);
/* A deep copy, in one block. */
__attribute__((returns_nonnull)) pgev_error *error_copy(const pgev_error *error);
/* Frees error, and returns it with these two fields set. */
__attribute__((returns_nonnull)) pgev_error *error_place(pgev_error *error, size_t index,
                                                         bool maybe_applied);
__attribute__((returns_nonnull)) pgev_error *error_no_memory(void);

pgev_code error_code_of(const char *sqlstate);
/* Whether the SQLSTATE starts with prefix. */
bool error_is(const pgev_error *error, const char *prefix);

/* The last line of its context, which tells of the outermost cause; "" if it has none. */
const char *error_outer_context(const pgev_error *error);

#endif
