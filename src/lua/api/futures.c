/* The commonest future, one call on a pool, from its start to its await. Whatever else may happen
 * to it is left to pgev/future, whose fields these are. */
#include "lua/handle.h"
#include "lua/signal.h"

enum {
    MOST_SPARE_WORKERS = 2048,
    FUTURE_FIELDS = 4
};

/* A coroutine that makes one call after another. It runs none of the user's code, so no scheduler
 * needs to know of it. */
typedef struct worker {
    list signal; /* first, so that a worker is its future's signal too */
    binding *b;
    lua_State *thread;
} worker;

/* A worker's user values. */
enum {
    WORKER_THREAD = 1,
    NEXT_SPARE
};

/* The slots of its coroutine's stack. The method's results take the method's place. */
enum {
    FUTURE = 1,
    WORKER,
    METHOD
};

/* ---- Workers ---- */

static worker *push_new_worker(lua_State *L, binding *b) {
    worker *self = lua_newuserdatauv(L, sizeof *self, NEXT_SPARE);
    *self = (worker){.b = b, .thread = lua_newthread(L)};
    list_init(&self->signal);
    push_kept(L, b, KEPT_TASKS);
    lua_pushvalue(L, -2);
    lua_pushboolean(L, false);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    lua_setiuservalue(L, -2, WORKER_THREAD);
    return self;
}

static worker *push_worker(lua_State *L, binding *b) {
    if (b->spare_worker_count == 0)
        return push_new_worker(L, b);
    b->spare_worker_count--;
    push_kept(L, b, KEPT_SPARE_WORKER);
    lua_getiuservalue(L, -1, NEXT_SPARE);
    set_kept(L, b, KEPT_SPARE_WORKER);
    return lua_touserdata(L, -1);
}

static void keep_worker(lua_State *L, binding *b) {
    if (b->spare_worker_count == MOST_SPARE_WORKERS)
        return;
    b->spare_worker_count++;
    push_kept(L, b, KEPT_SPARE_WORKER);
    lua_setiuservalue(L, WORKER, NEXT_SPARE);
    lua_pushvalue(L, WORKER);
    set_kept(L, b, KEPT_SPARE_WORKER);
}

/* ---- Settling ---- */

static bool has_field(lua_State *L, const char *name) {
    bool found = lua_getfield(L, FUTURE, name) != LUA_TNIL;
    lua_pop(L, 1);
    return found;
}

/* For one good value that no other future follows. The future has room for these fields. */
static bool settle_plainly(lua_State *L, worker *self) {
    if (lua_gettop(L) != METHOD + 1 || !lua_toboolean(L, METHOD) || has_field(L, "reactions"))
        return false;
    signal_fire(self->b, &self->signal);
    lua_setfield(L, FUTURE, "value");
    lua_setfield(L, FUTURE, "ok");
    lua_pushnil(L);
    lua_setfield(L, FUTURE, "worker");
    return true;
}

static void settle_in_lua(lua_State *L, const binding *b, bool returned) {
    push_kept(L, b, KEPT_RESOLVE);
    lua_pushvalue(L, FUTURE);
    lua_pushboolean(L, returned);
    lua_rotate(L, METHOD, 3);
    if (lua_pcall(L, lua_gettop(L) - METHOD, 0, 0) != LUA_OK) {
        push_kept(L, b, KEPT_STARVE);
        lua_pushvalue(L, FUTURE);
        lua_call(L, 1, 0);
    }
}

static int end_work(lua_State *L, int status, lua_KContext context) {
    (void)context;
    worker *self = lua_touserdata(L, WORKER);
    bool returned = status == LUA_OK || status == LUA_YIELD;
    if (has_field(L, "ok")) /* a hook cancelled it, which spoils this coroutine */
        return 0;
    if (!returned || !settle_plainly(L, self))
        settle_in_lua(L, self->b, returned);
    keep_worker(L, self->b);
    return 0;
}

