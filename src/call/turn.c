#include "call/turn.h"

#include "base/error.h"

struct turn {
    UT_hash_handle hh;
    turns *all; /* NULL once the pool has gone */
    queue waiting;
    bool needs_loop; /* some holder cannot finish while a caller blocks */
    char key[];
};

static turn *add(turns *all, const void *key, size_t size) {
    turn *t = malloc(sizeof *t + size);
    if (!t)
        return NULL;
    *t = (turn){.all = all};
    queue_init(&t->waiting);
    memcpy(t->key, key, size);
    HASH_ADD_KEYPTR(hh, all->by_key, t->key, size, t);
    if (t->hh.tbl)
        return t;
    free(t);
    return NULL;
}

pgev_error *turn_take(turns *all, pgev_call *call, bool blocking) {
    turn *t;
    HASH_FIND(hh, all->by_key, call->order_key, call->order_key_size, t);
    if (t && blocking && t->needs_loop)
        return error_new(PGEV_E_POOL_EXHAUSTED,
                         "an earlier call with this order_key cannot finish while this one blocks");
    if (t)
        queue_push(&t->waiting, call);
    else if ((t = add(all, call->order_key, call->order_key_size)))
        call_give_turn(call, t);
    else
        return error_no_memory();
    t->needs_loop |= !blocking;
    return NULL;
}

void turn_note_leased(turn *t) {
    t->needs_loop = true;
}

void turn_pass(turn *t) {
    pgev_call *next = t ? call_first(&t->waiting.calls) : NULL;
    if (next) {
        queue_leave(next);
        call_give_turn(next, t);
        next->owner->requeue(next);
        return;
    }
    if (t && t->all)
        HASH_DELETE(hh, t->all->by_key, t);
    free(t);
}

void turns_fail_waiters(turns *all, const pgev_error *why) {
    for (turn *t = all->by_key; t; t = t->hh.next)
        queue_fail(&t->waiting, why);
}

void turns_free(turns *all) {
    for (turn *t = all->by_key; t; t = t->hh.next)
        t->all = NULL;
    HASH_CLEAR(hh, all->by_key);
}
