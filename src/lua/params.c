#include "lua/params.h"

#include <stdlib.h>
#include <string.h>

#include "lua/errors.h"
#include "lua/options.h"
#include "lua/rows.h"

enum {
    FIRST_VALUES = 64,
    KEPT_VALUES = 1 << 16,
    /* A few tables that share their contents can stand for far more than fits in a statement. */
    MOST_NESTED_VALUES = 1 << 25,
    FEW_NAMES = 16,
    STACK_PER_LEVEL = 6
};

const char UNFIT_FRAGMENT[] = "a fragment inside a value (pg.join makes a list of SQL)";

typedef struct walk {
    lua_State *L;
    const binding *b;
    values *out;
    size_t start;
    bool unfit, has_fragment;
    int depth;
    const void *open[PGEV_MAX_DEPTH];
} walk;

/* ---- The run of values ---- */

values *params_begin(binding *b) {
    b->params.count = 0;
    b->params.no_memory = false;
    return &b->params;
}

void params_end(binding *b) {
    if (b->params.capacity > KEPT_VALUES || !b->loop) {
        free(b->params.items);
        b->params = (values){0};
    }
}

bool values_reserve(values *out, size_t capacity) {
    if (capacity <= out->capacity)
        return true;
    pgev_value *items = out->no_memory ? NULL : realloc(out->items, capacity * sizeof *items);
    out->no_memory = !items;
    if (items) {
        out->items = items;
        out->capacity = capacity;
    }
    return items;
}

void values_add(values *out, pgev_value value) {
    if (out->count < out->capacity ||
        values_reserve(out, out->count ? 2 * out->count : FIRST_VALUES))
        out->items[out->count++] = value;
}

size_t values_size(const values *all) {
    size_t size = all->count * sizeof(pgev_value);
    for (size_t i = 0; i < all->count; i++)
        size += value_has_bytes(&all->items[i]) ? all->items[i].size : 0;
    return size;
}

char *values_copy(const values *all, pgev_value *copies, char *bytes) {
    for (size_t i = 0; i < all->count; i++) {
        copies[i] = all->items[i];
        if (value_has_bytes(&copies[i])) {
            copies[i].as.bytes = memcpy(bytes, copies[i].as.bytes, copies[i].size);
            bytes += copies[i].size;
        }
    }
    return bytes;
}

pgev_value params_unfit(const char *what) {
    return (pgev_value){PGEV_UNFIT, (uint32_t)strlen(what), {.bytes = what}};
}

static void add_unfit(walk *w, const char *what) {
    values_add(w->out, params_unfit(what));
    w->unfit = true;
}

static size_t open_container(walk *w, pgev_kind kind) {
    values_add(w->out, (pgev_value){.kind = kind});
    return w->out->count - 1;
}

static void close_container(walk *w, size_t at, size_t size) {
    if (!w->out->no_memory)
        w->out->items[at].size = (uint32_t)size;
}

static bool goes_on(const walk *w) {
    return !w->unfit && !w->out->no_memory;
}

/* ---- Values. Each function reads the top of the stack, and leaves it. ---- */

static void add_top(walk *w);

static void add_bytes(walk *w, int index, pgev_kind kind) {
    size_t size;
    const char *bytes = lua_tolstring(w->L, index, &size);
    if (size > INT32_MAX)
        add_unfit(w, "a string of 2 GiB or more");
    else
        values_add(w->out, (pgev_value){kind, (uint32_t)size, {.bytes = bytes}});
}

static bool has_metafield(const walk *w, kept name) {
    if (!lua_getmetatable(w->L, -1))
        return false;
    push_kept(w->L, w->b, name);
    bool found = lua_rawget(w->L, -2) != LUA_TNIL;
    lua_pop(w->L, 2);
    return found;
}

lua_Integer params_list_length(lua_State *L, int index) {
    lua_Integer length = (lua_Integer)lua_rawlen(L, index), count = 0;
    index = lua_absindex(L, index);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1), count++) {
        lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
        if (key < 1 || key > length) {
            lua_pop(L, 2);
            return -1;
        }
    }
    return count == length ? length : -1;
}

/* Adds the values for as long as the keys come as 1, 2 and so on, which in most lists is to the
 * end. Returns whether it was. */
