#include "statement/scope.h"

#include <stdlib.h>

scope *scope_new(call_settings *settings, uint64_t id) {
    scope *s = malloc(sizeof *s);
    if (!s)
        return NULL;
    *s = (scope){.references = 1, .id = id, .settings = call_settings_retain(settings)};
    list_init(&s->link);
    mirror_init(&s->mirror);
    return s;
}

scope *scope_retain(scope *s) {
    s->references++;
    return s;
}

void scope_release(scope *s) {
    if (!s || --s->references > 0)
        return;
    mirror_clear(&s->mirror);
    call_settings_release(s->settings);
    free(s);
}

void scope_note_unreadable(scope *s) {
    s->unreadable = true;
    list_remove(&s->link);
}

void scope_forget_catalog(scope *s) {
    mirror_clear(&s->mirror);
    s->unreadable = false;
}
