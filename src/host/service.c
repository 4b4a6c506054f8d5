/* A service: a Lua state on the host's loop, and the mailbox that feeds it. */
#include <lualib.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"
#include "paths.h"

#define EXPORTS_KEY "pgev.host.exports"
typedef struct invocation {
    const char *function, *argument;
    char *result;
} invocation;

/* A raise must never unwind through libev, so this is the only way into a state. */
static bool enter(service *s, lua_CFunction body, void *data) {
    lua_pushcfunction(s->L, body);
    lua_pushlightuserdata(s->L, s);
    lua_pushlightuserdata(s->L, data);
    if (lua_pcall(s->L, 2, 0, 0) == LUA_OK)
        return true;
    bool is_text = lua_type(s->L, -1) == LUA_TSTRING;
    host_log(PGEV_ERROR, s->name, is_text ? lua_tostring(s->L, -1) : "an error with no message");
    lua_pop(s->L, 1);
    return false;
}

static void push_export(lua_State *L, const char *name) {
    lua_getfield(L, LUA_REGISTRYINDEX, EXPORTS_KEY);
    lua_getfield(L, -1, name);
}

static int invoke(lua_State *L) {
    invocation *call = lua_touserdata(L, 2);
    push_export(L, call->function);
    lua_pushstring(L, call->argument);
    lua_call(L, 1, 1);
    call->result = lua_isstring(L, -1) ? strdup(lua_tostring(L, -1)) : NULL;
    return 0;
}

char *service_invoke(service *s, const char *function, const char *argument) {
    invocation call = {function, argument, NULL};
    enter(s, invoke, &call);
    return call.result;
}

/* ---- Mail ---- */

static int receive(lua_State *L) {
    const message *mail = lua_touserdata(L, 2);
    push_export(L, "receive");
    lua_call(L, values_unpack(L, mail->values, mail->size), 0);
    return 0;
}

static message *take_message(service *s) {
    message *mail = STAILQ_FIRST(&s->mailbox);
    if (mail)
        STAILQ_REMOVE_HEAD(&s->mailbox, link);
    return mail;
}

static void deliver(struct ev_loop *ev, ev_idle *watcher, int events) {
    (void)events;
    service *s = watcher->data;
    double end = pgev_now() + PGEV_SLICE_MS;
    for (message *mail; pgev_now() < end && (mail = take_message(s)); free(mail))
        enter(s, receive, mail);
    if (STAILQ_EMPTY(&s->mailbox))
        ev_idle_stop(ev, watcher);
}

bool service_post(service *to, const char *values, size_t size) {
    message *mail = malloc(sizeof *mail + size);
    if (!mail)
        return false;
    mail->size = size;
    memcpy(mail->values, values, size);
    STAILQ_INSERT_TAIL(&to->mailbox, mail, link);
    ev_idle_start(to->host->ev, &to->delivery);
    return true;
}

/* ---- Lifetime ---- */

static int boot(lua_State *L) {
    service *s = lua_touserdata(L, 1);
    luaL_openlibs(L);
    add_installed_paths(L);
    pgev_lua_attach(L, s->host->ev); /* before anything requires pgev */

    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushlightuserdata(L, s);
    lua_pushcclosure(L, api_open, 1);
    lua_setfield(L, -2, "pgev.host.core");

    values_load_helpers(L);
    lua_getglobal(L, "require");
    lua_pushstring(L, lua_touserdata(L, 2));
    lua_call(L, 1, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, EXPORTS_KEY);
    return 0;
}

service *service_new(host *h, const char *name, const char *module) {
    size_t size = strlen(name) + 1;
    service *s = calloc(1, sizeof *s + size);
    if (s) {
        memcpy(s->name, name, size);
        HASH_ADD_STR(h->services, name, s);
    }
    if (!s || !s->hh.tbl) {
        host_log(PGEV_ERROR, name, "out of memory");
        free(s);
        return NULL;
    }
    s->host = h;
    STAILQ_INIT(&s->mailbox);
    ev_idle_init(&s->delivery, deliver);
    ev_set_priority(&s->delivery, EV_MAXPRI); /* at any less, a busy loop would starve it */
    s->delivery.data = s;
    s->L = luaL_newstate();
    if (s->L && enter(s, boot, (void *)module))
        return s;
    service_free(s);
    return NULL;
}

service *service_find(const host *h, const char *name) {
    service *s = NULL;
    HASH_FIND_STR(h->services, name, s);
    return s;
}

void service_free(service *s) {
    HASH_DEL(s->host->services, s);
    /* This cancels the state's calls, rolls back its transactions and ends its subscriptions. */
    if (s->L)
        lua_close(s->L);
    ev_idle_stop(s->host->ev, &s->delivery);
    for (message *mail; (mail = take_message(s));)
        free(mail);
    free(s);
}
