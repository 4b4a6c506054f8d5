#include "lua/signal.h"

/* One call wakes all the coroutines that are due, where a call each would double a future's cost.
 * It is the reserve of the first in line, so no other in the line lacks one. */
static void schedule(binding *b) {
    if (b->waking || list_empty(&b->fired))
        return;
    wait *first = OWNER(b->fired.next, wait, link);
    b->waking = first->reserve;
    first->reserve = NULL;
    pgev_wake(b->waking);
}

static void wake_fired(pgev_call *call, void *data) {
    binding *b = data;
    pgev_call_free(call);
    b->waking = NULL;
    for (double end = pgev_now() + PGEV_SLICE_MS; !list_empty(&b->fired);) {
        wait *w = OWNER(list_pop(&b->fired), wait, link);
        schedule(b); /* first, since this one may run the loop again */
        wait_wake(w);
        if (pgev_now() > end)
            return;
    }
}

int signal_wait(lua_State *L, binding *b, list *signal, wait_finish *finish) {
    manner how = wait_manner_for_loop(L, b, "await");
    wait *w = wait_push(L, b);
    w->manner = how;
    if (how != SUSPEND)
        w->call = pgev_sleep(b->loop, PGEV_NO_LIMIT, &w->options);
    else if (!w->reserve)
        w->reserve =
            pgev_sleep(b->loop, PGEV_NO_LIMIT, &(pgev_options){.done = wake_fired, .data = b});
    if (!(how == SUSPEND ? w->reserve : w->call))
        return luaL_error(L, "not enough memory");
    list_append(signal, &w->link);
    return w->call ? wait_for(L, w, w->call, finish) : wait_for_wake(L, w, finish);
}

void signal_fire(binding *b, list *signal) {
    while (!list_empty(signal)) {
        wait *w = OWNER(list_pop(signal), wait, link);
        if (w->call)
            pgev_wake(w->call);
        else
            list_append(&b->fired, &w->link);
    }
    schedule(b);
}

void signal_fire_from_loop(binding *b, list *signal) {
    if (list_empty(signal) || OWNER(signal->next, wait, link)->call) {
        signal_fire(b, signal);
        return;
    }
    wait *first = OWNER(list_pop(signal), wait, link);
    signal_fire(b, signal);
    wait_wake(first);
}
