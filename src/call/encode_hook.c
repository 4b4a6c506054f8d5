#include "call/encode_hook.h"

#include "base/error.h"

static char *ask(void *data, const char *key, const pgev_value *value, bool *failed) {
    const context *ctx = data;
    /* Once a hook has freed the pool, the hooks' data may be gone too. */
    if (!context_has_other_owners(ctx) || !ctx->hooks.encode)
        return NULL;
    return ctx->hooks.encode(ctx->hooks.data, key, value, failed);
}

translation encode_hook_translation(context *ctx) {
    return (translation){.hook = ask, .data = ctx};
}

static types *types_for(const pgev_call *call) {
    return call->known ? call->known : call->context->known;
}

bool encode_hook_is_due(const pgev_call *call, size_t index) {
    const part *p = &call->parts[index];
    if (!call->context->config->rules.encodes || p->translated || !p->stmt->types)
        return false;
    bool due = false;
    for (size_t i = 0; i < p->given; i++) {
        const type *t = types_find(types_for(call), p->stmt->types[i]);
        if (!t)
            return false;
        due |= type_needs_translation(t);
    }
    return due;
}

static void translate_part(pgev_call *call, part *p) {
    /* A blocking call from the hook may move this one on, and give it another statement. */
    stmt *st = stmt_retain(p->stmt);
    types *known = types_retain(types_for(call));
    translation made = encode_hook_translation(call->context);
    const pgev_value *value = p->params;
    for (size_t i = 0; i < p->given; i++)
        value = translate_value(&made, types_find(known, st->types[i]), value);
    if (p->stmt != st || call_is_done(call))
        translation_free(&made);
    else if (!part_keep_translation(p, &made))
        call_force_error(call, error_no_memory());
    types_release(known);
    stmt_release(st);
}

void encode_hook_run(pgev_call *call, size_t first, size_t end) {
    context *ctx = context_retain(call->context);
    double until = pgev_now() + PGEV_SLICE_MS;
    for (size_t i = first; i < end && !call_is_done(call) && (i == first || pgev_now() < until);
         i++)
        if (encode_hook_is_due(call, i))
            translate_part(call, &call->parts[i]);
    context_release(ctx);
}
