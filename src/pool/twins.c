#include "pool/twins.h"

#include "call/encode_hook.h"

bool twins_are_possible(const candidate *c) {
    const pgev_call *call = c->call;
    return c->trusts && call->count == 1 && call->kind->shares &&
           stmt_class_of(call->parts[0].stmt) == CLASS_PLAIN_READ &&
           !(call->flags & (PGEV_AS_TEXT | PGEV_UNPREPARED | PGEV_ALONE)) &&
           !(call->lessons & (CALL_ALONE | CALL_UNMERGED)) && !encode_hook_is_due(call, 0);
}

pgev_call **twins_find_leader(leaders *all, const pgev_call *call) {
    const size_t places = sizeof all->hashes / sizeof *all->hashes;
    unsigned hash = part_hash(call->parts) + (call->settings ? call->settings->hash : 0);
    size_t at = hash % places;
    while (all->calls[at] &&
           (all->hashes[at] != hash || !part_equals(all->calls[at]->parts, call->parts) ||
            !call_settings_equal(all->calls[at]->settings, call->settings)))
        at = (at + 1) % places;
    all->hashes[at] = hash;
    return &all->calls[at];
}
