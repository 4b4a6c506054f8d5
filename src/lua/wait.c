#include "lua/wait.h"

#include "lua/errors.h"
#include "lua/handle.h"
#include "lua/interrupt.h"

enum {
    MOST_SPARE_WAITS = 2048,
    WORK_PER_CLOCK_READ = 2048,
    RUNNER_STACK = 16
};
/* ---- Who is waiting ---- */

int wait_push_entry(lua_State *L, const binding *b, kept table, lua_State *thread) {
    push_kept(L, b, table);
    if (lua_checkstack(thread, 1)) {
        lua_pushthread(thread);
        lua_xmove(thread, L, 1);
    } else {
        lua_pushnil(L);
    }
    int type = lua_rawget(L, -2);
    lua_remove(L, -2);
    return type;
}

static bool has_entry(lua_State *L, const binding *b, kept table, lua_State *thread) {
    bool found = wait_push_entry(L, b, table, thread) != LUA_TNIL;
    lua_pop(L, 1);
    return found;
}

static lua_State *parent_of(lua_State *L, const binding *b, lua_State *thread) {
    if (!b->wraps)
        return NULL;
    wait_push_entry(L, b, KEPT_PARENTS, thread);
    lua_State *parent = lua_tothread(L, -1);
    lua_pop(L, 1);
    return parent;
}

lua_State *wait_identity(lua_State *L, const binding *b) {
    lua_State *thread = L;
    for (lua_State *parent; (parent = parent_of(L, b, thread));)
        thread = parent;
    return thread;
}

bool wait_can_suspend(lua_State *L, const binding *b) {
    if (b->detaching)
        return true;
    for (lua_State *thread = L; thread; thread = parent_of(L, b, thread))
        if (!lua_isyieldable(thread))
            return false;
    return true;
}

void wait_check_doom(lua_State *L, const binding *b) {
    if (b->dooms && has_entry(L, b, KEPT_DOOMED, wait_identity(L, b))) {
        push_error(L, b,
                   &(pgev_error){.code = PGEV_E_CANCELLED, .message = "the future was cancelled"});
        lua_error(L);
    }
}

manner wait_manner_for_loop(lua_State *L, const binding *b, const char *what) {
    wait_check_doom(L, b);
    if (!b->loop)
        raise_misuse(L, b, "%s cannot wait while the Lua state is closing", what);
    if (wait_can_suspend(L, b))
        return SUSPEND;
    if (b->hosted)
        raise_misuse(L, b,
                     "%s cannot yield here, and the host's loop is not pgev's to run: call it "
                     "from a coroutine, such as pg.spawn's",
                     what);
    if (handle_holds_suspended(L, b))
        raise_misuse(
            L, b,
            "%s cannot yield here, inside a transaction that was begun by suspending: call it from the transaction's own body",
            what);
    return RUN_LOOP;
}

bool wait_coroutine_is_closing(lua_State *L) {
    lua_Debug caller;
    return !lua_getstack(L, 1, &caller);
}

/* ---- From the loop ---- */

static void empty_ref(lua_State *L, const wait *w) {
    lua_pushboolean(L, false);
    lua_rawseti(L, LUA_REGISTRYINDEX, w->ref);
}

/* Pops a coroutine, or nil, and what it raised. */
static void report_raise(const binding *b) {
    lua_State *runner = b->runner;
    push_kept(runner, b, KEPT_DIED);
    lua_rotate(runner, -3, 1);
    if (lua_pcall(runner, 2, 0, 0) != LUA_OK)
        lua_pop(runner, 1);
}

/* Calls the function that is under one argument. */
static void call_reporting(const binding *b) {
    if (lua_pcall(b->runner, 1, 0, 0) != LUA_OK) {
        lua_pushnil(b->runner);
        lua_insert(b->runner, -2);
        report_raise(b);
    }
}

void wait_protected(binding *b, lua_CFunction f, void *data) {
    if (!lua_checkstack(b->runner, RUNNER_STACK))
        return;
    lua_pushcfunction(b->runner, f);
    lua_pushlightuserdata(b->runner, data);
    call_reporting(b);
}

/* The coroutine is on top of the runner's stack, and stays there. */
static void resume(binding *b, lua_State *thread) {
    int results;
    int status = lua_resume(thread, b->runner, 0, &results);
    if (status == LUA_YIELD || status == LUA_OK) {
        lua_pop(thread, results);
    } else {
        lua_pushvalue(b->runner, -1);
        lua_xmove(thread, b->runner, 1);
        report_raise(b);
    }
    if (status != LUA_YIELD)
        handle_release_owned(b, thread);
}

void wait_wake(wait *w) {
    binding *b = w->b;
    lua_State *thread = w->thread, *runner = b->runner;
    w->done = true;
    if (!(thread || w->detached) || !lua_checkstack(runner, RUNNER_STACK))
        return;
    lua_rawgeti(runner, LUA_REGISTRYINDEX, w->ref);
    empty_ref(runner, w);
    if (w->detached) {
        w->when_detached(w);
    } else if (w->token) {
        push_kept(runner, b, KEPT_WAKE);
        lua_pushinteger(runner, w->token);
        call_reporting(b);
    } else if (w->carried) {
        push_kept(runner, b, KEPT_CARRY);
        lua_pushvalue(runner, -2);
        call_reporting(b);
    } else {
        resume(b, thread);
    }
    lua_pop(runner, 1);
}

