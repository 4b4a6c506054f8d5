/* A change stream: keeps a walsender going, hands out its changes, and confirms those handled. */
#include <math.h>

#include "base/error.h"
#include "base/random.h"
#include "call/call.h"
#include "changes/assembler.h"
#include "changes/commands.h"
#include "changes/drop.h"
#include "changes/startup.h"
#include "changes/type_lookup.h"
#include "pool/pool.h"
#include "server/connector.h"

enum {
    /* The walsender of a process that has just ended takes a moment to let go of its slot. */
    TRIES_FOR_A_BUSY_SLOT = 5,
    MOST_DOUBLINGS = 10
};

typedef enum stream_state {
    STREAM_OPENING,
    STREAM_STARTING, /* the user may know of its new slot, which sends nothing yet */
    STREAM_FLOWING,
    STREAM_RECONNECTING,
    STREAM_ENDED
} stream_state;

struct pgev_stream {
    stream_state state;
    companion companion;
    context *context; /* NULL once the pool has closed */
    logger *logger;
    pgev_loop *loop;
    unsigned generation;
    pgev_call *opening;
    queue waits;
    pgev_error *failure; /* why it is not connected, or has ended */

    startup startup;
    walsender *walsender;
    assembler assembler;
    type_lookup lookup;
    survey survey;
    uint64_t surveyed; /* the position at the last survey */
    bool waits_for_import;
    loop_timer retry;
    unsigned failures, silences, busy_tries;
    uint64_t position_at_silence;

    change *taken;
    pgev_row_change gap;
    char position[POSITION_SIZE];
    double unconfirmed_since; /* the commit of the oldest change taken and not confirmed; or
                                 INFINITY */
    double down_since;

    loop_task teller;
    void (*lost)(void *data);
    void *data;
};

static const pgev_error closed = {.code = PGEV_E_CLOSED, .message = "the stream is closed"};

/* ---- Reading ---- */

static bool is_connected(const pgev_stream *s) {
    return s->state == STREAM_STARTING || s->state == STREAM_FLOWING;
}

static bool has_news(const pgev_stream *s) {
    return is_connected(s) && (s->startup.gap || assembler_peek(&s->assembler));
}

static void end_waits(pgev_stream *s) {
    for (pgev_call *call; (call = call_first(&s->waits.calls));)
        call_finish(call, NULL);
}

const char *pgev_stream_snapshot(const pgev_stream *s) {
    bool is_paused = s->state == STREAM_STARTING && s->startup.step == STARTUP_PAUSED;
    return is_paused && !s->startup.gap ? s->startup.snapshot : NULL;
}

static void release_snapshot(pgev_stream *s) {
    if (pgev_stream_snapshot(s))
        startup_resume(&s->startup, s->walsender);
}

static double oldest_untaken(const pgev_stream *s) {
    return walsender_local_time(s->walsender, assembler_oldest_ms(&s->assembler));
}

/* The position also moves past other tables' writes, so an idle stream holds no WAL back. */
static void confirm_if_handled(pgev_stream *s) {
    if (s->state == STREAM_FLOWING && s->unconfirmed_since == INFINITY)
        walsender_confirm(s->walsender, s->assembler.position);
}

/* Reads only as far as the next change. The rest waits in the socket, which holds the server back.
 */
static void read_ahead(pgev_stream *s) {
    pgoutput_message message;
    while (assembler_is_hungry(&s->assembler) && walsender_read(s->walsender, &message)) {
        pgev_error *error = assembler_feed(&s->assembler, &message);
        if (error)
            walsender_break(s->walsender, error);
    }
    if (s->assembler.untyped)
        type_lookup_start(&s->lookup, s->assembler.untyped);
    confirm_if_handled(s);
    if (has_news(s))
        end_waits(s);
}

static void on_readable(void *data) {
    read_ahead(data);
}

static void on_typed(type_lookup *lookup) {
    pgev_stream *s = OWNER(lookup, pgev_stream, lookup);
    pgev_error *error = assembler_resume(&s->assembler);
    if (error)
        walsender_break(s->walsender, error);
    read_ahead(s);
}

const pgev_row_change *pgev_stream_take(pgev_stream *s) {
    change_free(s->taken);
    s->taken = NULL;
    release_snapshot(s);
    if (!has_news(s))
        return NULL;
    s->failures = 0;
    s->gap.reason = startup_take_gap(&s->startup);
    if (s->gap.reason)
        return &s->gap;
    if (s->unconfirmed_since == INFINITY)
        s->unconfirmed_since = oldest_untaken(s);
    s->taken = assembler_take(&s->assembler);
    s->taken->view.xid = survey_widen_xid(&s->survey, (uint32_t)s->taken->view.xid);
    CONTEXT_COUNT(s->context, change_total);
    read_ahead(s);
    return &s->taken->view;
}