static bool add_in_order(walk *w, lua_Integer *count) {
    lua_State *L = w->L;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        if (!goes_on(w) || !lua_isinteger(L, -2) || lua_tointeger(L, -2) != *count + 1) {
            lua_pop(L, 2);
            return false;
        }
        ++*count;
        add_top(w);
    }
    return true;
}

static void rewind_to(walk *w, size_t at) {
    if (!w->out->no_memory)
        w->out->count = at;
    w->unfit = false;
}

static void add_map(walk *w, bool integer_keys) {
    lua_State *L = w->L;
    size_t at = open_container(w, PGEV_MAP), count = 0;
    int top = lua_gettop(L);
    for (lua_pushnil(L); goes_on(w) && lua_next(L, top); lua_pop(L, 1), count++) {
        if (lua_type(L, -2) == LUA_TSTRING) {
            add_bytes(w, -2, PGEV_STRING);
        } else if (integer_keys && lua_isinteger(L, -2)) {
            values_add(w->out, pgev_int(lua_tointeger(L, -2)));
        } else {
            rewind_to(w, at);
            add_unfit(w, "a table with sparse or mixed keys (a list has the keys 1 to n, with "
                         "pg.null for gaps; pg.object allows integer keys)");
            lua_settop(L, top);
            return;
        }
        add_top(w);
    }
    lua_settop(L, top);
    close_container(w, at, count);
}

static void add_plain(walk *w, bool is_array) {
    size_t at = open_container(w, PGEV_LIST);
    lua_Integer count = 0;
    bool whole = add_in_order(w, &count) || !goes_on(w);
    lua_Integer length = whole ? count : lua_rawlen(w->L, -1) ? params_list_length(w->L, -1) : -1;
    if (length < 0) {
        rewind_to(w, at);
        add_map(w, false);
        return;
    }
    while (count < length && goes_on(w)) {
        lua_rawgeti(w->L, -1, ++count);
        add_top(w);
        lua_pop(w->L, 1);
    }
    close_container(w, at, (size_t)count);
    if (count == 0 && !is_array && !w->out->no_memory)
        w->out->items[at].kind = PGEV_EMPTY;
}

/* What pg.number, pg.json and values.composed made. */
static void add_wrapped(walk *w, pgev_kind kind) {
    push_kept(w->L, w->b, KEPT_VALUE_KEY);
    int type = lua_rawget(w->L, -2);
    if (kind != PGEV_NUMBER) {
        values_add(w->out, (pgev_value){.kind = kind});
        add_top(w);
    } else if (type == LUA_TSTRING) {
        add_bytes(w, -1, PGEV_NUMBER);
    } else {
        add_unfit(w, "a pg.number that has been changed");
    }
    lua_pop(w->L, 1);
}

static void add_contents(walk *w) {
    const void *const *marks = w->b->addresses;
    const void *mark = metatable_of(w->L, -1);
    bool is_array = mark == marks[KEPT_ARRAY];
    if (mark == marks[KEPT_NUMBER] || mark == marks[KEPT_JSON]) {
        add_wrapped(w, mark == marks[KEPT_NUMBER] ? PGEV_NUMBER : PGEV_JSON);
    } else if (mark == marks[KEPT_COMPOSED]) {
        add_wrapped(w, PGEV_TAGGED);
    } else if (mark == marks[KEPT_OBJECT]) {
        add_map(w, true);
    } else if (mark && !is_array &&
               (has_metafield(w, KEPT_PAIRS_KEY) || has_metafield(w, KEPT_LEN_KEY))) {
        add_unfit(w, "a table with __pairs or __len (copy it into a plain one)");
    } else {
        size_t at = w->out->count;
        add_plain(w, is_array);
        if (mark && !is_array && goes_on(w))
            w->out->items[at].as.integer = class_number(w->L);
    }
}

static void add_table(walk *w) {
    const void *table = lua_topointer(w->L, -1);
    for (int i = 0; i < w->depth; i++) {
        if (w->open[i] == table) {
            add_unfit(w, "a table that contains itself (a cycle)");
            return;
        }
    }
    if (w->depth == PGEV_MAX_DEPTH) {
        add_unfit(w, "a table nested deeper than 512");
    } else if (w->out->count - w->start > MOST_NESTED_VALUES) {
        add_unfit(w, "a value with more than 33 million parts");
    } else if (!lua_checkstack(w->L, STACK_PER_LEVEL)) {
        w->out->no_memory = true;
    } else {
        w->open[w->depth++] = table;
        add_contents(w);
        w->depth--;
    }
}

