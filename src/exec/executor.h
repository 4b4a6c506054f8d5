/* What this layer keeps for each connection. All zeros is ready for use. */
#ifndef PGEV_EXEC_EXECUTOR_H
#define PGEV_EXEC_EXECUTOR_H

#include "exec/describe.h"
#include "exec/exclusive.h"
#include "exec/execute.h"
#include "exec/hook_turn.h"
#include "exec/inspect.h"
#include "exec/pipeline.h"

typedef struct executor {
    exclusive exclusive;
    describer describer;
    encoder encoder;
    inspector inspector;
    chain_progress chain;
    hook_turn hook_turn;
} executor;

static inline void executor_free(executor *e) {
    describer_free(&e->describer);
    encoder_free(&e->encoder);
    inspector_free(&e->inspector);
    hook_turn_free(&e->hook_turn);
}

#endif
