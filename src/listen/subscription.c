#include "listen/subscription.h"

#include "base/error.h"

enum {
    USUAL_MAX_BACKLOG = 100000
};

struct message {
    list link;
    const char *gap; /* why messages may be missing before it */
    int pid;
    char payload[];
};

static const pgev_error closed = {.code = PGEV_E_CLOSED, .message = "the subscription is closed"};

/* ---- Telling its holder ---- */

/* One change at a time, since the callback may free the subscription. */
static void tell(loop_task *task) {
    pgev_subscription *sub = OWNER(task, pgev_subscription, teller);
    pgev_change change = sub->tell_lost ? PGEV_LOST : PGEV_RESUMED;
    const char *reason = sub->tell_lost ? "connection_lost" : sub->tell_resumed;
    if (!sub->tell_lost)
        sub->tell_resumed = NULL;
    sub->tell_lost = false;
    if (sub->tell_resumed)
        loop_defer(sub->loop, task);
    if (sub->options.changed)
        sub->options.changed(sub->options.data, change, reason);
}

static void wake_waits(pgev_subscription *sub) {
    for (pgev_call *call; (call = call_first(&sub->waits.calls));)
        call_finish(call, NULL);
}

static void note_gap(pgev_subscription *sub, const char *reason) {
    sub->gap = sub->tell_resumed = reason;
    loop_defer(sub->loop, &sub->teller);
    wake_waits(sub);
}

static void finish_opening(pgev_subscription *sub, const pgev_error *error) {
    if (sub->opening && !call_is_done(sub->opening))
        call_finish(sub->opening, error ? error_copy(error) : NULL);
    sub->opening = NULL;
}

void subscription_activate(pgev_subscription *sub) {
    finish_opening(sub, NULL);
    if (sub->lost && !sub->overflowing)
        note_gap(sub, "reconnect");
    sub->lost = false;
}

void subscription_interrupt(pgev_subscription *sub, const pgev_error *refusal) {
    if (sub->opening && refusal)
        subscription_end(sub, refusal);
    if (sub->opening || !sub->member.channel || sub->lost)
        return;
    sub->lost = sub->tell_lost = true;
    sub->tell_resumed = NULL;
    loop_defer(sub->loop, &sub->teller);
}

/* ---- Messages ---- */

void subscription_receive(pgev_subscription *sub, const PGnotify *notify) {
    sub->overflowing |= sub->backlog >= sub->options.max_backlog;
    if (sub->overflowing)
        return;
    size_t size = strlen(notify->extra) + 1;
    message *m = malloc(sizeof *m + size);
    if (!m) {
        note_gap(sub, "memory");
        return;
    }
    list_init(&m->link);
    m->gap = sub->gap;
    m->pid = notify->be_pid;
    memcpy(m->payload, notify->extra, size);
    list_append(&sub->messages, &m->link);
    sub->gap = NULL;
    sub->backlog++;
    wake_waits(sub);
}

static message *pop(pgev_subscription *sub) {
    sub->backlog--;
    return OWNER(list_pop(&sub->messages), message, link);
}

const pgev_message *pgev_subscription_take(pgev_subscription *sub) {
    free(sub->taken);
    sub->taken = NULL;
    const char **gap = sub->backlog ? &OWNER(sub->messages.next, message, link)->gap : &sub->gap;
    if (*gap) {
        sub->view = (pgev_message){.channel = sub->name, .payload = *gap, .gap = true};
        *gap = NULL;
        return &sub->view;
    }
    if (!sub->backlog)
        return NULL;
    sub->taken = pop(sub);
    sub->view = (pgev_message){sub->name, sub->taken->payload, sub->taken->pid, false};
    /* Waiting until half is gone makes one long gap instead of many short ones. */
    if (sub->overflowing && sub->backlog <= sub->options.max_backlog / 2) {
        sub->overflowing = false;
        if (!sub->lost)
            note_gap(sub, "backlog");
    }
    return &sub->view;
}