void pgev_stream_confirm(pgev_stream *s) {
    release_snapshot(s);
    s->unconfirmed_since = INFINITY;
    confirm_if_handled(s);
}

bool pgev_stream_in_transaction(const pgev_stream *s) {
    return s->assembler.partial_count > 0;
}

const char *pgev_stream_position(pgev_stream *s) {
    position_write(s->position, &s->startup.followed, s->assembler.completed);
    return s->position;
}

static void expire_wait(pgev_call *call) {
    call_finish(call, error_new(PGEV_E_TIMEOUT, "no change came within %.0f ms",
                                call->deadline - call->submitted));
}

pgev_call *pgev_stream_wait(pgev_stream *s, const pgev_options *options) {
    static const call_kind waiting = {.expire = expire_wait};
    pgev_call *call = call_new(s->loop, &waiting, options, 0, (extent){0}, NULL);
    if (!call)
        return NULL;
    release_snapshot(s);
    if (has_news(s) || s->state == STREAM_ENDED) {
        call_finish(call, has_news(s) ? NULL : error_copy(s->failure));
    } else {
        call_accept(call, options_timeout(options) ? options->timeout_ms : PGEV_NO_LIMIT,
                    PGEV_NO_LIMIT);
        queue_push(&s->waits, call);
    }
    return call;
}

static void add_stats(const companion *c, pgev_stats *stats) {
    const pgev_stream *s = OWNER(c, pgev_stream, companion);
    if (s->state == STREAM_OPENING || s->state == STREAM_ENDED)
        return;
    double since = fmin(s->unconfirmed_since, is_connected(s) ? oldest_untaken(s) : s->down_since);
    stats->streams++;
    stats->stream_lag_ms = (int64_t)fmax((double)stats->stream_lag_ms, pgev_now() - since);
}

/* ---- Ending ---- */

/* Takes why. */
static void hang_up(pgev_stream *s, pgev_error *why) {
    type_lookup_stop(&s->lookup);
    survey_stop(&s->survey);
    assembler_stop(&s->assembler);
    buf farewell = {0};
    if (s->state == STREAM_ENDED)
        commands_write_farewell(&s->startup, &farewell);
    walsender_close_after(s->walsender, &farewell);
    s->walsender = NULL;
    pgev_error_free(s->failure);
    s->failure = why;
}

static void finish_opening(pgev_stream *s, const pgev_error *error) {
    if (s->opening && !call_is_done(s->opening))
        call_finish(s->opening, error ? error_copy(error) : NULL);
    s->opening = NULL;
}

/* Takes why. Safe when it has ended. */
static void end(pgev_stream *s, pgev_error *why) {
    if (s->state == STREAM_ENDED) {
        pgev_error_free(why);
        return;
    }
    s->state = STREAM_ENDED;
    hang_up(s, why);
    loop_timer_stop(s->loop, &s->retry);
    loop_task_stop(&s->teller);
    finish_opening(s, why);
    queue_fail(&s->waits, why);
    loop_unhold(s->loop);
}

static void on_pool_closing(companion *c) {
    pgev_stream *s = OWNER(c, pgev_stream, companion);
    end(s, context_closed_error());
    s->context = NULL;
}

void pgev_stream_close(pgev_stream *s) {
    end(s, error_copy(&closed));
}

pgev_call *pgev_stream_drop(pgev_stream *s, const pgev_options *options) {
    pgev_stream_close(s);
    return drop_slot(s->context, s->loop, s->startup.temporary ? NULL : s->startup.slot,
                     s->startup.needs_primary, options);
}

void pgev_stream_free(pgev_stream *s) {
    if (!s)
        return;
    pgev_stream_close(s);
    list_remove(&s->companion.link);
    change_free(s->taken);
    startup_free(&s->startup);
    pgev_error_free(s->failure);
    pgev_loop_free(s->loop);
    free(s);
}

/* ---- Connecting ---- */

