/* The commonest future, one call on a pool or in a transaction, from its start to its await.
 * Whatever else may happen to it is left to pgev/future, whose fields these are.
 *
 * It needs no coroutine. Where the method would suspend, its stack is saved in its wait, and it is
 * finished on the runner. */
#include "lua/handle.h"
#include "lua/signal.h"

enum {
    FUTURE_FIELDS = 4, /* scope, call, ok and value */
    FINISH_STACK = 8
};

/* Upvalues, after the binding. */
enum {
    IN_LUA = 2, /* the same function, for every other case */
    TWIN_METHOD,
    TWIN_SCOPES
};

static bool has_field(lua_State *L, int future, const char *name) {
    bool found = lua_getfield(L, future, name) != LUA_TNIL;
    lua_pop(L, 1);
    return found;
}

/* ---- Saving a method's stack ---- */

static int slot_of(lua_State *L, const wait *w) {
    int slot = 1;
    while (lua_touserdata(L, slot) != w)
        slot++;
    return slot;
}

/* That may raise, so the caller detaches the wait only afterwards. */
static void save_stack(lua_State *L, const wait *w, int self) {
    if (lua_getiuservalue(L, self, WAIT_STACK) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_createtable(L, w->top, 0);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, self, WAIT_STACK);
    }
    for (int slot = 1; slot <= w->top; slot++) {
        lua_pushvalue(L, slot);
        lua_rawseti(L, -2, slot);
    }
    lua_pop(L, 1);
}

/* Replaces the only value on the stack, which is the wait. */
static void restore_stack(lua_State *L, const wait *w) {
    luaL_checkstack(L, w->top + LUA_MINSTACK, NULL);
    lua_getiuservalue(L, 1, WAIT_STACK);
    lua_replace(L, 1);
    for (int slot = 1; slot <= w->top; slot++) {
        lua_rawgeti(L, 1, slot);
        lua_pushnil(L);
        lua_rawseti(L, 1, slot);
    }
    lua_remove(L, 1);
}

/* continue_method(wait): the method's results, or none if it waits again. */
static int continue_method(lua_State *L) {
    wait *w = lua_touserdata(L, 1);
    restore_stack(L, w);
    int self = slot_of(L, w);
    wait_attach(L, w, self);
    int count = w->finish(L, w);
    if (count != WAIT_DETACHES)
        return count;
    save_stack(L, w, self);
    wait_detach(L, w, self);
    return 0;
}

/* ---- Settling. The method's results, or what it raised, are over the future. ---- */

/* For one good value that no other future follows. The future has room for these fields. */
static bool settle_plainly(lua_State *L, int future) {
    if (lua_gettop(L) != future + 2 || !lua_toboolean(L, future + 1) ||
        has_field(L, future, "reactions"))
        return false;
    lua_setfield(L, future, "value");
    lua_setfield(L, future, "ok");
    return true;
}

static void settle_in_lua(lua_State *L, const binding *b, int future, bool returned) {
    push_kept(L, b, KEPT_RESOLVE);
    lua_pushvalue(L, future);
    lua_pushboolean(L, returned);
    lua_rotate(L, future + 1, 3);
    if (lua_pcall(L, lua_gettop(L) - future - 1, 0, 0) != LUA_OK) {
        push_kept(L, b, KEPT_STARVE);
        lua_pushvalue(L, future);
        lua_pcall(L, 1, 0, 0);
    }
    lua_settop(L, future);
}

/* The runner has the wait on top. */
static void finish_future(wait *w) {
    binding *b = w->b;
    lua_State *L = b->runner;
    int self = lua_gettop(L), future = self + 1;
    bool leased = w->options.lease;
    lua_getiuservalue(L, self, WAIT_FUTURE);
    push_kept(L, b, KEPT_CONTINUE);
    lua_pushvalue(L, self);
    bool returned = lua_pcall(L, 1, LUA_MULTRET, 0) == LUA_OK;
    if (returned && w->detached) {
        lua_settop(L, self);
        return;
    }
    if (w->detached) /* memory ran out before it could begin */
        wait_drop(L, w);

    /* The wait is a spare by now, so it must be left before any Lua runs. */
    list awaiters;
    list_init(&awaiters);
    while (!list_empty(&w->awaiters))
        list_append(&awaiters, w->awaiters.next);
    lua_pushnil(L);
    lua_setiuservalue(L, self, WAIT_FUTURE);
    bool cancelled = !has_field(L, future, "call"); /* by one of its own hooks */
    lua_pushnil(L);
    lua_setfield(L, future, "call");

    if (!cancelled && !(returned && !leased && settle_plainly(L, future)))
        settle_in_lua(L, b, future, returned);
    lua_settop(L, self);
    signal_fire_from_loop(b, &awaiters);
}

/* ---- Twins ---- */

static int return_all(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    return lua_gettop(L);
}

static int leave_to_lua(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(IN_LUA));
    lua_insert(L, 1);
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return lua_gettop(L);
}

