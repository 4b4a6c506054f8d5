#include "lua/splice.h"

#include <stdio.h>
#include <string.h>

#include "lua/errors.h"
#include "lua/fragments.h"
#include "lua/params.h"

typedef struct frame {
    const fragment *fragment;
    size_t base;         /* how many values are bound before its own */
    size_t next, copied; /* of its placeholders; of its text */
} frame;

typedef struct joiner {
    char *start, *end;
    bool escapes; /* a literal ? is written twice */
    const pgev_value **bound;
} joiner;

/* A space keeps two pieces from making one token, as - and -1 would make a comment. */
static void separate(joiner *j, const char *next) {
    if (j->end == j->start || strchr(" \n(),", j->end[-1]) || strchr(" \n(),", *next))
        return;
    bool qualifies = (j->end[-1] == '"' && *next == '.') || (j->end[-1] == '.' && *next == '"');
    if (!qualifies && strncmp(next, "::", 2) != 0)
        *j->end++ = ' ';
}

/* Adds the text up to the next parameter, and gives that, or NULL at the end. */
static const slot *add_text(joiner *j, frame *at) {
    const pgev_template *template = at->fragment->template;
    separate(j, template->text + at->copied);
    while (at->next < template->count) {
        const pgev_placeholder *next = &template->placeholders[at->next++];
        j->end = mempcpy(j->end, template->text + at->copied, next->offset - at->copied);
        at->copied = next->offset + next->size;
        if (next->number)
            return &at->fragment->slots[next->number - 1];
        j->end = mempcpy(j->end, "???\?", j->escapes ? 2 * next->size : next->size);
    }
    j->end = stpcpy(j->end, template->text + at->copied);
    return NULL;
}

/* Pushes the text, and the block that holds j->bound. */
static void join(lua_State *L, const fragment *root, joiner *j) {
    size_t frames = (root->depth + 1) * sizeof(frame), bound = root->bound * sizeof(pgev_value *);
    frame *stack = lua_newuserdatauv(L, frames + bound + root->text_bytes + 1, 0), *at = stack;
    j->bound = memset((char *)stack + frames, 0, bound);
    j->start = j->end = (char *)stack + frames + bound;
    *at = (frame){.fragment = root};
    for (;;) {
        const slot *s = add_text(j, at);
        if (!s && at == stack)
            break;
        if (!s) {
            at--;
        } else if (s->child) {
            at[1] = (frame){.fragment = s->child, .base = at->base + s->offset};
            at++;
        } else {
            separate(j, "$");
            j->end += snprintf(j->end, PLACEHOLDER_BYTES, "$%zu", at->base + s->offset + 1);
            j->bound[at->base + s->offset] = s->value;
        }
    }
    lua_pushlstring(L, j->start, (size_t)(j->end - j->start));
    lua_insert(L, -2);
}

/* Gives the list of the values: in out or, with none, in a block in the place of the one on top. */
static const pgev_value *gather(lua_State *L, const fragment *root, const joiner *j, values *out) {
    if (out && !values_reserve(out, root->values + 1))
        luaL_error(L, "not enough memory");
    pgev_value *run = out ? out->items : lua_newuserdatauv(L, (root->values + 1) * sizeof *run, 0);
    pgev_value *end = run;
    *end++ = pgev_list((uint32_t)root->bound);
    for (size_t i = 0; i < root->bound; i++) {
        const pgev_value null = pgev_null(), *value = j->bound[i] ? j->bound[i] : &null;
        end = mempcpy(end, value, (size_t)(pgev_value_next(value) - value) * sizeof *value);
    }
    if (!out)
        lua_remove(L, -2);
    return run;
}

pgev_statement splice(lua_State *L, bool sent_at_once) {
    const fragment *f = lua_touserdata(L, -1);
    if (f->nests && !f->fault) {
        /* The engine sends SQL with a $n as it is, and reads any other for placeholders. */
        joiner j = {.escapes = f->bound == 0};
        join(L, f, &j);
        const char *sql = lua_tostring(L, -2);
        return (pgev_statement){
            sql, gather(L, f, &j, sent_at_once ? params_begin(binding_of(L)) : NULL)};
    }
    lua_getiuservalue(L, -1, FRAGMENT_SOURCE);
    pgev_value *fault = lua_newuserdatauv(L, sizeof *fault, 0);
    if (f->nests)
        *fault = params_unfit(f->fault);
    return (pgev_statement){lua_tostring(L, -2), f->nests ? fault : f->params};
}

void splice_verbatim(lua_State *L, int index) {
    const fragment *f = lua_touserdata(L, index);
    index = lua_absindex(L, index);
    if (f->fault)
        raise_misuse(L, binding_of(L), "%s", f->fault);
    if (f->bound)
        raise_misuse(L, binding_of(L),
                     "this fragment has parameters, and a script or a COPY can take none");
    join(L, f, &(joiner){0});
    lua_pop(L, 1);
    lua_replace(L, index);
}

const char *splice_text(lua_State *L) {
    const fragment *f = lua_touserdata(L, -1);
    splice(L, false);
    lua_pop(L, 1);
    return f->nests ? f->fault : NULL;
}

static int show(lua_State *L) {
    luaL_checkudata(L, 1, FRAGMENT_TYPE);
    lua_settop(L, 1);
    splice_text(L);
    return 1;
}

void splice_open(lua_State *L) {
    luaL_getmetatable(L, FRAGMENT_TYPE);
    lua_pushcfunction(L, show);
    lua_setfield(L, -2, "__tostring");
    lua_pop(L, 1);
}
