#include "statement/literals.h"

#include "base/buf.h"
#include "base/error.h"
#include "codec/number.h"
#include "sql/placeholder.h"

enum {
    MOST_TRIALS = 256
};

enum {
    BOOL_OID = 16,
    INT8_OID = 20,
    INT2_OID = 21,
    INT4_OID = 23,
    TEXT_OID = 25,
    FLOAT8_OID = 701,
    MONEY_OID = 790,
    INET_OID = 869,
    DATE_OID = 1082,
    TIMESTAMP_OID = 1114,
    TIMESTAMPTZ_OID = 1184,
    NUMERIC_OID = 1700,
    PG_LSN_OID = 3220
};

/* A variant's key has one of these for each parameter. */
enum {
    NO_LITERAL = 1,
    BOOL = 2,
    INT4 = 4,
    INT8 = 8,
    NUMERIC = 16,
    ANY_NUMBER = INT4 | INT8 | NUMERIC
};

/* Where each parameter stands in a search. */
enum {
    SETTLED,
    DECLARED,
    DROPPED
};

static char kind_of(const pgev_value *value) {
    int64_t integer = value->kind == PGEV_INT ? value->as.integer : 0;
    number n;
    if (value->kind == PGEV_BOOL)
        return BOOL;
    if (value->kind == PGEV_FLOAT)
        return NUMERIC;
    if (value->kind == PGEV_NUMBER &&
        !(number_parse(value->as.bytes, value->size, &n) && n.plain && number_to_int(&n, &integer)))
        return NUMERIC;
    if (value->kind != PGEV_INT && value->kind != PGEV_NUMBER)
        return NO_LITERAL;
    return integer >= INT32_MIN && integer <= INT32_MAX ? INT4 : INT8;
}

static Oid type_of(char kind) {
    return kind == BOOL      ? BOOL_OID
           : kind == INT4    ? INT4_OID
           : kind == INT8    ? INT8_OID
           : kind == NUMERIC ? NUMERIC_OID
                             : 0;
}

const char *literals_type_name(Oid declared) {
    return declared == BOOL_OID      ? "boolean"
           : declared == INT4_OID    ? "integer"
           : declared == INT8_OID    ? "bigint"
           : declared == NUMERIC_OID ? "numeric"
                                     : "unknown";
}

bool literals_among(const pgev_value *params, size_t given) {
    for (; given; given--, params = pgev_value_next(params))
        if (kind_of(params) != NO_LITERAL)
            return true;
    return false;
}

/* ---- Choosing a variant ---- */

/* The kinds that would mean something else as a literal. inferred is 0 if the server gave up. */
static unsigned char open_kinds(Oid inferred, unsigned char use) {
    switch (inferred) {
    case 0:
    case TEXT_OID:
        return use & USE_FREE ? BOOL | ANY_NUMBER : 0;
    case INT2_OID:
    case INT4_OID:
    case INT8_OID: /* 7 / 2.0 */
        return use & USE_FACTOR ? NUMERIC : 0;
    case FLOAT8_OID: /* abs(-5) and round(2.5) */
        return use & USE_ARGUMENT ? ANY_NUMBER : 0;
    case DATE_OID:
    case INET_OID:
    case PG_LSN_OID: /* current_date - 7 */
        return use & USE_FREE ? ANY_NUMBER : 0;
    case TIMESTAMP_OID:
    case TIMESTAMPTZ_OID: /* in now() - 60, Unix seconds would be a guess */
        return use & USE_SUBTRAHEND ? ANY_NUMBER : 0;
    case MONEY_OID: /* its text depends on lc_monetary */
        return NUMERIC;
    default:
        return 0;
    }
}

bool literals_find_open(stmt *st, const Oid *inferred) {
    unsigned char *open = calloc(st->scan.count, 1), any = 0;
    if (!open)
        return false;
    placeholder_find_uses(stmt_text(st), open, st->scan.count);
    for (size_t i = 0; i < st->scan.count; i++)
        any |= open[i] = open_kinds(inferred ? inferred[i] : 0, open[i]);
    free(st->open);
    st->open = any ? open : NULL;
    if (!any)
        free(open);
    return true;
}

bool literals_need_variant(const stmt *st, const pgev_value *params, size_t given) {
    for (size_t i = 0; st->open && i < given; i++, params = pgev_value_next(params))
        if (kind_of(params) & st->open[i])
            return true;
    return false;
}

