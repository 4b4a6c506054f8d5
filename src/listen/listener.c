#include "listen/listener.h"

#include "base/error.h"
#include "base/random.h"
#include "listen/subscription.h"
#include "sql/quote.h"

enum {
    LONGEST_NAME = 63,
    CHANNELS_PER_COMMAND = 1000
};

struct channel {
    UT_hash_handle hh;
    listener *listener;
    list link; /* on `changed` or `asked`, until the server agrees with its subscriptions */
    list subscriptions;
    bool active;
    char name[];
};

#define EACH_CHANNEL(ch, l) for (channel *ch = (l)->channels; ch; ch = (ch)->hh.next)

const char *listener_channel_fault(const char *name) {
    return *name && strlen(name) <= LONGEST_NAME ? NULL
                                                 : "a channel's name must have 1 to 63 bytes";
}

static void mark_changed(channel *ch) {
    ch->active = false;
    list_append(&ch->listener->changed, &ch->link);
    loop_defer_late(ch->listener->loop, &ch->listener->work);
}

static void forget(channel *ch) {
    HASH_DELETE(hh, ch->listener->channels, ch);
    list_remove(&ch->link);
    free(ch);
}

static void wait_a_budget(listener *l) {
    l->heard = false;
    loop_timer_start(l->loop, &l->timer, pgev_now() + config_call_budget(l->context->config));
}

static void hang_up(listener *l) {
    connector_stop(&l->connector);
    conn_close(&l->conn);
    loop_timer_stop(l->loop, &l->timer);
    pgev_error_free(l->refusal);
    l->refusal = NULL;
    l->state = LISTENER_DOWN;
}

/* Takes why. A permanent failure ends the listen calls that wait; open subscriptions keep trying.
 */
static void go_down(listener *l, pgev_error *why, bool permanent) {
    hang_up(l);
    pgev_error_free(l->failure);
    l->failure = why;
    context_count_connection_failure(l->context);
    if (l->failures++ == 0 && why->code != PGEV_E_MISUSE)
        log_warn(l->logger, LOG_CONNECT, "the LISTEN connection is down: %s", why->message);
    loop_timer_start(l->loop, &l->timer,
                     pgev_now() + connector_backoff_ms(l->failures, random_between(0, 1)));
    EACH_CHANNEL (ch, l) {
        mark_changed(ch);
        LIST_EACH (node, &ch->subscriptions)
            subscription_interrupt(OWNER(node, pgev_subscription, member.link),
                                   permanent ? why : NULL);
    }
}

/* ---- Commands ---- */

static void send_command(listener *l, const char *sql) {
    l->state = LISTENER_BUSY;
    wait_a_budget(l);
    if (sql)
        conn_plain(&l->conn, sql);
    else
        conn_break(&l->conn, error_no_memory());
}

static void send_changes(listener *l) {
    buf sql = {0};
    for (int count = 0; count < CHANNELS_PER_COMMAND && !list_empty(&l->changed); count++) {
        channel *ch = OWNER(list_pop(&l->changed), channel, link);
        bool wanted = !list_empty(&ch->subscriptions);
        buf_text(&sql, wanted ? "LISTEN " : "UNLISTEN ");
        sql_quote_identifier(&sql, ch->name);
        buf_byte(&sql, ';');
        if (wanted)
            list_append(&l->asked, &ch->link);
        else
            forget(ch);
        if (l->singly)
            break;
    }
    send_command(l, buf_string(&sql));
    buf_free(&sql);
}

static bool anyone_listens(const listener *l) {
    EACH_CHANNEL (ch, l)
        if (!list_empty(&ch->subscriptions))
            return true;
    return false;
}

static void forget_all(listener *l) {
    hang_up(l);
    channel *ch = l->channels;
    HASH_CLEAR(hh, l->channels);
    list_init(&l->changed);
    list_init(&l->asked);
    for (channel *next; ch; ch = next) {
        next = ch->hh.next;
        free(ch);
    }
}

static void work(loop_task *task) {
    listener *l = OWNER(task, listener, work);
    if (!anyone_listens(l)) {
        forget_all(l);
    } else if (l->state == LISTENER_DOWN && l->timer.at == 0) {
        l->state = LISTENER_DIALING;
        connector_start(&l->connector);
    } else if (l->state == LISTENER_IDLE && !list_empty(&l->changed)) {
        send_changes(l);
    }
}

static void on_timer(loop_timer *timer) {
    listener *l = OWNER(timer, listener, timer);
    if (l->state == LISTENER_DOWN)
        work(&l->work);
    else if (l->heard)
        wait_a_budget(l);
    else if (l->state == LISTENER_IDLE)
        send_command(l, ";");
    else
        conn_break(&l->conn, error_new(PGEV_E_CONNECTION_LOST, "the server stopped answering"));
}

/* ---- Answers ---- */

static pgev_error *pooler_refusal(void) {
    return error_new(PGEV_E_MISUSE, "listen is forbidden behind a pooler, which would lose "
                                    "notifications: set listen_url to the server's own address");
}

static void check_for_pooler(listener *l, const PGresult *result) {
    if (PQntuples(result) == 1 &&
        strtol(PQgetvalue(result, 0, 0), NULL, 10) == PQbackendPID(l->conn.link.pq))
        return;
    if (!l->context->config->listen_url)
        l->refusal = pooler_refusal();
    else
        log_warn(
            l->logger, LOG_SERVER,
            "listen_url names a pooler: unless it pools whole sessions, notifications are lost");
}