/* Whether a failure that is no refused connect may be gone at the next try. */
static bool may_pass(pgev_stream *s, const pgev_error *why) {
    bool slot_is_busy = error_is(why, "55006") || error_is(why, "42710");
    if (s->state == STREAM_OPENING && slot_is_busy) /* one that it evicts is an earlier try's */
        return s->startup.step == STARTUP_EVICTING || ++s->busy_tries < TRIES_FOR_A_BUSY_SLOT;
    if (s->state == STREAM_OPENING)
        return pgev_code_retryable(why->code) && !error_is(why, "53");
    /* The next inspection will tell what has become of the slot. */
    bool slot_has_changed =
        error_is(why, "58") || (s->state != STREAM_FLOWING && s->startup.step == STARTUP_STARTING);
    bool lacks_memory = why == error_no_memory() || why->code == PGEV_E_RESULT_TOO_LARGE;
    return pgev_code_retryable(why->code) || slot_is_busy || slot_has_changed || lacks_memory;
}

static void tell_of_loss(loop_task *task) {
    pgev_stream *s = OWNER(task, pgev_stream, teller);
    if (s->lost)
        s->lost(s->data);
}

/* Takes why. */
static void try_again(pgev_stream *s, pgev_error *why) {
    context_count_connection_failure(s->context);
    if (is_connected(s) || (s->failures == 0 && !error_is(why, "55006")))
        log_warn(s->logger, LOG_CONNECT, "a change stream's connection is down: %s", why->message);
    if (is_connected(s)) {
        startup_note_progress(&s->startup, s->assembler.position, assembler_reached(&s->assembler));
        CONTEXT_COUNT(s->context, health_check_failures_total);
        s->state = STREAM_RECONNECTING;
        s->down_since = fmin(oldest_untaken(s), pgev_now());
        loop_defer(s->loop, &s->teller);
    }
    if (why->code == PGEV_E_TIMEOUT) {
        s->silences = s->position_at_silence == s->assembler.position ? s->silences + 1 : 1;
        s->position_at_silence = s->assembler.position;
    }
    hang_up(s, why);
    loop_timer_start(s->loop, &s->retry,
                     pgev_now() + connector_backoff_ms(++s->failures, random_between(0, 1)));
}

void pgev_stream_discard_snapshot(pgev_stream *s) {
    if (!pgev_stream_snapshot(s))
        return;
    if (s->startup.temporary || s->startup.allow_gaps)
        try_again(s, error_new(PGEV_E_CONNECTION_LOST, "its snapshot was of no use"));
    else
        end(s, error_new(PGEV_E_GAP, "the stream's snapshot was discarded"));
}

/* An open stream outlasts a refused login, as a subscription does: the password may be changing. */
static void on_failed(void *data, pgev_error *why, bool refused) {
    pgev_stream *s = data;
    if (refused ? s->state != STREAM_OPENING : may_pass(s, why))
        try_again(s, why);
    else
        end(s, why);
}

/* Making the slot waits for a transaction that the user may have open for the one that was cut
 * short, so the user is woken to end it. */
static void on_making_slot(pgev_stream *s) {
    if (!pgev_stream_in_transaction(s))
        return;
    assembler_restart(&s->assembler, s->assembler.completed);
    end_waits(s);
}

static void on_slot_made(pgev_stream *s) {
    if (s->state == STREAM_OPENING && !s->waits_for_import) {
        startup_resume(&s->startup, s->walsender);
        return;
    }
    s->state = STREAM_STARTING;
    assembler_restart(&s->assembler, s->startup.position);
    startup_note_begun(&s->startup);
    finish_opening(s, NULL);
    end_waits(s);
}

static void on_ready(void *data, const PGresult *answer) {
    pgev_stream *s = data;
    pgev_error *error = NULL;
    if (answer)
        error = startup_continue(&s->startup, s->walsender, s->context->config, answer);
    else
        startup_begin(&s->startup, s->walsender);
    if (error)
        on_failed(s, error, false);
    else if (s->startup.step == STARTUP_BEGINNING)
        on_making_slot(s);
    else if (s->startup.step == STARTUP_PAUSED)
        on_slot_made(s);
}

static void on_started(void *data) {
    pgev_stream *s = data;
    if (s->state == STREAM_OPENING)
        assembler_restart(&s->assembler, s->startup.reached);
    if (!assembler_start(&s->assembler, s->startup.position, &s->context->config->rules)) {
        on_failed(s, error_no_memory(), false);
        return;
    }
    s->state = STREAM_FLOWING;
    startup_note_begun(&s->startup);
    s->surveyed = s->assembler.position;
    survey_start(&s->survey);
    finish_opening(s, NULL);
    read_ahead(s);
}

