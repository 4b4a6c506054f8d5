/* A turn of the loop in which a connection's exclusive call may run the user's code. */
#ifndef PGEV_EXEC_HOOK_TURN_H
#define PGEV_EXEC_HOOK_TURN_H

#include "server/server.h"

typedef struct hook_turn {
    loop_task task;
    server *server; /* NULL until it is first used */
} hook_turn;

/* Has work run on s->call, which stays in memory meanwhile, and then resumes that call. Whatever
 * else work needs, it must read before it runs the user's code. */
void hook_turn_request(server *s, void (*work)(pgev_call *call));
void hook_turn_free(hook_turn *turn);

#endif