static void activate_asked(listener *l) {
    LIST_EACH (asked, &l->asked) {
        channel *ch = OWNER(asked, channel, link);
        list_remove(asked);
        ch->active = true;
        l->failures = 0;
        LIST_EACH (node, &ch->subscriptions)
            subscription_activate(OWNER(node, pgev_subscription, member.link));
    }
    l->singly &= !list_empty(&l->changed);
}

/* The server cannot read some name. Asking for one at a time finds out whose it is. */
static void reject_asked(listener *l) {
    bool found = l->asked.next == l->asked.prev;
    l->singly = true;
    LIST_EACH (asked, &l->asked) {
        channel *ch = OWNER(asked, channel, link);
        mark_changed(ch);
        if (!found)
            continue;
        LIST_EACH (node, &ch->subscriptions)
            subscription_end(OWNER(node, pgev_subscription, member.link), l->refusal);
        forget(ch);
    }
}

static void end_command(listener *l) {
    if (l->refusal && !error_is(l->refusal, "22")) {
        go_down(l, error_copy(l->refusal), true);
        return;
    }
    if (!dialed_on_target(&l->conn.link)) {
        go_down(l, error_new(PGEV_E_CONNECTION_LOST, "the server has changed its role"), false);
        return;
    }
    if (l->refusal)
        reject_asked(l);
    else
        activate_asked(l);
    pgev_error_free(l->refusal);
    pgev_error_free(l->failure);
    l->refusal = l->failure = NULL;
    l->checked = true;
    l->state = LISTENER_IDLE;
    wait_a_budget(l);
    loop_defer_late(l->loop, &l->work);
}

static void on_result(conn *c, PGresult *result) {
    listener *l = OWNER(c, listener, conn);
    if (!result)
        end_command(l);
    else if (PQresultStatus(result) == PGRES_FATAL_ERROR && !l->refusal)
        l->refusal = conn_error(result);
    else if (!l->checked && !l->refusal)
        check_for_pooler(l, result);
    PQclear(result);
}

static void on_notify(conn *c, const PGnotify *notify) {
    listener *l = OWNER(c, listener, conn);
    channel *ch;
    l->heard = true;
    HASH_FIND_STR(l->channels, notify->relname, ch);
    if (ch)
        LIST_EACH (node, &ch->subscriptions)
            subscription_receive(OWNER(node, pgev_subscription, member.link), notify);
}

static void on_lost(conn *c, pgev_error *why) {
    listener *l = OWNER(c, listener, conn);
    CONTEXT_COUNT(l->context, health_check_failures_total);
    go_down(l, why, false);
}

static void on_dialed(void *data, dialed *connection, dial_failure *failure) {
    static const conn_events events = {.result = on_result, .lost = on_lost, .notify = on_notify};
    listener *l = data;
    if (failure) {
        go_down(l, failure->error, failure->permanent);
        return;
    }
    conn_open(&l->conn, l->loop, connection, &events);
    l->checked = pooler_is_ruled_out(l->context->config);
    send_command(l, "SELECT pg_catalog.pg_backend_pid()");
}

/* ---- Subscriptions ---- */

void listener_init(listener *l, logger *log) {
    const pgev_config *config = log->context->config;
    *l = (listener){
        .logger = log, .context = log->context, .loop = log->loop, .timer.fire = on_timer};
    list_init(&l->changed);
    list_init(&l->asked);
    loop_task_init(&l->work, work);
    connector_init(&l->connector, l->context, l->loop,
                   config->listen_url ? &config->listen_options : &config->options, on_dialed, l);
}

static channel *channel_for(listener *l, const char *name) {
    channel *ch;
    HASH_FIND_STR(l->channels, name, ch);
    if (ch || !(ch = calloc(1, sizeof *ch + strlen(name) + 1)))
        return ch;
    ch->listener = l;
    list_init(&ch->link);
    list_init(&ch->subscriptions);
    memcpy(ch->name, name, strlen(name) + 1);
    HASH_ADD_KEYPTR(hh, l->channels, ch->name, strlen(name), ch);
    if (!ch->hh.tbl) {
        free(ch);
        return NULL;
    }
    mark_changed(ch);
    return ch;
}

pgev_error *listener_add(listener *l, channel_member *member, const char *name) {
    if (l->context->phase != POOL_OPEN)
        return context_closed_error();
    if (!(l->context->allows & MAY_KEEP_SESSION) && !l->context->config->listen_url)
        return pooler_refusal();
    channel *ch = channel_for(l, name);
    if (!ch)
        return error_no_memory();
    member->channel = ch;
    list_init(&member->link);
    list_append(&ch->subscriptions, &member->link);
    if (ch->active)
        subscription_activate(OWNER(member, pgev_subscription, member));
    return NULL;
}

void listener_remove(channel_member *member) {
    channel *ch = member->channel;
    list_remove(&member->link);
    member->channel = NULL;
    if (list_empty(&ch->subscriptions))
        mark_changed(ch);
}

const pgev_error *listener_failure(const channel_member *member) {
    return member->channel ? member->channel->listener->failure : NULL;
}

void listener_close(listener *l) {
    pgev_error *why = context_closed_error();
    EACH_CHANNEL (ch, l)
        LIST_EACH (node, &ch->subscriptions)
            subscription_end(OWNER(node, pgev_subscription, member.link), why);
    pgev_error_free(why);
    forget_all(l);
    loop_task_stop(&l->work);
}

void listener_free(listener *l) {
    pgev_error_free(l->failure);
}
