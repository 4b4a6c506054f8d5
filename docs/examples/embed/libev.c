/* A C program with a libev loop and watchers of its own. Run it in this folder.
 *     cc libev.c $(pkg-config --cflags --libs pgev lua5.4) */
#include <ev.h>
#include <lualib.h>
#include <pgev_lua.h>
#include <stdio.h>

static void on_tick(struct ev_loop *loop, ev_timer *timer, int events) {
    (void)loop, (void)events;
    ++*(int *)timer->data;
}

int main(void) {
    struct ev_loop *loop = ev_loop_new(EVFLAG_AUTO);
    int ticks = 0;
    ev_timer tick = {.data = &ticks};
    ev_timer_init(&tick, on_tick, 0.05, 0.05);
    ev_timer_start(loop, &tick);
    ev_unref(loop); /* so that the loop ends with the workload */

    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    pgev_lua_attach(L, loop);
    int failed = luaL_dostring(L, "require('pgev').spawn(require 'workload')");
    if (failed)
        fprintf(stderr, "%s\n", lua_tostring(L, -1));

    ev_run(loop, 0);
    printf("the host's timer fired %d times\n", ticks);

    lua_close(L); /* before its loop */
    ev_loop_destroy(loop);
    return failed;
}
