/* What all parts of one pool share: its settings, what it knows of statements and types, its log
 * and its counters. The layers beneath the pool are given this, and never see the pool itself. */
#ifndef PGEV_CONTEXT_CONTEXT_H
#define PGEV_CONTEXT_CONTEXT_H

#include "config/pooler.h"
#include "context/log.h"
#include "statement/cache.h"

typedef enum pool_phase {
    POOL_OPEN,
    POOL_CLOSING, /* it takes no new calls, but finishes those that it has */
    POOL_CLOSED
} pool_phase;

/* Something of a higher layer that lives beside the pool's connections, such as a change stream. */
typedef struct companion {
    list link;
    /* The pool has begun to close, and has taken it off its list. */
    void (*close)(struct companion *c);
    void (*add_stats)(const struct companion *c, pgev_stats *stats); /* may be NULL */
} companion;

struct context {
    pgev_config *config;
    pgev_hooks hooks;
    cache cache;
    types *known;
    log_book log;
    pgev_stats totals;
    list password_requests; /* connectors that wait for the hook's answer */
    uint64_t last_password_request;
    pool_phase phase;
    list companions;
    size_t owners;
    void (*destroy)(context *ctx); /* frees the pool, once its last owner has left */
    unsigned allows;               /* what every connection so far has; see pooler.h */
    bool read_committed; /* its sessions' default, without which callers share no transaction */
    bool decode_keys_checked;
    bool copy_probe_refused; /* the role may fill a table that it may not read */
};

/* Takes config. False when memory ran out; context_free is due either way. */
bool context_init(context *ctx, pgev_config *config, void (*destroy)(context *ctx));
void context_free(context *ctx);

/* A hook may free the pool. So whoever calls one holds a reference meanwhile, and afterwards goes
 * on only if there are other owners. */
context *context_retain(context *ctx);
void context_release(context *ctx);

static inline bool context_has_other_owners(const context *ctx) {
    return ctx->owners > 1;
}

void context_set_hooks(context *ctx, const pgev_hooks *hooks);
/* Only while the pool is open. It leaves by taking its link off the list. */
void context_add_companion(context *ctx, companion *c);
/* A phase is never left for an earlier one. It closes the companions. */
void context_enter_phase(context *ctx, pool_phase phase);
/* Puts link among the password_requests, and gives the request a number. */
uint64_t context_request_password(context *ctx, list *link);
void context_note_server(context *ctx, unsigned allows, bool read_committed);
/* The catalog no longer matches that scope's mirror. */
void context_note_schema_change(context *ctx, scope *where);
void context_note_copy_probe_refused(context *ctx);
void context_note_decode_keys_checked(context *ctx);
/* A reference to the current knowledge of types. */
types *context_types(context *ctx);
/* Their fields may have changed. */
void context_forget_composites(context *ctx);
/* The same, and so may what any statement means. */
void context_forget_schema(context *ctx);
/* It may have changed, in ways that the server gives no sign of. */
void context_suspect_schema(context *ctx);
pgev_error *context_closed_error(void);
/* The error for one waiting call too many. */
pgev_error *context_overflow_error(const context *ctx);

/* Adds one to a counter of PGEV_STATS. */
#define CONTEXT_COUNT(ctx, counter) ((void)(ctx)->totals.counter++)
void context_count_latency(context *ctx, double ms);
void context_count_connection_failure(context *ctx);

#endif
