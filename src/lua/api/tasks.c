/* The loop, timers and signals, from which the Lua half builds tasks and futures. */
#include <errno.h>
#include <string.h>

#include "lua/errors.h"
#include "lua/handle.h"
#include "lua/interrupt.h"
#include "lua/signal.h"

static int finish_silently(lua_State *L, wait *w) {
    (void)L, (void)w;
    return 0;
}

static double check_ms(lua_State *L, int index, const char *what) {
    if (lua_type(L, index) != LUA_TNUMBER || !(lua_tonumber(L, index) >= 0))
        raise_misuse(L, binding_of(L), "%s needs a number of milliseconds, 0 or more", what);
    return lua_tonumber(L, index);
}

static int sleep_for(lua_State *L) {
    binding *b = binding_of(L);
    double ms = check_ms(L, 1, "pg.sleep");
    manner how = wait_manner_for_loop(L, b, "pg.sleep");
    wait *w = wait_push(L, b);
    w->manner = how;
    pgev_call *call = pgev_sleep(b->loop, ms, &w->options);
    return call ? wait_for(L, w, call, finish_silently) : luaL_error(L, "not enough memory");
}

/* pause(handle, ms): a sleep that waits as the handle's calls do. */
static int pause_like(lua_State *L) {
    handle *h = handle_check(L);
    double ms = check_ms(L, 2, "pause");
    handle_touch(h);
    wait *w = handle_wait(L, h);
    return w ? wait_for(L, w, pgev_sleep(w->b->loop, ms, &w->options), finish_silently) : 0;
}

static int now(lua_State *L) {
    lua_pushnumber(L, pgev_now());
    return 1;
}

/* ---- Signals ---- */

static int new_signal(lua_State *L) {
    list_init(lua_newuserdatauv(L, sizeof(list), 0));
    return 1;
}

static int await_signal(lua_State *L) {
    return signal_wait(L, binding_of(L), lua_touserdata(L, 1), finish_silently);
}

static int count_waiters(lua_State *L) {
    lua_Integer count = 0;
    list *waiters = lua_touserdata(L, 1);
    LIST_EACH (node, waiters)
        count++;
    lua_pushinteger(L, count);
    return 1;
}

static int fire_signal(lua_State *L) {
    signal_fire(binding_of(L), lua_touserdata(L, 1));
    return 0;
}

/* ---- The loop ---- */

static pgev_loop *own_loop(lua_State *L, const char *what) {
    const binding *b = binding_of(L);
    if (b->hosted || !b->loop)
        raise_misuse(L, b, "%s is forbidden here: the host runs this state's loop", what);
    return b->loop;
}

static int check_own_loop(lua_State *L) {
    own_loop(L, lua_tostring(L, 1));
    return 0;
}

static int run(lua_State *L) {
    interrupt_prepare(L, binding_of(L));
    pgev_loop_run(own_loop(L, "pg.run"));
    return 0;
}

static int stop(lua_State *L) {
    pgev_loop_stop(own_loop(L, "pg.stop"));
    return 0;
}

static int step(lua_State *L) {
    lua_pushboolean(L, pgev_loop_step(own_loop(L, "pg.step")));
    return 1;
}

static int descriptor(lua_State *L) {
    int fd = pgev_loop_fd(own_loop(L, "pg.fd"));
    if (fd < 0)
        return luaL_error(L, "pg.fd: %s", strerrordesc_np(errno));
    lua_pushinteger(L, fd);
    return 1;
}

static int readable_descriptor(lua_State *L) {
    int fd = pgev_loop_read_fd(own_loop(L, "pgev.skynet"));
    if (fd < 0)
        return luaL_error(L,
                          "pgev's wake-up needs Linux AIO, which failed: %s. It takes Linux 4.18, "
                          "a sandbox that allows io_setup, io_submit and io_getevents, and room "
                          "under the sysctl fs.aio-max-nr",
                          strerrordesc_np(errno));
    lua_pushinteger(L, fd);
    return 1;
}

/* ---- Coroutines ---- */

/* The chunk name of the caller, for states that have no debug library. */
static int source(lua_State *L) {
    lua_Debug frame;
    if (!lua_getstack(L, 1, &frame) || !lua_getinfo(L, "S", &frame))
        return 0;
    lua_pushstring(L, frame.source);
    return 1;
}

static int can_suspend(lua_State *L) {
    lua_pushboolean(L, wait_can_suspend(L, binding_of(L)));
    return 1;
}

/* The coroutine that the caller counts as. */
static int identity(lua_State *L) {
    lua_State *thread = wait_identity(L, binding_of(L));
    lua_pushthread(thread);
    lua_xmove(thread, L, 1);
    return 1;
}

/* set_scheduler(suspend?, wake?, carry?) */
static int set_scheduler(lua_State *L) {
    binding *b = binding_of(L);
    lua_settop(L, 3);
    b->scheduled = lua_isfunction(L, 1);
    b->carries = lua_isfunction(L, 3);
    /* Old functions stay, for the coroutines that were suspended under them. */
    if (b->carries)
        set_kept(L, b, KEPT_CARRY);
    lua_settop(L, 2);
    if (b->scheduled) {
        set_kept(L, b, KEPT_WAKE);
        set_kept(L, b, KEPT_SUSPEND);
    }
    return 0;
}

static int set_died(lua_State *L) {
    lua_settop(L, 1);
    set_kept(L, binding_of(L), KEPT_DIED);
    return 0;
}

static int use_wraps(lua_State *L) {
    binding_of(L)->wraps = true;
    return 0;
}

/* doom(coroutine): its waits raise from now on. */
static int doom(lua_State *L) {
    binding *b = binding_of(L);
    b->dooms = true;
    push_kept(L, b, KEPT_DOOMED);
    lua_pushvalue(L, 1);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    return 0;
}

/* release_owned(coroutine): rolls back the transactions that it left open. */
static int release_owned(lua_State *L) {
    handle_release_owned(binding_of(L), lua_tothread(L, 1));
    return 0;
}

/* Whether the call that was last abandoned may have committed. Asking forgets the answer. */
static int abandoned_at_risk(lua_State *L) {
    binding *b = binding_of(L);
    lua_pushboolean(L, b->abandoned_at_risk);
    b->abandoned_at_risk = true;
    return 1;
}

void tasks_open(lua_State *L, binding *b) {
    static const luaL_Reg functions[] = {{"sleep", sleep_for},
                                         {"pause", pause_like},
                                         {"now", now},
                                         {"signal", new_signal},
                                         {"await", await_signal},
                                         {"fire", fire_signal},
                                         {"count_waiters", count_waiters},
                                         {"check_own_loop", check_own_loop},
                                         {"run", run},
                                         {"stop", stop},
                                         {"step", step},
                                         {"fd", descriptor},
                                         {"read_fd", readable_descriptor},
                                         {"source", source},
                                         {"can_suspend", can_suspend},
                                         {"identity", identity},
                                         {"set_scheduler", set_scheduler},
                                         {"set_died", set_died},
                                         {"use_wraps", use_wraps},
                                         {"doom", doom},
                                         {"release_owned", release_owned},
                                         {"abandoned_at_risk", abandoned_at_risk},
                                         {0}};
    binding_add(L, functions);
    push_kept(L, b, KEPT_PARENTS);
    lua_setfield(L, -2, "parents");
    push_kept(L, b, KEPT_DELEGATES);
    lua_setfield(L, -2, "delegates");
    push_kept(L, b, KEPT_TASKS);
    lua_setfield(L, -2, "tasks");
    lua_pushboolean(L, b->hosted);
    lua_setfield(L, -2, "hosted");
}
