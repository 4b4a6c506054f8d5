/* The results that a connection still owes, each with the step that asked for it. The steps up to a
 * Sync are a segment: outside a transaction, the server commits or rolls back each as one. */
#ifndef PGEV_SERVER_PENDING_H
#define PGEV_SERVER_PENDING_H

#include "call/call.h"

/* For a step of a call that belongs to none of its parts. */
#define NO_PART SIZE_MAX

/* What a step is for, which tells what its failure means. */
typedef enum step_role {
    STEP_WORK,
    STEP_SENTINEL, /* see verify.h */
    STEP_CHECK,
    STEP_DEADLINE,  /* see fence.h */
    STEP_NO_WRITE,  /* the end of a read group */
    STEP_SETTINGS,  /* a call's own */
    STEP_RESET,     /* it follows the call's commit */
    STEP_OWN_PARSE, /* of the driver's statement that is the next step */
    STEP_MERGED     /* the work of `index` calls, from this one on */
} step_role;

/* A segment's first error. */
typedef struct segment_error {
    pgev_error *error; /* NULL if there was none */
    pgev_call *call;   /* NULL for a command of the driver's own, and at the Sync */
    size_t index;
    step_role role;
    const void *subject;
    bool at_sync;
    bool replanned;        /* a prepared statement's result type has changed */
    bool type_is_gone;     /* one of its parameters' types has been dropped */
    bool by_parse_message; /* as a syntax error: the text holds several statements */
} segment_error;

typedef struct step step;
/* *result is NULL if the step failed or was skipped. To keep it, set it to NULL. */
typedef void step_reader(server *s, const step *asked, PGresult **result);
typedef void segment_end(server *s, size_t index, const segment_error *f);

struct step {
    step_reader *read;
    segment_end *end;
    void (*on_success)(server *s); /* after its reader */
    pgev_call *call;
    size_t index;
    /* For its reader. */
    size_t tag;
    union {
        void *subject;
        void (*then)(server *s);
    };
    step_role role;
};

typedef struct pending {
    step *ring;
    size_t capacity, first, count;
    size_t segments; /* sent, and not yet answered */
    uint64_t synced; /* the number of the segment that is being sent */
    segment_error failure;
    const stmt *unnamed; /* what the unnamed statement is, if this segment set it */
} pending;

typedef struct answered_segment {
    segment_end *end;
    size_t index;
    segment_error failure;
} answered_segment;

/* Follows each conn_query and its kin. read may be NULL. */
void pending_expect(server *s, step_reader *read, pgev_call *call, size_t index);
/* The same, with any fields. */
void pending_push(server *s, step next);
/* Follows that, to have something done if the step succeeds. */
void pending_on_success(server *s, void (*then)(server *s));
/* Follows that, when the step left st as the unnamed statement. */
void pending_note_unnamed(server *s, const stmt *st);
/* A statement of the driver's own, whose result nobody reads. */
void pending_command(server *s, const char *sql);
/* Sends what was written to sql, and frees it. */
void pending_command_from(server *s, buf *sql, step_reader *read);
/* end may be NULL. */
void pending_sync(server *s, segment_end *end, size_t index);
/* For commands of the driver's own, without which the connection is unfit. */
segment_end close_on_error;
/* A simple query, as a whole segment. read gets each of its results. */
void pending_plain(server *s, const char *sql, step_reader *read, segment_end *end);
/* Takes the connection's next result. If that ends a segment, it fills *done, whose error the
 * caller then owns, and returns true. */
bool pending_take(server *s, PGresult *result, answered_segment *done);
/* All other calls are leaving the connection, and the server will never run their steps. */
void pending_forget_calls(server *s, const pgev_call *except);
/* The call whose result is next, or NULL. */
pgev_call *pending_next_call(const server *s);
void pending_free(pending *p);

#endif
