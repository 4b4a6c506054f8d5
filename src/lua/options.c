#include "lua/options.h"

#include <stdio.h>
#include <string.h>

#include "lua/caller.h"
#include "lua/errors.h"
#include "lua/settings.h"

/* What takes an option. Each bit has its name in taker_names. */
enum {
    CALL = 1 << 0, /* query, query_one, execute, batch, execute_many, script and notify */
    TRANSACTION = 1 << 1,
    SAVEPOINT = 1 << 2,
    CURSOR = 1 << 3, /* passed on to its transaction and to its statements, as each takes it */
    COPY = 1 << 4,
    INSERT = 1 << 5,     /* passed on like a cursor's */
    RESULT_SET = 1 << 6, /* an attribute of search, passed on like a cursor's */
    CONNECTION = 1 << 7,
    VIEW = 1 << 8,
    EVERYTHING = (1 << 9) - 1
};

static const char *const taker_names[] = {"call",   "transaction", "savepoint",  "cursor", "copy",
                                          "insert", "result set",  "connection", "view",   NULL};

#define TYPE(name) (1u << LUA_T##name)
#define ANY_TYPE (~0u)

typedef struct option {
    const char *name;
    unsigned takers, types;
    /* Reads the value on top, which has one of the types. NULL if the Lua half reads it. */
    void (*apply)(lua_State *L, wait *w);
} option;

static void apply_timeout(lua_State *L, wait *w) {
    w->options.timeout_ms = handle_read_timeout(L, "option 'timeout_ms'");
}

/* on_query gets it through hooks_push_tag. */
static void apply_tag(lua_State *L, wait *w) {
    if (w->handle && w->handle->db->labels)
        caller_label(L, w);
}

/* Under the option's key is the wait, which keeps the result. */
static void apply_settings(lua_State *L, wait *w) {
    w->options.settings = settings_push(L, -1, w->options.settings);
    lua_setiuservalue(L, -4, WAIT_SETTINGS);
}

static void apply_positional(lua_State *L, wait *w) {
    w->positional = lua_toboolean(L, -1);
    w->names |= w->positional;
}

static void apply_names(lua_State *L, wait *w) {
    w->names |= lua_toboolean(L, -1);
}

static void apply_prepare(lua_State *L, wait *w) {
    w->options.flags |= lua_toboolean(L, -1) ? 0u : PGEV_UNPREPARED;
}

static void apply_pipeline(lua_State *L, wait *w) {
    w->options.flags |= lua_toboolean(L, -1) ? 0u : PGEV_ALONE;
}

static void apply_group_commit(lua_State *L, wait *w) {
    w->options.flags &= ~(unsigned)(PGEV_GROUP_COMMIT | PGEV_OWN_COMMIT); /* a view's */
    w->options.flags |= lua_toboolean(L, -1) ? PGEV_GROUP_COMMIT : PGEV_OWN_COMMIT;
}

/* An integer counts as its digits, since an id often comes as a string too. */
static void apply_order_key(lua_State *L, wait *w) {
    int is_integer;
    if (lua_type(L, -1) == LUA_TSTRING) {
        w->options.order_key = lua_tolstring(L, -1, &w->options.order_key_size);
        return;
    }
    lua_Integer key = lua_tointegerx(L, -1, &is_integer);
    if (!is_integer)
        raise_misuse(L, w->b, "option 'order_key' must be a string or an integer");
    w->options.order_key = w->order_digits;
    w->options.order_key_size =
        (size_t)snprintf(w->order_digits, sizeof w->order_digits, LUA_INTEGER_FMT, key);
}

static const option all_options[] = {
    {"timeout_ms", EVERYTHING, TYPE(NUMBER), apply_timeout},
    {"tag", EVERYTHING, ANY_TYPE, apply_tag},
    {"settings", EVERYTHING & ~SAVEPOINT, TYPE(TABLE), apply_settings},
    {"positional", CALL | CURSOR, TYPE(BOOLEAN), apply_positional},
    {"names", CALL | CURSOR | INSERT, TYPE(BOOLEAN), apply_names},
    {"prepare", CALL | CURSOR, TYPE(BOOLEAN), apply_prepare},
    {"pipeline", CALL | CURSOR | INSERT | RESULT_SET, TYPE(BOOLEAN), apply_pipeline},
    {"group_commit", CALL | VIEW | INSERT | RESULT_SET, TYPE(BOOLEAN), apply_group_commit},
    {"order_key", CALL | VIEW | TRANSACTION | INSERT | RESULT_SET, TYPE(STRING) | TYPE(NUMBER),
     apply_order_key},
    {"idle_ms", TRANSACTION | CURSOR, TYPE(NUMBER), NULL},
    {"isolation", TRANSACTION, TYPE(STRING), NULL},
    {"read_only", TRANSACTION, TYPE(BOOLEAN), NULL},
    {"deferrable", TRANSACTION, TYPE(BOOLEAN), NULL},
    {"attempts", TRANSACTION, TYPE(NUMBER), NULL},
    {"columns", INSERT, TYPE(TABLE), NULL},
    {"overriding", INSERT, TYPE(BOOLEAN), NULL},
    {"on_conflict", INSERT, ANY_TYPE, NULL},
    {"update", INSERT, TYPE(BOOLEAN) | TYPE(TABLE), NULL},
    {"where", INSERT, ANY_TYPE, NULL},
    {"returning", INSERT, TYPE(STRING) | TYPE(TABLE), NULL},
    {0}};

