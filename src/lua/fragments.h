/* Fragments: pieces of SQL that hold a copy of their parameters, and may hold other fragments. */
#ifndef PGEV_LUA_FRAGMENTS_H
#define PGEV_LUA_FRAGMENTS_H

#include "lua/binding.h"

enum {
    PLACEHOLDER_BYTES = 8 /* $65535, with a space on each side */
};

/* User values of a fragment. */
enum {
    FRAGMENT_SOURCE = 1,
    FRAGMENT_TEMPLATE,
    FRAGMENT_CHILDREN,
    FRAGMENT_BORROWED,
    FRAGMENT_FAULT
};

typedef struct fragment fragment;

/* One parameter: a value, a fragment, or with neither NULL. */
typedef struct slot {
    const pgev_value *value;
    const fragment *child;
    size_t offset; /* how many values the earlier ones bind */
} slot;

struct fragment {
    const pgev_template *template;
    const pgev_value *params; /* as they were given; NULL if they were not */
    const char *fault;        /* why it cannot be spliced */
    bool nests;               /* else it is sent as it was written, and the engine judges it */
    /* With all that is inside it. text_bytes is an upper bound. */
    size_t depth, bound, values, text_bytes;
    slot slots[];
};

bool is_fragment(lua_State *L, int index);
/* Pushes the fragment of a call's SQL (a string or a fragment) and its parameters (a table or nil).
 * What is wrong with either stays in it, for the call to refuse. */
void fragment_push(lua_State *L, int sql, int params);
/* The same for a string, and a userdata that holds a LIST, whose strings must outlast the
 * fragment's use. children is nil, or a table of those parameters that are fragments. No index is
 * negative. */
void fragment_push_borrowing(lua_State *L, int sql, int children, int holder);
/* Adds sql, is_fragment and has_parameters to the module's table. */
void fragments_open(lua_State *L);

#endif
