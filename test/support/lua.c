/* lua SCRIPT [ARG...]: an interpreter built with the project's flags, so that sanitizers see the
 * whole process. It adds the module "support.sys". */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "descriptors.h"

static char last_words[512];

static void on_alarm(int number) {
    (void)number;
    _exit(write(STDOUT_FILENO, last_words, strlen(last_words)) < 0 ? 2 : 1);
}

static int sys_watchdog(lua_State *L) {
    unsigned seconds = (unsigned)luaL_checkinteger(L, 1);
    snprintf(last_words, sizeof last_words, "%s\n", luaL_optstring(L, 2, "watchdog"));
    signal(SIGALRM, on_alarm);
    alarm(seconds);
    return 0;
}

static int sys_now(lua_State *L) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    lua_pushnumber(L, (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6);
    return 1;
}

static int sys_sleep(lua_State *L) {
    usleep((useconds_t)(luaL_checknumber(L, 1) * 1e3));
    return 0;
}

static int sys_setenv(lua_State *L) {
    const char *name = luaL_checkstring(L, 1), *value = luaL_optstring(L, 2, NULL);
    return luaL_fileresult(L, (value ? setenv(name, value, 1) : unsetenv(name)) == 0, name);
}

static int sys_descriptors(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)count_descriptors());
    return 1;
}

static int open_sys(lua_State *L) {
    static const luaL_Reg functions[] = {{"watchdog", sys_watchdog},
                                         {"now", sys_now},
                                         {"sleep", sys_sleep},
                                         {"setenv", sys_setenv},
                                         {"descriptors", sys_descriptors},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_pushinteger(L, getpid());
    lua_setfield(L, -2, "pid");
#ifdef __SANITIZE_ADDRESS__
    lua_pushboolean(L, 1);
    lua_setfield(L, -2, "sanitized");
#endif
    return 1;
}

static int add_traceback(lua_State *L) {
    luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
    return 1;
}

static int run_script(lua_State *L) {
    char **argv = lua_touserdata(L, 1);
    luaL_openlibs(L);
    luaL_requiref(L, "support.sys", open_sys, 0);
    lua_newtable(L);
    int arg = lua_gettop(L), count = 0;
    for (int i = 0; argv[i]; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, arg, i - 1);
    }
    lua_pushvalue(L, arg);
    lua_setglobal(L, "arg");
    if (luaL_loadfile(L, argv[1]) != LUA_OK)
        return lua_error(L);
    for (; argv[count + 2]; count++) {
        luaL_checkstack(L, 1, "too many arguments");
        lua_pushstring(L, argv[count + 2]);
    }
    lua_call(L, count, 0);
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: lua SCRIPT [ARG...]\n", stderr);
        return 2;
    }
    lua_State *L = luaL_newstate();
    lua_pushcfunction(L, add_traceback);
    lua_pushcfunction(L, run_script);
    lua_pushlightuserdata(L, argv);
    int status = lua_pcall(L, 1, 0, 1);
    if (status != LUA_OK)
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return status != LUA_OK;
}
