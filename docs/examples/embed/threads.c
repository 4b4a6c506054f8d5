/* Four threads, each with its own loop, Lua state and pool. Run it in this folder.
 *     cc -pthread threads.c $(pkg-config --cflags --libs pgev lua5.4) */
#include <ev.h>
#include <lualib.h>
#include <pgev_lua.h>
#include <pthread.h>
#include <stdio.h>

enum {
    THREADS = 4
};

static void *run(void *failed) {
    struct ev_loop *loop = ev_loop_new(EVFLAG_AUTO);
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    pgev_lua_attach(L, loop);
    *(bool *)failed = luaL_dostring(L, "require('pgev').spawn(require 'workload')");
    if (*(bool *)failed)
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    ev_run(loop, 0);
    lua_close(L);
    ev_loop_destroy(loop);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    bool failed[THREADS], any_failed = false;
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, run, &failed[i]) != 0)
            return 1;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        any_failed |= failed[i];
    }
    return any_failed;
}
