#include "lua/caller.h"

#include <stdio.h>
#include <string.h>

#include "lua/errors.h"

void caller_note(lua_State *L, wait *w) {
    lua_Debug frame;
    if (find_caller(L, w->b, &frame))
        (void)snprintf(w->where, sizeof w->where, "%s:%d", frame.short_src, frame.currentline);
}

/* The engine copies the label as it makes the call, so all calls can share one buffer. */
void caller_label(lua_State *L, wait *w) {
    const char *tag = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
    int size = tag ? (int)strnlen(tag, LONGEST_LOGGED_TAG) : 0;
    while (size > 0 && (tag[size] & 0xC0) == 0x80) /* not half of a character */
        size--;
    (void)snprintf(w->b->label, sizeof w->b->label, "%s%s%s%s%.*s", *w->where ? "at " : "",
                   w->where, *w->where && tag ? ", " : "", tag ? "tag " : "", size, tag ? tag : "");
    w->options.label = *w->b->label ? w->b->label : NULL;
}