static const option *find(const char *name, unsigned takers) {
    for (const option *each = all_options; each->name; each++)
        if (each->name[0] == name[0] && each->takers & takers && strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

bool options_include(const char *key) {
    return find(key, CALL | CURSOR);
}

/* ---- Checking ---- */

__attribute__((noreturn)) static void refuse_name(lua_State *L, const char *name, unsigned taker) {
    if (taker == SAVEPOINT && find(name, TRANSACTION))
        raise_misuse(L, binding_of(L),
                     "a savepoint takes no option '%s': give it to the outermost transaction",
                     name);
    luaL_Buffer known;
    luaL_buffinit(L, &known);
    for (const option *each = all_options; each->name; each++) {
        if (each->takers & taker) {
            luaL_addstring(&known, luaL_bufflen(&known) ? ", " : "");
            luaL_addstring(&known, each->name);
        }
    }
    luaL_pushresult(&known);
    raise_misuse(L, binding_of(L), "unknown option '%s': there are %s", name, lua_tostring(L, -1));
}

__attribute__((noreturn)) static void refuse_type(lua_State *L, const option *wanted) {
    const char *given = luaL_typename(L, -1);
    luaL_Buffer types;
    luaL_buffinit(L, &types);
    for (int type = 0; type < LUA_NUMTYPES; type++) {
        if (wanted->types & 1u << type) {
            luaL_addstring(&types, luaL_bufflen(&types) ? " or a " : "a ");
            luaL_addstring(&types, lua_typename(L, type));
        }
    }
    luaL_pushresult(&types);
    raise_misuse(L, binding_of(L), "option '%s' must be %s, not %s", wanted->name,
                 wanted->types == TYPE(BOOLEAN) ? "true or false" : lua_tostring(L, -1), given);
}

/* A key and its value are on top. */
static const option *check_entry(lua_State *L, unsigned taker) {
    if (lua_type(L, -2) != LUA_TSTRING)
        raise_misuse(L, binding_of(L),
                     "a list was given in the place of the options; if those are parameters, "
                     "this method takes none there");
    const option *found = find(lua_tostring(L, -2), taker);
    if (!found)
        refuse_name(L, lua_tostring(L, -2), taker);
    if (!(found->types & 1u << lua_type(L, -1)))
        refuse_type(L, found);
    return found;
}

static void check_table(lua_State *L, int index, unsigned taker) {
    if (!lua_istable(L, index))
        raise_misuse(L, binding_of(L), "options must be a table, not %s%s", luaL_typename(L, index),
                     taker & (CALL | CURSOR)
                         ? "; parameters go in one table, as in db:query(sql, { a, b })"
                         : "");
    /* Options are read raw, and a call must not run without the settings that were meant for it. */
    int top = lua_gettop(L);
    if (luaL_getmetafield(L, index, "__index") == LUA_TTABLE &&
        lua_getfield(L, -1, "settings") != LUA_TNIL)
        raise_misuse(L, binding_of(L),
                     "option 'settings' is not inherited through a metatable: use db:with");
    lua_settop(L, top);
}

void options_read(lua_State *L, wait *w, int index) {
    check_table(L, index, CALL);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const option *found = check_entry(L, CALL);
        if (found->apply)
            found->apply(L, w);
    }
}

void options_read_transaction(lua_State *L, wait *w, int index) {
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const option *found = find(lua_tostring(L, -2), TRANSACTION);
        if (found && found->apply)
            found->apply(L, w);
    }
}

static void keep_order_key(lua_State *L, const wait *read, handle *view, int slot) {
    view->defaults.order_key =
        lua_pushlstring(L, read->options.order_key, read->options.order_key_size);
    view->defaults.order_key_size = read->options.order_key_size;
    lua_setiuservalue(L, slot, VIEW_ORDER_KEY);
}

void options_read_view(lua_State *L, handle *view, int index) {
    int slot = lua_gettop(L);
    defaults *own = &view->defaults;
    wait read = {.b = view->b, .options = {.timeout_ms = own->timeout_ms, .flags = own->flags}};
    check_table(L, index, VIEW);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const option *found = check_entry(L, VIEW);
        if (found->apply == apply_settings) {
            own->settings = settings_push(L, -1, own->settings);
            lua_setiuservalue(L, slot, VIEW_SETTINGS);
        } else if (found->apply == apply_tag) {
            lua_pushvalue(L, -1);
            lua_setiuservalue(L, slot, LEASE_TAG);
        } else {
            found->apply(L, &read);
            if (found->apply == apply_order_key)
                keep_order_key(L, &read, view, slot);
        }
    }
    own->timeout_ms = read.options.timeout_ms;
    own->flags = read.options.flags;
}

/* ---- For the Lua half ---- */

/* check_options(options?, taker): gives a copy, so that the caller may reuse its table. */
static int check_options(lua_State *L) {
    unsigned taker = 1u << luaL_checkoption(L, 2, NULL, taker_names);
    lua_newtable(L);
    if (lua_isnil(L, 1))
        return 1;
    check_table(L, 1, taker);
    for (lua_pushnil(L); lua_next(L, 1);) {
        const option *found = check_entry(L, taker);
        if (found->apply == apply_settings)
            settings_copy(L);
        else if (found->apply)
            found->apply(L, &(wait){.b = binding_of(L)}); /* it raises if the value is wrong */
        lua_setfield(L, 3, found->name);
    }
    return 1;
}

void options_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"check_options", check_options}, {0}};
    binding_add(L, functions);
    lua_newtable(L);
    for (unsigned bit = 0; taker_names[bit]; bit++) {
        lua_newtable(L);
        for (const option *each = all_options; each->name; each++) {
            if (each->takers & 1u << bit) {
                lua_pushboolean(L, true);
                lua_setfield(L, -2, each->name);
            }
        }
        lua_setfield(L, -2, taker_names[bit]);
    }
    lua_setfield(L, -2, "option_names");
}