static void add_opaque(walk *w, int type) {
    bool is_fragment = type == LUA_TUSERDATA && luaL_testudata(w->L, -1, FRAGMENT_TYPE);
    w->has_fragment |= is_fragment;
    add_unfit(w, is_fragment             ? UNFIT_FRAGMENT
                 : type == LUA_TFUNCTION ? "a function"
                 : type == LUA_TTHREAD   ? "a coroutine"
                                         : "a userdata");
}

static void add_top(walk *w) {
    lua_State *L = w->L;
    int type = lua_type(L, -1);
    if (type == LUA_TSTRING)
        add_bytes(w, -1, PGEV_STRING);
    else if (type == LUA_TNUMBER && lua_isinteger(L, -1))
        values_add(w->out, (pgev_value){PGEV_INT, 0, {.integer = lua_tointeger(L, -1)}});
    else if (type == LUA_TNUMBER)
        values_add(w->out, (pgev_value){PGEV_FLOAT, 0, {.real = lua_tonumber(L, -1)}});
    else if (type == LUA_TBOOLEAN)
        values_add(w->out, (pgev_value){PGEV_BOOL, 0, {.boolean = lua_toboolean(L, -1)}});
    else if (type == LUA_TTABLE)
        add_table(w);
    /* NULL itself is what lua-cjson's null is. */
    else if (!lua_topointer(L, -1) || lua_topointer(L, -1) == w->b->addresses[KEPT_NULL])
        values_add(w->out, (pgev_value){.kind = PGEV_NULL});
    else
        add_opaque(w, type);
}

/* ---- Parameter tables ---- */

void params_check(lua_State *L, int index) {
    if (!lua_istable(L, index) && !lua_isnil(L, index))
        raise_misuse(L, binding_of(L),
                     "parameters must be a table, as in db:query(sql, { a, b }), not %s",
                     luaL_typename(L, index));
}

/* `open` is left as it is, since it is large. */
static void begin_walk_on_top(walk *w, lua_State *L, const binding *b, values *out) {
    w->L = L;
    w->b = b;
    w->out = out;
    w->start = out->count;
    w->unfit = w->has_fragment = false;
    w->depth = 0;
}

/* Also pushes the value. */
static void begin_walk(walk *w, lua_State *L, const binding *b, int index, values *out) {
    begin_walk_on_top(w, L, b, out);
    lua_pushvalue(L, index);
}

bool params_add_top(lua_State *L, binding *b, values *out) {
    walk w;
    begin_walk_on_top(&w, L, b, out);
    add_top(&w);
    return w.has_fragment;
}

void params_add_value(lua_State *L, binding *b, int index, values *out) {
    lua_pushvalue(L, index);
    params_add_top(L, b, out);
    lua_pop(L, 1);
}

bool params_is_proxy(lua_State *L, const binding *b, int index) {
    if (!metatable_of(L, index))
        return false;
    walk w;
    begin_walk(&w, L, b, index, &(values){0});
    lua_pushnil(L);
    bool is_empty = !lua_next(L, -2);
    lua_pop(L, is_empty ? 0 : 2);
    bool hides = has_metafield(&w, KEPT_PAIRS_KEY) || has_metafield(&w, KEPT_LEN_KEY) ||
                 (is_empty && has_metafield(&w, KEPT_INDEX_KEY));
    lua_pop(L, 1);
    return hides;
}

typedef struct keys {
    lua_Integer highest;
    size_t names;
    bool has_count, has_option, has_others;
} keys;

static keys survey(lua_State *L) {
    keys found = {0};
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        found.has_option |= lua_type(L, -2) == LUA_TSTRING && options_include(lua_tostring(L, -2));
        lua_Integer position = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
        if (position > 0)
            found.highest = position > found.highest ? position : found.highest;
        else if (lua_type(L, -2) != LUA_TSTRING)
            found.has_others = true;
        else if (strcmp(lua_tostring(L, -2), "n") == 0 && lua_isinteger(L, -1))
            found.has_count = true; /* table.pack's, unless the SQL has names */
        else
            found.names++;
    }
    return found;
}