static int work(lua_State *L) {
    return end_work(L, lua_pcallk(L, lua_gettop(L) - METHOD, LUA_MULTRET, 0, 0, end_work), 0);
}

/* ---- Twins ---- */

/* Upvalues, after the binding. */
enum {
    IN_LUA = 2, /* the same function, for every other case */
    TWIN_METHOD,
    TWIN_SCOPES,
    TWIN_SETTLED_AT_ONCE
};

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

static void push_future(lua_State *L, const binding *b) {
    lua_createtable(L, 0, FUTURE_FIELDS);
    lua_pushvalue(L, 1);
    lua_rawget(L, lua_upvalueindex(TWIN_SCOPES));
    lua_setfield(L, -2, "scope");
    push_kept(L, b, KEPT_FUTURE);
    lua_setmetatable(L, -2);
}

static int start_twin(lua_State *L) {
    const handle *db = handle_check(L);
    if (!handle_is_pool(db) || db->blocking || handle_transaction(L, db))
        return leave_to_lua(L);
    int arguments = lua_gettop(L), future = arguments + 1, results;
    push_future(L, db->b);
    lua_State *thread = push_worker(L, db->b)->thread;
    if (!lua_checkstack(thread, METHOD + 1 + arguments))
        return luaL_error(L, "not enough memory");
    lua_pushvalue(L, -1);
    lua_setfield(L, future, "worker");

    lua_pushvalue(L, future);
    lua_pushvalue(L, future + 1);
    lua_pushvalue(L, lua_upvalueindex(TWIN_METHOD));
    lua_pushcfunction(thread, work);
    lua_xmove(L, thread, METHOD);
    for (int i = 1; i <= arguments; i++) {
        lua_pushvalue(L, i);
        lua_xmove(L, thread, 1);
    }
    int status = lua_resume(thread, L, METHOD + arguments, &results);
    if (status == LUA_YIELD) {
        lua_pop(thread, results);
        lua_settop(L, future);
        return 1;
    }
    if (status != LUA_OK) { /* it could not even begin */
        lua_xmove(thread, L, 1);
        return lua_error(L);
    }
    lua_pushvalue(L, lua_upvalueindex(TWIN_SETTLED_AT_ONCE));
    lua_pushvalue(L, future);
    lua_call(L, 1, 1);
    return 1;
}

/* twin(in_lua, method, scopes, settled_at_once) */
static int new_twin(lua_State *L) {
    lua_settop(L, TWIN_SETTLED_AT_ONCE - 1);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_pushcclosure(L, start_twin, TWIN_SETTLED_AT_ONCE);
    return 1;
}

/* worker_thread(worker) */
static int worker_thread(lua_State *L) {
    lua_getiuservalue(L, 1, WORKER_THREAD);
    return 1;
}

/* ---- Awaiting ---- */

static int finish_await(lua_State *L, wait *w) {
    (void)w;
    int top = lua_gettop(L);
    lua_getfield(L, FUTURE, "ok");
    if (lua_toboolean(L, -1) && !has_field(L, "values")) {
        lua_getfield(L, FUTURE, "value");
        return 2;
    }
    lua_settop(L, top);
    lua_pushvalue(L, lua_upvalueindex(IN_LUA));
    lua_pushvalue(L, FUTURE);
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
    if (top == 1 && metatable_of(L, FUTURE) == b->addresses[KEPT_FUTURE]) {
        if (lua_getfield(L, FUTURE, "worker") == LUA_TUSERDATA && waits_plainly(L, b))
            return signal_wait(L, b, lua_touserdata(L, 2), finish_await);
        if (has_field(L, "ok"))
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
    return 0;
}

void futures_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"twin", new_twin},
                                         {"worker_thread", worker_thread},
                                         {"awaiter", new_awaiter},
                                         {"set_futures", set_futures},
                                         {0}};
    binding_add(L, functions);
}
