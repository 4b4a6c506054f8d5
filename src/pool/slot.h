/* A place for one connection, from its dial to its close, and the calls that are on it. */
#ifndef PGEV_POOL_SLOT_H
#define PGEV_POOL_SLOT_H

#include "conn/cancel.h"
#include "conn/conn.h"
#include "pool/connector.h"
#include "pool/copy.h"
#include "pool/session.h"
#include "pool/solo.h"

typedef enum slot_state {
    SLOT_CLOSED,
    SLOT_CONNECTING,
    SLOT_IDLE,
    SLOT_BUSY,
    SLOT_STATES
} slot_state;

struct slot {
    lane *lane;
    list link;
    slot_state state;
    connector connector;
    conn conn;
    wire wire;
    session session;

    list calls;      /* in the order sent */
    size_t awaited;  /* those whose callers still wait */
    pgev_call *call; /* the one that has it to itself */
    solo solo;
    copy copy;
    buf encoded, arguments, unknown_types;
    loop_task slice;

    pgev_lease *lease; /* the outermost */
    int undo_depth;    /* the level that must be rolled back before anything else; 0 for none */
    bool unended;      /* the last COMMIT failed, perhaps before it began */
    bool barrier;      /* nothing may be sent until all is answered */

    bool guarded, shared; /* shared: it carries trips */
    bool tidying;         /* it will soon be idle */
    bool retiring;

    cancel *cancel;
    loop_timer watchdog, expiry;
    bool holds_loop;
    double heard, heard_before; /* when its last two segments ended */
    double used, give_up_at, cancel_after, retire_at, idle_limit;
};

void slot_init(slot *s, lane *l);
void slot_connect(slot *s);
void slot_move(slot *s, slot_state to);
/* Does whatever is due after a change: the lease's next call, a cancel, a reset, or the return to
 * the pool. Nothing that it calls may call it. */
void slot_review(slot *s);
void slot_ping(slot *s);
/* Fails its calls and its lease with why. Safe when closed. */
void slot_close(slot *s, const pgev_error *why);

void slot_attach(slot *s, pgev_call *call);
/* Detaches it with this outcome, which is dropped if its caller has left. Takes error. */
void slot_conclude(pgev_call *call, pgev_error *error);
/* Fails a call from a step_reader, and has the rest of its work stopped. Takes error. */
void slot_fail_early(pgev_call *call, pgev_error *error);
/* Detaches it, to start again. */
void slot_requeue(pgev_call *call);

#endif