static void expire_wait(pgev_call *call) {
    call_finish(call, error_new(PGEV_E_TIMEOUT, "no notification came within %.0f ms",
                                call->deadline - call->submitted));
}

pgev_call *pgev_subscription_wait(pgev_subscription *sub, const pgev_options *options) {
    static const call_kind waiting = {.expire = expire_wait};
    pgev_call *call = call_new(sub->loop, &waiting, options, 0, (extent){0}, NULL);
    if (!call)
        return NULL;
    if (sub->backlog || sub->gap) {
        call_finish(call, NULL);
    } else if (!sub->member.channel) {
        call_finish(call, error_copy(&closed));
    } else {
        call_accept(call, options_timeout(options) ? options->timeout_ms : PGEV_NO_LIMIT,
                    PGEV_NO_LIMIT);
        queue_push(&sub->waits, call);
    }
    return call;
}

/* ---- Lifetime ---- */

void subscription_end(pgev_subscription *sub, const pgev_error *why) {
    finish_opening(sub, why);
    queue_fail(&sub->waits, why);
    loop_task_stop(&sub->teller);
    while (sub->backlog)
        free(pop(sub));
    sub->gap = NULL;
    if (sub->member.channel) {
        listener_remove(&sub->member);
        loop_unhold(sub->loop);
    }
}

void pgev_subscription_free(pgev_subscription *sub) {
    if (!sub)
        return;
    subscription_end(sub, &closed);
    pgev_loop_free(sub->loop);
    free(sub->taken);
    free(sub);
}

static void discard(void *sub) {
    pgev_subscription_free(sub);
}

static void expire_opening(pgev_call *call) {
    const pgev_error *failure = listener_failure(&((pgev_subscription *)call->product)->member);
    pgev_error *why = failure ? error_copy(failure)
                              : error_new(PGEV_E_TIMEOUT, "LISTEN timed out after %.0f ms",
                                          call->deadline - call->submitted);
    subscription_end(call->product, why);
    pgev_error_free(why);
}

static const call_kind opening = {.expire = expire_opening, .discard = discard};

static pgev_subscription *subscription_new(pgev_loop *loop, const char *name,
                                           const pgev_listener *options) {
    pgev_subscription *sub = calloc(1, sizeof *sub + strlen(name) + 1);
    if (!sub)
        return NULL;
    memcpy(sub->name, name, strlen(name) + 1);
    sub->loop = loop_retain(loop);
    sub->options = options ? *options : (pgev_listener){0};
    if (!sub->options.max_backlog)
        sub->options.max_backlog = USUAL_MAX_BACKLOG;
    list_init(&sub->messages);
    queue_init(&sub->waits);
    loop_task_init(&sub->teller, tell);
    return sub;
}

pgev_call *subscription_open(listener *l, const char *name, const pgev_listener *settings,
                             const pgev_options *options) {
    pgev_loop *loop = l->loop;
    pgev_subscription *sub = subscription_new(loop, name, settings);
    pgev_call *call = sub ? call_new(loop, &opening, options, 0, (extent){0}, NULL) : NULL;
    if (!call) {
        pgev_subscription_free(sub);
        return NULL;
    }
    call_set_product(call, sub);
    sub->opening = call;
    int budget =
        options_timeout(options) ? options->timeout_ms : config_call_budget(l->context->config);
    call_accept(call, budget, PGEV_NO_LIMIT);
    const char *why = listener_channel_fault(name);
    pgev_error *refusal =
        why ? error_new(PGEV_E_INVALID_PARAMETER, "%s", why) : listener_add(l, &sub->member, name);
    if (refusal)
        subscription_end(sub, refusal);
    else
        loop_hold(loop);
    pgev_error_free(refusal);
    return call;
}

pgev_subscription *pgev_call_take_subscription(pgev_call *call) {
    return call_take_product(call, call->kind == &opening);
}
