#include "exec/hook_turn.h"

#include "exec/executor.h"

static void take_turn(loop_task *task) {
    server *s = OWNER(task, hook_turn, task)->server;
    pgev_call *call = s->call;
    if (!call || !call->hook_work || call->in_hook || call_is_done(call))
        return;
    context *ctx = context_retain(s->context);
    call_run_hook_work(call);
    if (call->server && context_has_other_owners(ctx))
        server_resume_soon(call->server);
    call_collect(call);
    context_release(ctx);
}

void hook_turn_request(server *s, void (*work)(pgev_call *call)) {
    hook_turn *turn = &s->executor->hook_turn;
    if (!turn->server)
        loop_task_init(&turn->task, take_turn);
    turn->server = s;
    call_set_hook_work(s->call, work);
    loop_defer(s->loop, &turn->task);
}

void hook_turn_free(hook_turn *turn) {
    if (turn->server)
        loop_task_stop(&turn->task);
}
