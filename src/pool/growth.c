#include "pool/growth.h"

#include <math.h>

#include "base/random.h"
#include "pool/subpool.h"

enum {
    /* A handshake costs milliseconds of CPU that cannot be sliced. */
    MOST_DIALS = 4,
    /* After this many calls inside long leases, an inspection is worth a connection. */
    USES_WORTH_A_DIAL = 64,
    /* With no call waiting, a server that keeps failing is tried less and less often. */
    IDLE_BACKOFF_STEP_MS = 100,
    MOST_IDLE_BACKOFF_STEPS = 100
};

static bool inspection_is_starved(const subpool *sub) {
    const cache *c = &sub->context->cache;
    size_t leased = sub->servers.in_state[SERVER_LEASED];
    return !list_empty(&c->due) && leased && leased < sub->size &&
           leased == server_set_open(&sub->servers) && c->uses - c->due_since > USES_WORTH_A_DIAL;
}

static size_t short_by(const subpool *sub) {
    size_t least =
        inspection_is_starved(sub) ? server_set_open(&sub->servers) + 1 : sub->servers.least;
    size_t alive = sub->size - sub->servers.in_state[SERVER_CLOSED];
    return least > alive && sub->context->phase == POOL_OPEN ? least - alive : 0;
}

bool growth_is_short(const subpool *sub) {
    return short_by(sub) > 0;
}

static size_t dials_wanted(const subpool *sub) {
    const size_t *in = sub->servers.in_state;
    size_t ready = in[SERVER_IDLE] + in[SERVER_CONNECTING] + in[SERVER_RESETTING];
    size_t waiting = subpool_waiting(sub) + subpool_probes_wanted(sub),
           for_calls = waiting > ready ? waiting - ready : 0;
    return for_calls > short_by(sub) ? for_calls : short_by(sub);
}

void growth_review(subpool *sub, double now) {
    const size_t *in = sub->servers.in_state;
    if (!in[SERVER_CLOSED])
        return;
    bool calls_wait = subpool_waiting(sub) + subpool_probes_wanted(sub) > in[SERVER_IDLE];
    if (!calls_wait && !growth_is_short(sub))
        return;
    double steps = calls_wait ? 0 : fmin(sub->growth.failures, MOST_IDLE_BACKOFF_STEPS);
    double retry_at = sub->growth.retry_at + steps * IDLE_BACKOFF_STEP_MS;
    if (now < retry_at) {
        subpool_wake_at(sub, retry_at);
        return;
    }
    /* The pool at most doubles at a time, and probes a failing server with one connect. */
    size_t open = server_set_open(&sub->servers), wanted = dials_wanted(sub);
    size_t at_once = sub->growth.error || !open ? 1 : open < MOST_DIALS ? open : MOST_DIALS;
    EACH_SERVER (s, sub) {
        if (s->state == SERVER_CLOSED && wanted && in[SERVER_CONNECTING] < at_once) {
            lifecycle_connect(s);
            wanted--;
        }
    }
}

void growth_note_connected(subpool *sub) {
    growth *g = &sub->growth;
    pgev_error_free(g->error);
    *g = (growth){.first_connected =
                      server_set_open(&sub->servers) ? g->first_connected : pgev_now()};
    CONTEXT_COUNT(sub->context, create_total);
}

void growth_note_failure(subpool *sub, pgev_error *error) {
    growth *g = &sub->growth;
    pgev_error_free(g->error);
    g->error = error;
    g->failed = pgev_now();
    g->retry_at = g->failed + connector_backoff_ms(++g->failures, random_between(0, 1));
    context_count_connection_failure(sub->context);
    if (g->failures == 1)
        log_warn(&sub->servers.logger, LOG_CONNECT, "%s", error->message);
}

/* connect_timeout_ms is for each address, so the first dial may take longer than that. Calls wait
 * for it, and then have the usual time to get their turn. */
bool growth_is_starting(const subpool *sub, double now) {
    const pgev_config *config = sub->context->config;
    if (config->acquire_timeout_given)
        return false;
    if (server_set_open(&sub->servers))
        return now < sub->growth.first_connected + (double)config->acquire_timeout_ms;
    return !sub->growth.error && sub->servers.in_state[SERVER_CONNECTING];
}

void growth_free(growth *g) {
    pgev_error_free(g->error);
}