static void connect_now(loop_timer *timer) {
    static const walsender_events events = {
        .ready = on_ready, .started = on_started, .readable = on_readable, .failed = on_failed};
    pgev_stream *s = OWNER(timer, pgev_stream, retry);
    if (s->generation != loop_generation(s->loop)) { /* a child must not take its parent's slot */
        end(s, error_new(PGEV_E_CONNECTION_LOST, "the stream belongs to the parent process"));
        return;
    }
    /* A server is silent while it skips a huge transaction on other tables, or waits to make a
     * slot. So each silence at the same place doubles the patience. */
    double patience_ms = ldexp(config_call_budget(s->context->config),
                               s->silences < MOST_DOUBLINGS ? (int)s->silences : MOST_DOUBLINGS);
    s->walsender =
        walsender_open(s->context, s->loop, patience_ms, s->startup.needs_primary, &events, s);
    if (!s->walsender)
        on_failed(s, error_no_memory(), false);
}

/* ---- Surveys ---- */

/* A handler that is stuck may be waiting for its own commit. */
static bool survey_is_due(survey *facts) {
    pgev_stream *s = OWNER(facts, pgev_stream, survey);
    bool has_moved = s->surveyed != s->assembler.position;
    s->surveyed = s->assembler.position;
    return has_moved || s->unconfirmed_since < INFINITY;
}

static void on_survey_refused(survey *facts, pgev_error *why) {
    end(OWNER(facts, pgev_stream, survey), why);
}

/* ---- Opening ---- */

static void discard(void *stream) {
    pgev_stream_free(stream);
}

static void expire_opening(pgev_call *call) {
    pgev_stream *s = call->product;
    bool creating = s->startup.step == STARTUP_CREATING || s->startup.step == STARTUP_SETTLING;
    end(s, s->failure && !creating
               ? error_copy(s->failure)
               : error_new(PGEV_E_TIMEOUT, "the change stream did not begin within %.0f ms%s",
                           call->deadline - call->submitted,
                           creating ? ": a new slot waits for the open transactions that have "
                                      "written to end"
                                    : ""));
}

static const call_kind opening = {.expire = expire_opening, .discard = discard};

static pgev_stream *stream_new(pgev_pool *pool, const pgev_stream_options *settings) {
    static const survey_events events = {.is_due = survey_is_due, .refused = on_survey_refused};
    pgev_stream *s = malloc(sizeof *s);
    if (!s)
        return NULL;
    logger *log = &pool->subpools[SUBPOOL_MAIN].servers.logger;
    *s = (pgev_stream){.companion = {.close = on_pool_closing, .add_stats = add_stats},
                       .context = log->context,
                       .logger = log,
                       .loop = loop_retain(log->loop),
                       .generation = loop_generation(log->loop),
                       .retry.fire = connect_now,
                       .waits_for_import = settings->snapshot,
                       .gap.op = PGEV_GAP,
                       .unconfirmed_since = INFINITY,
                       .lost = settings->lost,
                       .data = settings->data};
    queue_init(&s->waits);
    assembler_init(&s->assembler);
    type_lookup_init(&s->lookup, pool, log, on_typed);
    survey_init(&s->survey, pool, s->loop, settings->synchronous, &events);
    loop_task_init(&s->teller, tell_of_loss);
    list_init(&s->companion.link);
    loop_hold(s->loop);
    return s;
}

static pgev_error *prepare(pgev_stream *s, const pgev_stream_options *settings) {
    if (s->context->phase != POOL_OPEN)
        return context_closed_error();
    context_add_companion(s->context, &s->companion);
    if (!(s->context->allows & MAY_KEEP_SESSION) && !s->context->config->listen_url)
        return walsender_pooler_refusal();
    return startup_init(&s->startup, settings, &s->survey);
}

pgev_call *pgev_changes(pgev_pool *pool, const pgev_stream_options *settings,
                        const pgev_options *options) {
    pgev_stream *s = stream_new(pool, settings);
    pgev_call *call = s ? call_new(s->loop, &opening, options, 0, (extent){0}, NULL) : NULL;
    if (!call) {
        pgev_stream_free(s);
        return NULL;
    }
    call_set_product(call, s);
    s->opening = call;
    int timeout_ms = options_timeout(options);
    call_accept(call, timeout_ms ? timeout_ms : config_call_budget(s->context->config),
                PGEV_NO_LIMIT);
    pgev_error *refusal = prepare(s, settings);
    if (refusal)
        end(s, refusal);
    else
        connect_now(&s->retry);
    return call;
}

pgev_stream *pgev_call_take_stream(pgev_call *call) {
    return call_take_product(call, call->kind == &opening);
}

bool pgev_stream_is_new(const pgev_stream *s) {
    return s->startup.made_slot;
}
