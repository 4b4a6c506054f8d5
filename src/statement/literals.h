/* Makes a number or a boolean mean what the same literal would.
 *
 * The server infers a parameter's type from the SQL alone, and falls back on text: greatest(9, 10)
 * would be "9". A parameter whose type is such a guess is *open*. A call that gives one a number or
 * a boolean uses a *variant* of the statement, in which the parameter is declared with the
 * literal's type. Where the server refuses that, as in lower(5), it is left to infer after all. */
#ifndef PGEV_STATEMENT_LITERALS_H
#define PGEV_STATEMENT_LITERALS_H

#include "statement/cache.h"

/* The server has inferred these types for st or, with NULL, could not. False when memory ran out.
 */
bool literals_find_open(stmt *st, const Oid *inferred);
bool literals_need_variant(const stmt *st, const pgev_value *params, size_t given);
/* Replaces *st by the variant that these parameters need, if they need one. A variant that is the
 * same as neighbour, which may be NULL, is not made twice. Fails only when memory ran out. */
pgev_error *literals_choose(cache *c, stmt **st, const pgev_value *params, size_t given,
                            stmt *neighbour);
bool literals_among(const pgev_value *params, size_t given);

/* A variant is described until the server takes its declared types. */
typedef struct literal_search {
    unsigned trials; /* that have been answered */
    size_t last;     /* the parameter that was last dropped or restored */
    bool restoring;  /* that one is on trial */
    unsigned char *states;
    Oid declared[];
} literal_search;

/* Of one of those that it declares, or of 0. */
const char *literals_type_name(Oid declared);
/* Whether a Parse may have failed for its parameters' types. */
bool literals_may_explain(const pgev_error *error);
/* The server's answers to a variant's trial. Each returns whether to try again. */
bool literals_refused(stmt *variant, const pgev_error *error);
bool literals_accepted(stmt *variant);

#endif
