#include "lua/settings.h"

#include <strings.h>

#include "lua/errors.h"
#include "lua/params.h"
#include "lua/rows.h"

typedef struct pairs {
    size_t count;
    pgev_value items[1 + 2 * PGEV_MAX_SETTINGS];
} pairs;

/* Raw access would find no setting in it, and the call would run as no one's. */
static void refuse_proxy(lua_State *L, int index) {
    if (params_is_proxy(L, binding_of(L), index))
        raise_misuse(L, binding_of(L),
                     "option 'settings' must be a plain table, not one whose metatable holds its "
                     "contents");
}

static pgev_value read_value(lua_State *L, int index) {
    binding *b = binding_of(L);
    if (lua_istable(L, index) && metatable_of(L, index) != b->addresses[KEPT_NUMBER])
        return params_unfit("a table");
    values *out = params_begin(b);
    params_add_value(L, b, index, out);
    if (out->no_memory)
        luaL_error(L, "not enough memory");
    return out->items[0];
}

/* As on the server, the case of a name does not count. */
static bool has_name(const pairs *all, const pgev_value *name) {
    for (const pgev_value *each = all->items + 1; each < all->items + 1 + 2 * all->count; each += 2)
        if (each->size == name->size &&
            strncasecmp(each->as.bytes, name->as.bytes, name->size) == 0)
            return true;
    return false;
}

static void add(lua_State *L, pairs *all, pgev_value name, pgev_value value) {
    if (all->count == PGEV_MAX_SETTINGS)
        raise_misuse(L, binding_of(L), "a call takes at most %d settings", PGEV_MAX_SETTINGS);
    all->items[1 + 2 * all->count] = name;
    all->items[2 + 2 * all->count++] = value;
}

/* The names and values stay on the stack, since a finalizer could empty the table. */
static void add_table(lua_State *L, pairs *all, int index) {
    for (lua_pushnil(L); lua_next(L, index); lua_pushvalue(L, -2)) {
        luaL_checkstack(L, LUA_MINSTACK, NULL);
        if (lua_type(L, -2) != LUA_TSTRING)
            raise_misuse(
                L, binding_of(L),
                "option 'settings' must have names as its keys, as in { role = \"player\" }");
        pgev_value name = read_value(L, -2);
        if (has_name(all, &name))
            raise_misuse(L, binding_of(L), "option 'settings' has '%s' twice", lua_tostring(L, -2));
        add(L, all, name, read_value(L, -1));
    }
}

const pgev_value *settings_push(lua_State *L, int index, const pgev_value *outer) {
    int top = lua_gettop(L);
    pairs all;
    all.count = 0;
    index = lua_absindex(L, index);
    refuse_proxy(L, index);
    add_table(L, &all, index);
    for (size_t i = 0; outer && i < outer->size; i++)
        if (!has_name(&all, &outer[1 + 2 * i]))
            add(L, &all, outer[1 + 2 * i], outer[2 + 2 * i]);
    all.items[0] = pgev_map((uint32_t)all.count);

    values run = {.items = all.items, .count = 1 + 2 * all.count};
    pgev_value *map = lua_newuserdatauv(L, values_size(&run), 0);
    values_copy(&run, map, (char *)(map + run.count));
    lua_copy(L, -1, top + 1);
    lua_settop(L, top + 1);
    return all.count ? map : NULL;
}

void settings_push_table(lua_State *L, const pgev_value *map) {
    lua_newtable(L);
    for (const pgev_value *name = map + 1; name < map + 1 + 2 * (size_t)map->size; name += 2) {
        lua_pushlstring(L, name->as.bytes, name->size);
        if (name[1].kind == PGEV_UNFIT || name[1].kind == PGEV_NULL)
            lua_newtable(L); /* which will be refused too */
        else
            push_value(L, binding_of(L), name + 1);
        lua_rawset(L, -3);
    }
}

void settings_copy(lua_State *L) {
    int given = lua_gettop(L);
    settings_push(L, given, NULL); /* it raises if they are wrong */
    lua_pop(L, 1);
    lua_newtable(L);
    for (lua_pushnil(L); lua_next(L, given);) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, given + 1);
    }
    lua_replace(L, given);
}