static void deliver(pgev_call *call, void *data) {
    (void)call;
    wait_wake(data);
}

/* ---- Ownership ---- */

static void return_scratch(wait *w) {
    if (!w->scratch)
        return;
    if (w->b->spare_scratch || !w->b->loop) {
        pgev_scratch_free(w->scratch);
    } else {
        pgev_scratch_trim(w->scratch);
        w->b->spare_scratch = w->scratch;
    }
    w->scratch = NULL;
}

pgev_scratch *wait_scratch(lua_State *L, wait *w) {
    if (!w->scratch) {
        w->scratch = w->b->spare_scratch ? w->b->spare_scratch : pgev_scratch_new();
        w->b->spare_scratch = NULL;
    }
    if (!w->scratch)
        luaL_error(L, "not enough memory");
    return w->scratch;
}

static void release(wait *w) {
    list_remove(&w->link);
    pgev_call_free(w->call);
    if (w->pause)
        pgev_call_free(w->pause);
    if (w->error)
        pgev_error_free(w->error);
    w->call = w->pause = NULL;
    w->error = NULL;
    w->thread = NULL;
    return_scratch(w);
}

/* For a caller that is leaving without its result. */
static void abandon(wait *w) {
    if (!w->call) {
        w->b->abandoned_at_risk = false;
        release(w);
        return;
    }
    pgev_call_cancel(w->call);
    const pgev_error *error = pgev_call_error(w->call);
    w->b->abandoned_at_risk = !error || error->maybe_applied;
    if (!error && w->handle) /* the rest of its transaction must not commit without it */
        handle_fail(w->handle,
                    &(pgev_error){.code = PGEV_E_CANCELLED, .message = "the call was cancelled"});
    if (!error && w->starts_copy)
        handle_abort_copy(w->handle, "its caller has left");
    release(w);
}

static int close_wait(lua_State *L) {
    wait *w = lua_touserdata(L, 1);
    binding *b = w->b;
    if (w->ref == LUA_NOREF) /* a finalizer is closing a coroutine that was garbage */
        return 0;
    if (w->detached)
        return 0;
    bool interrupted = w->thread != NULL, closing = w->thread == L && wait_coroutine_is_closing(L);
    if (interrupted)
        abandon(w);
    else
        release(w);
    if (b->spare_wait_count < MOST_SPARE_WAITS && b->loop) {
        b->spare_wait_count++;
        list_prepend(&b->spare_waits, &w->link);
        lua_settop(L, 1);
        lua_rawseti(L, LUA_REGISTRYINDEX, w->ref);
    } else {
        empty_ref(L, w);
    }
    if (closing)
        handle_release_owned(b, L);
    return 0;
}

static int collect_wait(lua_State *L) {
    wait *w = lua_touserdata(L, 1);
    if ((w->thread || w->detached) && !w->done && w->handle) /* only lua_close collects those */
        w->handle->db->dropped++;
    release(w);
    pgev_call_free(w->reserve);
    w->reserve = NULL;
    luaL_unref(L, LUA_REGISTRYINDEX, w->ref);
    w->ref = LUA_NOREF;
    return 0;
}

static wait *push_new_wait(lua_State *L, binding *b) {
    wait *w = lua_newuserdatauv(L, sizeof *w, WAIT_SETTINGS);
    *w = (wait){.b = b, .ref = LUA_NOREF};
    list_init(&w->link);
    push_kept(L, b, KEPT_WAIT);
    lua_setmetatable(L, -2);
    lua_pushboolean(L, false);
    w->ref = luaL_ref(L, LUA_REGISTRYINDEX);
    return w;
}

wait *wait_push(lua_State *L, binding *b) {
    void (*when_detached)(wait *) = b->detaching;
    b->detaching = NULL;
    wait *w;
    if (list_empty(&b->spare_waits)) {
        w = push_new_wait(L, b);
    } else {
        w = OWNER(b->spare_waits.next, wait, link);
        list_remove(&w->link);
        b->spare_wait_count--;
        lua_rawgeti(L, LUA_REGISTRYINDEX, w->ref);
        empty_ref(L, w);
    }
    *w = (wait){
        .b = b, .ref = w->ref, .reserve = w->reserve, .options = {.done = deliver, .data = w}};
    w->when_detached = when_detached;
    list_init(&w->awaiters);
    list_init(&w->link);
    lua_toclose(L, -1);
    return w;
}

void wait_detach(lua_State *L, wait *w, int index) {
    lua_pushvalue(L, index);
    lua_rawseti(L, LUA_REGISTRYINDEX, w->ref);
    w->detached = true;
}

void wait_attach(lua_State *L, wait *w, int index) {
    w->detached = false;
    lua_toclose(L, index);
}

void wait_drop(lua_State *L, wait *w) {
    abandon(w);
    empty_ref(L, w);
    w->detached = false;
}