/* The SQL, a NUL, and the kinds. */
static void write_key(buf *key, const stmt *st, const pgev_value *params, size_t given) {
    buf_append(key, st->sql, st->key_size + 1);
    for (size_t i = 0; i < st->scan.count; i++) {
        int kind = i < given ? kind_of(params) & st->open[i] : 0;
        buf_byte(key, (char)(kind ? kind : NO_LITERAL));
        params = i < given ? pgev_value_next(params) : params;
    }
}

static const char *kinds_of(const stmt *variant) {
    return variant->sql + variant->key_size - variant->scan.count;
}

static bool begin_search(stmt *variant) {
    size_t count = variant->scan.count;
    literal_search *search = malloc(sizeof *search + count * (sizeof(Oid) + 1));
    if (!search)
        return false;
    *search = (literal_search){.states = memset(search->declared + count, 0, count)};
    placeholder_find_uses(stmt_text(variant), search->states, count);
    for (size_t i = 0; i < count; i++) {
        /* Left to infer, the server would read a number that is subtracted from a time as a time.
         */
        bool must_stay = search->states[i] & USE_SUBTRAHEND;
        search->declared[i] = type_of(kinds_of(variant)[i]);
        search->states[i] = search->declared[i] && !must_stay ? DECLARED : SETTLED;
    }
    variant->search = search;
    return true;
}

/* A statement that is private to one session has private variants. */
static pgev_error *get_variant(cache *c, stmt *plain, const buf *key, stmt *neighbour,
                               stmt **found) {
    if (neighbour && neighbour->style == plain->style && neighbour->key_size == key->size &&
        memcmp(neighbour->sql, key->data, key->size) == 0) {
        *found = stmt_retain(neighbour);
        return NULL;
    }
    return cache_get_variant(c, plain, key->data, key->size, found);
}

pgev_error *literals_choose(cache *c, stmt **st, const pgev_value *params, size_t given,
                            stmt *neighbour) {
    if (!literals_need_variant(*st, params, given))
        return NULL;
    buf key = {0};
    stmt *variant = NULL;
    write_key(&key, *st, params, given);
    pgev_error *error =
        buf_string(&key) ? get_variant(c, *st, &key, neighbour, &variant) : error_no_memory();
    buf_free(&key);
    if (!variant)
        return error;
    bool ready = variant->search || begin_search(variant);
    stmt_release(ready ? *st : variant);
    *st = ready ? variant : *st;
    return ready ? NULL : error_no_memory();
}

/* ---- Finding its types ----
 *
 * All are declared at first. Each refusal drops the declaration nearest to the error. That may be
 * an innocent one: it is restored when the server then lacks its type, and else has another trial
 * once the server is content. */

bool literals_may_explain(const pgev_error *error) {
    /* Not 42846, a cast that does not exist: through text, it would read the number's digits. */
    static const char *const states[] = {"22",    "42725", "42804", "42809",
                                         "42883", "42P08", "42P18", "42P22"};
    for (size_t i = 0; i < sizeof states / sizeof *states; i++)
        if (error_is(error, states[i]))
            return true;
    return false;
}

static void declare(stmt *variant, size_t index, bool declared, unsigned char state) {
    variant->search->declared[index] = declared ? type_of(kinds_of(variant)[index]) : 0;
    variant->search->states[index] = state;
    variant->search->last = index;
}

static bool restore_next(stmt *variant) {
    literal_search *search = variant->search;
    const unsigned char *next = memchr(search->states, DROPPED, variant->scan.count);
    if (next)
        declare(variant, (size_t)(next - search->states), true, SETTLED);
    return search->restoring = next != NULL;
}

bool literals_refused(stmt *variant, const pgev_error *error) {
    literal_search *search = variant->search;
    size_t count = variant->scan.count, index = placeholder_untyped(error);
    if (++search->trials > MOST_TRIALS)
        return false;
    if (search->restoring) {
        declare(variant, search->last, false, SETTLED);
        restore_next(variant);
        return true;
    }
    if (error_is(error, "42804") && !error->position) /* an argument that may be of any type */
        index = search->last;
    bool lacks_type = index < count || error_is(error, "42725");
    unsigned char suspect = lacks_type ? DROPPED : DECLARED;
    if (index >= count)
        index = placeholder_nearest(stmt_text(variant), error->position, search->states, suspect,
                                    count);
    if (index == count || search->states[index] != suspect)
        return false;
    declare(variant, index, lacks_type, lacks_type ? SETTLED : DROPPED);
    return true;
}

bool literals_accepted(stmt *variant) {
    variant->search->trials++;
    variant->search->states[variant->search->last] = SETTLED;
    return restore_next(variant);
}