static int push_future(lua_State *L, const binding *b, bool leased) {
    lua_createtable(L, 0, FUTURE_FIELDS);
    if (leased)
        lua_pushvalue(L, 1);
    else
        handle_push_pool(L, 1);
    lua_rawget(L, lua_upvalueindex(TWIN_SCOPES));
    lua_setfield(L, -2, "scope");
    push_kept(L, b, KEPT_FUTURE);
    lua_setmetatable(L, -2);
    return lua_gettop(L);
}

/* Its transaction's COMMIT waits until pgev/future has settled it. */
static void count_as_pending(lua_State *L, int future) {
    lua_getfield(L, future, "scope");
    lua_getfield(L, -1, "pending");
    lua_pushinteger(L, lua_tointeger(L, -1) + 1);
    lua_setfield(L, -3, "pending");
    lua_pop(L, 2);
}

static int start_twin(lua_State *L) {
    const handle *h = handle_route(L, handle_check(L));
    binding *b = h->b;
    bool leased = handle_is_lease(h);
    if (h->blocking || (leased && !(h->lease && h->depth)))
        return leave_to_lua(L);
    wait_check_doom(L, b); /* now nothing can raise before the method has pushed its wait */
    b->detaching = finish_future;
    int count = lua_tocfunction(L, lua_upvalueindex(TWIN_METHOD))(L);
    wait *w = b->leaving;
    luaL_checkstack(L, FINISH_STACK, NULL);
    int future = push_future(L, b, leased);
    if (count != WAIT_DETACHES) { /* it was refused */
        if (leased)
            count_as_pending(L, future);
        lua_insert(L, future - count);
        settle_in_lua(L, b, future - count, true);
        return 1;
    }
    int self = slot_of(L, w);
    save_stack(L, w, self);
    lua_pushvalue(L, self);
    lua_setfield(L, future, "call");
    lua_pushvalue(L, future);
    lua_setiuservalue(L, self, WAIT_FUTURE);
    if (leased)
        count_as_pending(L, future);
    wait_detach(L, w, self);
    return 1;
}

/* twin(in_lua, method, scopes): method is one of the module's, and makes one call. */
static int new_twin(lua_State *L) {
    luaL_argcheck(L, lua_iscfunction(L, 2), 2, "must be a C function");
    lua_settop(L, TWIN_SCOPES - 1);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_pushcclosure(L, start_twin, TWIN_SCOPES);
    return 1;
}

/* drop_call(call): stops it, and gives whether it may have been applied. */
static int drop_call(lua_State *L) {
    wait *w = lua_touserdata(L, 1);
    bool finishing = !w->detached;
    if (!finishing)
        wait_drop(L, w);
    lua_pushboolean(L, finishing || w->b->abandoned_at_risk);
    return 1;
}

/* ---- Awaiting ---- */

static int finish_await(lua_State *L, wait *w) {
    (void)w;
    int top = lua_gettop(L);
    lua_getfield(L, 1, "ok");
    if (lua_toboolean(L, -1) && !has_field(L, 1, "values")) {
        lua_getfield(L, 1, "value");
        return 2;
    }
    lua_settop(L, top);
    lua_pushvalue(L, lua_upvalueindex(IN_LUA));
    lua_pushvalue(L, 1);
    lua_call(L, 1, LUA_MULTRET);
    return lua_gettop(L) - top;
}

/* A future's function has to record what it waits for, so that a cancel can reach that too. */
static bool waits_plainly(lua_State *L, const binding *b) {
    bool in_future = wait_push_entry(L, b, KEPT_TASKS, wait_identity(L, b)) == LUA_TTABLE;
    lua_pop(L, 1);
    return !in_future && wait_can_suspend(L, b);
}

static int await(lua_State *L) {
    binding *b = binding_of(L);
    int top = lua_gettop(L);
    if (top == 1 && metatable_of(L, 1) == b->addresses[KEPT_FUTURE]) {
        if (lua_getfield(L, 1, "call") == LUA_TUSERDATA && waits_plainly(L, b))
            return signal_wait(L, b, lua_touserdata(L, 2), finish_await);
        if (has_field(L, 1, "ok"))
            return finish_await(L, NULL);
    }
    lua_settop(L, top);
    return leave_to_lua(L);
}

/* awaiter(in_lua) */
static int new_awaiter(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    lua_pushcclosure(L, await, IN_LUA);
    return 1;
}

/* set_futures(metatable, resolve, starve) */
static int set_futures(lua_State *L) {
    binding *b = binding_of(L);
    lua_settop(L, 3);
    set_kept(L, b, KEPT_STARVE);
    set_kept(L, b, KEPT_RESOLVE);
    set_kept(L, b, KEPT_FUTURE);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushcclosure(L, continue_method, 1);
    set_kept(L, b, KEPT_CONTINUE);
    return 0;
}

void futures_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"twin", new_twin},
                                         {"drop_call", drop_call},
                                         {"awaiter", new_awaiter},
                                         {"set_futures", set_futures},
                                         {0}};
    binding_add(L, functions);
}