/* ---- Waiting ---- */

/* Under a scheduler, the runtime resumes its own coroutines, and may carry the driver's. */
static void choose_resumer(lua_State *L, wait *w) {
    binding *b = w->b;
    w->token = 0;
    w->carried = false;
    if (!b->scheduled)
        return;
    if (wait_push_entry(L, b, KEPT_TASKS, L) == LUA_TNIL)
        w->token = ++b->last_token;
    else
        w->carried = b->carries && lua_toboolean(L, -1);
    lua_pop(L, 1);
}

static int park(lua_State *L, wait *w, lua_KFunction resumed) {
    binding *b = w->b;
    w->thread = L;
    if (parent_of(L, b, L)) {
        b->relayed = w; /* its pg.wrap parks the caller instead */
    } else {
        lua_pushthread(L);
        lua_rawseti(L, LUA_REGISTRYINDEX, w->ref);
        choose_resumer(L, w);
        if (w->token) {
            push_kept(L, b, KEPT_SUSPEND);
            lua_pushinteger(L, w->token);
            lua_callk(L, 1, 0, (lua_KContext)w, resumed);
            return resumed(L, LUA_OK, (lua_KContext)w);
        }
    }
    push_kept(L, b, KEPT_PENDING);
    return lua_yieldk(L, 1, (lua_KContext)w, resumed);
}

static int continue_wait(lua_State *L, int status, lua_KContext context) {
    (void)status;
    wait *w = (wait *)context; /* NOLINT(performance-no-int-to-ptr) */
    if (w->ref == LUA_NOREF)
        raise_misuse(L, w->b, "this coroutine was collected while it waited for pgev");
    if (!w->done) {
        abandon(w);
        empty_ref(L, w);
        raise_misuse(L, w->b,
                     "this coroutine was resumed by someone else while it waited for pgev, so its "
                     "call was abandoned: use pg.wrap in place of coroutine.wrap, and "
                     "pg.scheduler in a runtime that resumes its own coroutines");
    }
    w->thread = NULL;
    lua_settop(L, w->top);
    return w->finish(L, w);
}

static int suspend(lua_State *L, wait *w) {
    w->done = false;
    w->top = lua_gettop(L);
    if (w->when_detached) {
        w->b->leaving = w;
        return WAIT_DETACHES;
    }
    return park(L, w, continue_wait);
}

int wait_for(lua_State *L, wait *w, pgev_call *call, wait_finish *finish) {
    if (!call) {
        if (w->handle)
            handle_fail(w->handle, &no_memory);
        return push_failure(L, w->b, &no_memory);
    }
    w->call = call;
    w->finish = finish;
    /* A caller that retries must let the loop turn, or the cause would never pass. */
    const pgev_error *refusal = pgev_call_error(call);
    if (refusal && (w->options.lease || !pgev_code_retryable(refusal->code)))
        return finish(L, w);
    if (w->manner == SUSPEND)
        return suspend(L, w);
    interrupt_prepare(L, w->b);
    if (!pgev_call_wait(call)) {
        interrupt_check(L, w->b, call);
        raise_misuse(L, w->b, "this would wait for ever: nothing is pending that could end it");
    }
    return finish(L, w);
}

int wait_for_wake(lua_State *L, wait *w, wait_finish *finish) {
    w->finish = finish;
    return suspend(L, w);
}

bool wait_pause_is_due(wait *w, size_t work) {
    w->work += work;
    if (w->work < WORK_PER_CLOCK_READ || w->manner != SUSPEND)
        return false;
    w->work = 0;
    double now = pgev_now();
    if (w->until == 0)
        w->until = now + PGEV_SLICE_MS;
    return now >= w->until;
}

int wait_pause(lua_State *L, wait *w) {
    handle_touch(w->handle);
    return_scratch(w);
    pgev_call_free(w->pause);
    w->until = 0;
    w->pause = pgev_sleep(w->b->loop, 0, &(pgev_options){.done = deliver, .data = w});
    return w->pause ? suspend(L, w) : luaL_error(L, "not enough memory");
}

int wait_finish_plainly(lua_State *L, wait *w) {
    if (pgev_call_error(w->call))
        return push_failure(L, w->b, pgev_call_error(w->call));
    lua_pushboolean(L, true);
    return 1;
}

static int continue_relay(lua_State *L, int status, lua_KContext context) {
    (void)L, (void)status, (void)context;
    return 0;
}

/* relay(): waits for what the generator that just yielded pg.PENDING is waiting for. */
static int relay(lua_State *L) {
    binding *b = binding_of(L);
    wait *w = b->relayed;
    b->relayed = NULL;
    if (!w)
        raise_misuse(L, b, "a generator must not yield pg.PENDING");
    return park(L, w, continue_relay);
}

void wait_open(lua_State *L, binding *b) {
    static const luaL_Reg functions[] = {{"relay", relay}, {0}};
    static const luaL_Reg methods[] = {{"__close", close_wait}, {"__gc", collect_wait}, {0}};
    binding_add(L, functions);
    luaL_newlib(L, methods);
    set_kept(L, b, KEPT_WAIT);
}