static void add_positional(walk *w, keys found) {
    if (found.names || found.has_others) {
        add_unfit(w, "the values must be a list, with no keys but 1, 2 and so on");
    } else if (found.highest > PGEV_MAX_PARAMS) {
        add_unfit(w, "a statement takes at most 65535 parameters");
    } else if (!found.highest && has_metafield(w, KEPT_INDEX_KEY)) {
        add_unfit(w, "the values must be in the table itself, not behind its __index");
    } else {
        values_add(w->out, (pgev_value){.kind = PGEV_LIST, .size = (uint32_t)found.highest});
        for (lua_Integer i = 1; i <= found.highest; i++) {
            w->unfit = false;
            lua_rawgeti(w->L, -1, i);
            add_top(w);
            lua_pop(w->L, 1);
        }
    }
}

/* The usual case, in one pass. */
static bool add_if_full_list(walk *w) {
    size_t at = open_container(w, PGEV_LIST);
    lua_Integer count = 0;
    bool full = add_in_order(w, &count) && count > 0 && count <= PGEV_MAX_PARAMS;
    if (full)
        close_container(w, at, (size_t)count);
    else
        rewind_to(w, at);
    return full;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* More than a few names must be sorted. */
static bool is_among(const char *key, const char *const *names, size_t count) {
    if (count > FEW_NAMES)
        return bsearch((const void *)&key, (const void *)names, count, sizeof key, compare_names);
    for (size_t i = 0; i < count; i++)
        if (strcmp(key, names[i]) == 0)
            return true;
    return false;
}

/* Only what the SQL names is copied: the table may be an object that refers to a whole world. */
static void add_named(walk *w, const char *const *names, size_t count) {
    lua_State *L = w->L;
    const char **sorted = NULL;
    if (count > FEW_NAMES) {
        if (!(sorted = (const char **)malloc(count * sizeof *sorted))) {
            w->out->no_memory = true;
            return;
        }
        memcpy((void *)sorted, (const void *)names, count * sizeof *sorted);
        qsort((void *)sorted, count, sizeof *sorted, compare_names);
    }
    size_t at = open_container(w, PGEV_MAP), pairs = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        if (!is_among(lua_tostring(L, -2), sorted ? sorted : names, count))
            continue;
        w->unfit = false;
        add_bytes(w, -2, PGEV_STRING);
        add_top(w);
        pairs++;
    }
    close_container(w, at, pairs);
    free((void *)sorted);
}

void params_add_row(lua_State *L, binding *b, int index, values *out) {
    walk w;
    begin_walk(&w, L, b, index, out);
    if (!add_if_full_list(&w))
        add_positional(&w, survey(L));
    lua_pop(L, 1);
}

/* Most colons are casts, and those need no second look at the SQL. */
static const char *const *names_in(pgev_pool *pool, const char *sql, size_t *count) {
    const char *colon = strchr(sql, ':');
    while (colon && colon[1] == ':')
        colon = strchr(colon + 2, ':');
    *count = 0;
    return colon ? pgev_pool_names(pool, sql, count) : NULL;
}

static bool may_be_named(keys found) {
    return !found.highest && !found.has_others;
}

static void add_surveyed(walk *w, keys found, const char *const *names, size_t count) {
    if (names && may_be_named(found))
        add_named(w, names, count);
    else if (found.has_option)
        add_unfit(w, "options were given in the place of the parameters: put nil before them");
    else if (may_be_named(found) && found.names)
        add_named(w, NULL, 0);
    else
        add_positional(w, found);
}

bool params_add(lua_State *L, binding *b, int index, pgev_pool *pool, const char *sql,
                values *out) {
    walk w;
    begin_walk(&w, L, b, index, out);
    if (!add_if_full_list(&w)) {
        keys found = survey(L);
        size_t count = 0;
        const char *const *names = may_be_named(found) ? names_in(pool, sql, &count) : NULL;
        add_surveyed(&w, found, names, count);
    }
    lua_pop(L, 1);
    return w.has_fragment;
}

void params_add_named(lua_State *L, binding *b, int index, const char *const *names, size_t count,
                      values *out) {
    walk w;
    begin_walk(&w, L, b, index, out);
    if (!add_if_full_list(&w))
        add_surveyed(&w, survey(L), names, count);
    lua_pop(L, 1);
}
