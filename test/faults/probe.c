/* The Lua module faults.probe: what the fault suites need of the process itself. */
#include <ev.h>
#include <lualib.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pgev_lua.h"

size_t __sanitizer_get_current_allocated_bytes(void);

/* heap(): the bytes that malloc has handed out. */
static int probe_heap(lua_State *L) {
#ifdef __SANITIZE_ADDRESS__
    size_t bytes = __sanitizer_get_current_allocated_bytes();
#else
    struct mallinfo2 info = mallinfo2();
    size_t bytes = info.uordblks + info.hblkhd;
#endif
    lua_pushinteger(L, (lua_Integer)bytes);
    return 1;
}

/* limit("memory" | "descriptors", n): as ulimit -v and -n. Gives the limit before. */
static int probe_limit(lua_State *L) {
    static const char *const names[] = {"memory", "descriptors", NULL};
    bool memory = luaL_checkoption(L, 1, NULL, names) == 0;
    struct rlimit limit;
    getrlimit(memory ? RLIMIT_AS : RLIMIT_NOFILE, &limit);
    lua_pushinteger(L, (lua_Integer)limit.rlim_cur);
    limit.rlim_cur = (rlim_t)luaL_checkinteger(L, 2);
    if (setrlimit(memory ? RLIMIT_AS : RLIMIT_NOFILE, &limit) != 0)
        return luaL_error(L, "the limit was refused");
    return 1;
}

static int probe_fork(lua_State *L) {
    fflush(NULL);
    lua_pushinteger(L, fork());
    return 1;
}

/* wait(pid): 0 if it ended well. */
static int probe_wait(lua_State *L) {
    int status = -1;
    waitpid((pid_t)luaL_checkinteger(L, 1), &status, 0);
    lua_pushinteger(L, status);
    return 1;
}

/* readable(fd, ms) */
static int probe_readable(lua_State *L) {
    struct pollfd wanted = {.fd = (int)luaL_checkinteger(L, 1), .events = POLLIN};
    lua_pushboolean(L, poll(&wanted, 1, (int)luaL_checkinteger(L, 2)) > 0);
    return 1;
}

/* ---- Failing Lua's allocations ---- */

static struct {
    lua_Alloc allocate;
    lua_Integer before, failures;
} famine;

static void *allocate_or_fail(void *data, void *block, size_t old_size, size_t size) {
    bool grows = size > (block ? old_size : 0);
    if (grows && famine.before-- <= 0 && famine.failures-- > 0)
        return NULL;
    return famine.allocate(data, block, old_size, size);
}

/* starve(n): the nth allocation from now fails, and so does Lua's retry after collecting. */
static int probe_starve(lua_State *L) {
    void *data = NULL;
    famine.before = luaL_checkinteger(L, 1) - 1;
    famine.failures = 2;
    famine.allocate = lua_getallocf(L, &data);
    lua_setallocf(L, allocate_or_fail, data);
    return 0;
}

/* feed(): ends that, and tells whether the allocation was reached. */
static int probe_feed(lua_State *L) {
    void *data = NULL;
    lua_getallocf(L, &data);
    lua_setallocf(L, famine.allocate, data);
    lua_pushboolean(L, famine.before < 0);
    return 1;
}

/* ---- Other states ---- */

static int turn_host(lua_State *L) {
    ev_run(lua_touserdata(L, lua_upvalueindex(1)), EVRUN_ONCE);
    return 0;
}

/* in_state(code, hosted): runs code in a new state, closes that, and gives the code's result as
 * text. A hosted state is attached to a loop that outlives it, and has the global turn_host. */
static int probe_in_state(lua_State *L) {
    const char *code = luaL_checkstring(L, 1);
    struct ev_loop *host = lua_toboolean(L, 2) ? ev_loop_new(0) : NULL;
    lua_State *guest = luaL_newstate();
    luaL_openlibs(guest);
    if (host) {
        pgev_lua_attach(guest, host);
        lua_pushlightuserdata(guest, host);
        lua_pushcclosure(guest, turn_host, 1);
        lua_setglobal(guest, "turn_host");
    }
    bool raised = luaL_dostring(guest, code);
    lua_pushstring(L, luaL_tolstring(guest, -1, NULL));
    lua_close(guest);
    if (host) {
        /* A watcher that was left behind fires on freed memory, or keeps the loop alive. */
        if (ev_run(host, EVRUN_NOWAIT))
            return luaL_error(L, "the closed state keeps the host's loop alive");
        ev_verify(host);
        ev_loop_destroy(host);
    }
    return raised ? lua_error(L) : 1;
}

int luaopen_probe(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"heap", probe_heap},         {"limit", probe_limit},       {"fork", probe_fork},
        {"wait", probe_wait},         {"starve", probe_starve},     {"feed", probe_feed},
        {"readable", probe_readable}, {"in_state", probe_in_state}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
