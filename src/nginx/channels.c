#include "channels.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "client.h"

typedef struct channel {
    struct channel *prev, *next;
    pgev_subscription *subscription;
    pgev_call *wait;
    char name[];
} channel;

static void stop_waiting(channel *ch) {
    pgev_call_free(ch->wait);
    ch->wait = NULL;
}

/* With no name, it removes all. */
static void remove_channels(client *c, const char *name) {
    channel *kept = NULL;
    for (channel *ch = c->channels, *next; ch; ch = next) {
        next = ch->next;
        if (name && strcmp(name, ch->name) != 0) {
            DL_APPEND(kept, ch);
            continue;
        }
        stop_waiting(ch);
        pgev_subscription_free(ch->subscription);
        free(ch);
    }
    c->channels = kept;
}

static void release_channels(client *c) {
    remove_channels(c, NULL);
}

/* Subscriptions have a connection of their own, and need the loop even where calls block. */
static client *client_for_listening(lua_State *L, pgev_options *options) {
    client *c = client_for_call(L, options);
    options->lease = NULL;
    options->flags = 0;
    return c;
}

static int channels_listen(lua_State *L) {
    const char *name = luaL_checkstring(L, 2);
    pgev_options options;
    client *c = client_for_listening(L, &options);
    return client_await(L, c, pgev_listen(c->home.pool, name, NULL, &options));
}

/* client:keep_channel(name) takes what client:listen made, unless it has that channel already. */
static int channels_keep(lua_State *L) {
    client *c = check_client(L);
    size_t size;
    const char *name = luaL_checklstring(L, 2, &size);
    for (const channel *each = c->channels; each; each = each->next)
        if (strcmp(each->name, name) == 0)
            return 0;
    if (!c->call || pgev_call_error(c->call))
        return 0;
    channel *ch = calloc(1, sizeof *ch + size + 1);
    if (!ch)
        return luaL_error(L, "out of memory");
    memcpy(ch->name, name, size + 1);
    ch->subscription = pgev_call_take_subscription(c->call);
    DL_APPEND(c->channels, ch);
    c->release_channels = release_channels;
    return 0;
}

static int channels_unlisten(lua_State *L) {
    remove_channels(check_client(L), luaL_optstring(L, 2, NULL));
    return 0;
}

static void on_message(pgev_call *wait, void *data) {
    (void)wait;
    const client *c = data;
    if (c->waiting)
        pgev_wake(c->call);
}

/* client:await_message(ms) returns once a channel has one, or after ms. */
static int channels_await(lua_State *L) {
    lua_Number ms = luaL_checknumber(L, 2);
    pgev_options options;
    client *c = client_for_listening(L, &options);
    for (channel *ch = c->channels; ch; ch = ch->next) {
        stop_waiting(ch);
        ch->wait = pgev_subscription_wait(ch->subscription,
                                          &(pgev_options){.done = on_message, .data = c});
    }
    options.timeout_ms = 0;
    return client_await(L, c, pgev_sleep(c->home.loop, ms, &options));
}

/* Gives a message's payload, channel and pid; or false and the reason for a gap; or nothing. */
static int channels_take(lua_State *L) {
    client *c = check_client(L);
    for (channel *ch = c->channels; ch; ch = ch->next) {
        const pgev_message *message = pgev_subscription_take(ch->subscription);
        if (!message)
            continue;
        DL_DELETE(c->channels, ch); /* so that a busy channel does not starve the others */
        DL_APPEND(c->channels, ch);
        if (message->gap) {
            lua_pushboolean(L, false);
            lua_pushstring(L, message->payload);
            return 2;
        }
        lua_pushstring(L, message->payload);
        lua_pushstring(L, message->channel);
        lua_pushinteger(L, message->pid);
        return 3;
    }
    return 0;
}

const luaL_Reg CHANNEL_METHODS[] = {
    {"listen", channels_listen},     {"keep_channel", channels_keep},
    {"unlisten", channels_unlisten}, {"await_message", channels_await},
    {"take_message", channels_take}, {NULL, NULL}};
